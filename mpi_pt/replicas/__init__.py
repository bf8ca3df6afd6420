"""Spin configurations in each memory layout, and what can be read off them."""
