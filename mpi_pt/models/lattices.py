"""The sites, bonds and plaquettes of each lattice. Site (x, y, z) has index x + L y + L² z."""

import numpy as np

SHELLS = (((1, 0), (0, 1)), ((1, 1), (1, -1)), ((2, 0), (0, 2)))  # of the square lattice, one way each


def directions(lattice: str, dimension: int) -> list[tuple[int, ...]]:
    """The step along each kind of nearest-neighbour bond."""
    axes = [tuple(row) for row in np.eye(dimension, dtype=int).tolist()]
    return [*axes, (1, 1)] if lattice == "triangular" else axes


def coordinates(size: int, dimension: int) -> np.ndarray:
    """(site, axis)"""
    return np.indices((size,) * dimension, np.int32).reshape(dimension, -1)[::-1].T


def groups(size: int, periodic: bool, *steps: tuple[int, ...]) -> np.ndarray:
    """Each site followed by the sites at `steps` from it, wherever all of them lie on the lattice."""
    dimension = len(steps[0])
    origin = coordinates(size, dimension)
    corners = np.stack([origin, *(origin + np.array(step, np.int32) for step in steps)], axis=1)
    if not periodic:
        corners = corners[((corners >= 0) & (corners < size)).all(axis=(1, 2))]
    return (corners % size) @ size ** np.arange(dimension)


def plaquettes(size: int, periodic: bool) -> np.ndarray:
    return groups(size, periodic, (1, 0), (0, 1), (1, 1))
