"""The settings of a dataset, and their validation against a manifest."""
