"""Fine-tuning of a pose model on the user's images or video: ``pettrack adapt``."""
