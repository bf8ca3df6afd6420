# Acceptance at each level, and the size of clusters, against the size of the lattice.
#   mpi-pt learn configs/self_learning/acceptance.yaml
model: {lattice: square, size: [4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128], plaquette: 0.2}
temperatures: [2.493]
moves:
  - {kind: self_learning, method: 2, shells: 1}
  - {kind: self_learning, method: 2, shells: 3}
  - {kind: self_learning, method: 1, shells: 3}
output: runs/self_learning/acceptance
