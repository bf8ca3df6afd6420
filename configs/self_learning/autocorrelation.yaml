# Autocorrelation times and z at the transition. A step is one sweep, or one cluster.
#   mpi-pt compare configs/self_learning/autocorrelation.yaml
model: {lattice: square, size: [8, 12, 16, 24, 32], plaquette: 0.2}
temperatures: [2.493]
runs: 2
compare:
  seconds: 2
  protocols:
    - {label: Metropolis, moves: [metropolis], runs: 16}
    - {label: 1 shell, moves: [{kind: self_learning, shells: 1, clusters: 1}]}
    - {label: "3 shells, method 2", moves: [{kind: self_learning, shells: 3, clusters: 1}]}
    - {label: "3 shells, method 1", moves: [{kind: self_learning, shells: 3, method: 1, clusters: 1}]}
output: runs/self_learning/autocorrelation
