"""Replica exchange: sees energies and labels, never spins or MPI."""
