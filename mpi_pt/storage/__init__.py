"""File formats, checkpoints and atomic writes."""
