"""Image reading, EXIF metadata, and resolution of the image paths in annotation files."""
