"""All code that knows an older stored format. Readers call it when they load a file."""
