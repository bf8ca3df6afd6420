"""Lattices, disorder, instance files and exact solutions."""
