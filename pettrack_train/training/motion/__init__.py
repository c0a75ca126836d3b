"""Training of the horse sequence network on generated motions."""
