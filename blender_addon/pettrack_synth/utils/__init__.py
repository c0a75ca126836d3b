"""Errors, atomic files, the YAML schema reader, subprocesses and progress reporting."""
