# Autocorrelation times and z on larger lattices, where three shells are too slow to measure in this time.
#   mpi-pt compare configs/self_learning/autocorrelation_large.yaml
model: {lattice: square, size: [32, 64, 128], plaquette: 0.2}
temperatures: [2.493]
runs: 2
compare:
  seconds: 10
  protocols:
    - {label: Metropolis, moves: [metropolis], steps: {measure_every: 10}}
    - {label: 1 shell, moves: [{kind: self_learning, shells: 1, clusters: 1}]}
    - {label: "3 shells, method 2", moves: [{kind: self_learning, shells: 3, clusters: 1}]}
    - {label: 8 sweeps + 1 shell, moves: [{kind: metropolis, sweeps: 8}, {kind: self_learning, clusters: 1}]}
output: runs/self_learning/autocorrelation_large
