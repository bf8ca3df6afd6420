# Figure 2 of Papakonstantinou and Malakis: swap rates along the CAE and CEI ladders.
#   mpi-pt compare configs/paper/figure2.yaml    draws runs/figure2/compare/L50_swap_rates.png
model: {lattice: square, size: 50}
temperatures: {method: cae, min: 1.92, count: 19, acceptance: 0.5}
exchange: nn_a
schedule: interleaved
moves: [{kind: metropolis, order: random}]
runs: 128
steps: {equilibrate: 3000, measure: 5000, measure_every: 10}
compare:
  budget: steps
  protocols:
    - {label: CAE}
    - {label: CEI, temperatures: {method: cei, min: 1.92, max: 2.6975, count: 19}}
