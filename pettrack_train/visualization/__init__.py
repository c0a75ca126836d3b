"""Drawing of skeletons and meshes on images, and the overlay video."""
