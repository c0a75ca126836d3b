"""The ``predict`` command: run a model on images, and write COCO results and overlays."""
