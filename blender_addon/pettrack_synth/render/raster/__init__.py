"""The raster back end in NumPy, and the hair and ground shadow that every engine uses."""
