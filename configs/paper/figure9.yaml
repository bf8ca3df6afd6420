# Figure 9 of Papakonstantinou and Malakis: test A, on the five hardest samples.
# configs/paper/ground_states.py runs a part of these statistics, and draws it.
model: {lattice: cubic, size: 8, couplings: bimodal}
samples: 100
runs: 600
schedule: interleaved
exchange: nn_a
temperatures: {method: cae, min: 0.4, count: 21, acceptance: 0.5}
moves: [{kind: bkl, flips: 30, fixed_flips: true}]
search: {run_steps: 20480}  # 40 N
compare:
  goal: ground_state
  budget: steps
  hardest: 5
  protocols:
    - {label: "A, (NN)a"}
    - {label: "A, APE_B", exchange: {kind: ape_b, reach: 4}}
