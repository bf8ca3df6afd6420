"""Tasks that drive the engine: sampling, tuning, comparison, search and learning."""
