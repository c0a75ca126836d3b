"""The PetTrack tab in the sidebar of the 3D viewport: panels, operators and properties."""
