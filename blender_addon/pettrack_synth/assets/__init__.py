"""The asset manifest: parsing, editing, pose files and fingerprints."""
