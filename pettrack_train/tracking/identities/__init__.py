"""Manual corrections of the identities in a finished track."""
