"""COCO and DeepLabCut annotations, and the keypoint sets that they use."""
