# The effective model at the transition, and the quality of its fit against the training size.
#   mpi-pt learn configs/self_learning/training_size.yaml
model: {lattice: square, size: 10, plaquette: 0.2}
temperatures: [2.493]
moves:  # with one shell the two methods are the same
  - {kind: self_learning, method: 1, shells: 3, training: 1024}
  - {kind: self_learning, method: 1, shells: 3, training: 2048}
  - {kind: self_learning, method: 1, shells: 3, training: 4096}
  - {kind: self_learning, method: 2, shells: 1, training: 1024}
  - {kind: self_learning, method: 2, shells: 1, training: 2048}
  - {kind: self_learning, method: 2, shells: 1, training: 4096}
  - {kind: self_learning, method: 2, shells: 3, training: 1024}
  - {kind: self_learning, method: 2, shells: 3, training: 2048}
  - {kind: self_learning, method: 2, shells: 3, training: 4096}
output: runs/self_learning/training_size
