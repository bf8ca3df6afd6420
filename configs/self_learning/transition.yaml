# The Binder crossing of the plaquette model, with learned cluster moves at every temperature of a ladder.
#   mpi-pt run configs/self_learning/transition.yaml && mpi-pt fss runs/self_learning/transition
model: {lattice: square, size: [10, 20, 40], plaquette: 0.2}
temperatures: [2.44, 2.47, 2.49, 2.51, 2.54]
moves: [metropolis, self_learning]
runs: 8
steps: {equilibrate: 1000, measure: 40000, measure_every: 1}
output: runs/self_learning/transition
exchange: nn_a
