"""Parallel tempering for Ising models and spin glasses."""
