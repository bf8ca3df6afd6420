"""The vector kernels behind Metropolis and heat bath, one for each spin layout."""
