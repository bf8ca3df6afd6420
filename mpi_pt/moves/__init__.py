"""Local updates, one per file."""
