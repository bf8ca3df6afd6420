# Figure 7 of Papakonstantinou and Malakis: ground-state success of five protocols on 100 samples.
# At these statistics it takes about 17 core-hours. configs/paper/ground_states.py runs a part of them, and draws it.
model: {lattice: cubic, size: 8, couplings: bimodal}
samples: 100
runs: 600
schedule: interleaved
exchange: nn_a
temperatures: {method: cae, min: 0.4, count: 9, acceptance: 0.1}
search: {run_steps: 10240}  # 20 N
compare:
  goal: ground_state
  budget: steps
  protocols:
    - {label: "M, (NN)a", moves: &metropolis [{kind: metropolis, attempts: 64, order: random}]}
    - {label: "M, APE_B", moves: *metropolis, exchange: &ape_b {kind: ape_b, reach: 4}}
    - {label: "BKL, (NN)a", moves: &bkl [{kind: bkl, flips: 18, fixed_flips: true}]}
    - {label: "BKL, APE_B", moves: [{kind: bkl, flips: 16, fixed_flips: true}], exchange: *ape_b}
    - {label: "BKL, APE_M", moves: *bkl, exchange: ape_m}
