"""From one image to the poses of its animals, on NumPy arrays. Still images and video share it."""
