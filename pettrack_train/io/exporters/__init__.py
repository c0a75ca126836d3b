"""Export a pose sequence to BVH, glTF, DeepLabCut tables, pandas and xarray."""
