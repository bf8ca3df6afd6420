"""Estimates, equilibration, scaling and figures. Reads results; needs neither MPI nor kernels."""
