"""The network of "Augmenting Cats and Dogs" (GRAPP 2021)."""
