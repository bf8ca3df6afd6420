# Figure 5 of Papakonstantinou and Malakis: running averages of the round-trip time, with N and τ N local moves a step.
#   mpi-pt compare configs/paper/figure5.yaml    draws runs/figure5/compare/L50_round_trip_times.png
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
    - {label: "CEI, (NN)a", temperatures: &cei {method: cei, min: 1.92, max: 2.6975, count: 19}}
    - {label: "CAE, APE_M", exchange: ape_m}
    - {label: "CAE, APE_B", exchange: ape_b}
    - &inset
      label: "CAE, (NN)a, τ N"
      moves: [{kind: metropolis, order: random, sweeps: {tau: 1}}]
      runs: 4  # the paper has 20, as long as the others
      steps: {equilibrate: 1000, measure: 3000, measure_every: 1}
    - {<<: *inset, label: "CEI, (NN)a, τ N", temperatures: *cei}
    - {<<: *inset, label: "CAE, APE_B, τ N", exchange: ape_b}
