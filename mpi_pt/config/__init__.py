"""Every option, declared once with its default, limits and help."""
