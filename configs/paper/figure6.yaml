# Figure 6 of Papakonstantinou and Malakis: round trips per replica with BKL and Wolff moves, from the runs of Figure 4.
#   mpi-pt compare configs/paper/figure6.yaml    draws runs/figure6/compare/L50_round_trips.png
model: {lattice: square, size: 50}
temperatures: {method: cae, min: 1.92, count: 19, acceptance: 0.5}
exchange: nn_a
schedule: interleaved
runs: 2  # the paper has 200
steps: {equilibrate: 5000, measure: 15000}  # the paper has 7500 and 37500
compare:
  budget: steps
  protocols:
    - {label: "BKL, (NN)a", moves: &bkl [{kind: bkl, flips: 30}]}
    - {label: "BKL, APE_B", moves: *bkl, exchange: ape_b}
    - {label: "BKL, forced APE_B", moves: *bkl, exchange: &forced {kind: ape_b, forced: true}}
    - {label: "BKL of fixed count, (NN)a", moves: [{kind: bkl, flips: 30, fixed_flips: true}]}
    # The paper measures for 2500 steps.
    - {label: "W, (NN)a", moves: &wolff [{kind: wolff, clusters: 3}], steps: &short {equilibrate: 150, measure: 1000}}
    - {label: "W, APE_B", moves: *wolff, steps: *short, exchange: ape_b}
    - {label: "W, forced APE_B", moves: *wolff, steps: *short, exchange: *forced}
