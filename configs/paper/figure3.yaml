# Figure 3 of Papakonstantinou and Malakis: specific-heat errors with Metropolis moves.
#   mpi-pt compare configs/paper/figure3.yaml    draws runs/figure3/compare/L50_specific_heat_errors.png
model: {lattice: square, size: 50}
temperatures: {method: cae, min: 1.92, count: 19, acceptance: 0.5}
exchange: nn_a
schedule: interleaved
moves: [{kind: metropolis, order: random}]
runs: 128  # the paper has 200
steps: {equilibrate: 5000, measure: 15000, measure_every: 5}  # the paper has 7500 and 37500
compare:
  budget: steps
  protocols:
    - {label: "CAE, (NN)a"}
    - {label: "CEI, (NN)a", temperatures: {method: cei, min: 1.92, max: 2.6975, count: 19}}
    - {label: "CAE, APE_M", exchange: ape_m}
    - {label: "CAE, APE_B", exchange: ape_b}
    - {label: "CAE, forced APE_B", exchange: {kind: ape_b, forced: true}}
