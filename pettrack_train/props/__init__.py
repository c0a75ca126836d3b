"""AR props: exposure estimation and the client of the Blender renderer."""
