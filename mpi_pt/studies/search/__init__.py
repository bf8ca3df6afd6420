"""The search for ground states: short independent runs of the one engine, until each sample settles."""
