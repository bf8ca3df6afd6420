# Figure 1 of Papakonstantinou and Malakis: the CAE and CEI ladders with their canonical correlation times.
#   mpi-pt compare configs/paper/figure1.yaml    draws runs/figure1/compare/L50_canonical_times.png
model: {lattice: square, size: 50}
temperatures: {method: cae, min: 1.92, count: 19, acceptance: 0.5}
exchange: nn_a
schedule: interleaved
moves: [{kind: metropolis, order: random}]
runs: 128
steps: {equilibrate: 3000, measure: 1000, measure_every: 10}
compare:
  budget: steps
  canonical_times: true
  protocols:
    - {label: CAE}
    - {label: CEI, temperatures: {method: cei, min: 1.92, max: 2.6975, count: 19}}
