"""Pose metrics (PCK, OKS AP, MPJPE) on rendered datasets and COCO files, with intervals."""
