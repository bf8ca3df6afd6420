# Figure 8 of Papakonstantinou and Malakis: the two exchanges against the local time n(T), on the five hardest samples.
# configs/paper/ground_states.py runs a part of these statistics, and draws it.
model: {lattice: cubic, size: 8, couplings: bimodal}
samples: 100
runs: 600
schedule: interleaved
exchange: nn_a
temperatures: {method: cae, min: 0.4, count: 21, acceptance: 0.5}
search: {run_steps: 5120}  # 10 N
compare:
  goal: ground_state
  budget: steps
  hardest: 5
  protocols:
    - {label: "n = 6, (NN)a", moves: [{kind: bkl, flips: 6, fixed_flips: true}]}
    - {label: "n = 6, APE_B", moves: [{kind: bkl, flips: 6, fixed_flips: true}], exchange: {kind: ape_b, reach: 4}}
    - {label: "n = 30, (NN)a", moves: [{kind: bkl, flips: 30, fixed_flips: true}]}
    - {label: "n = 30, APE_B", moves: [{kind: bkl, flips: 30, fixed_flips: true}], exchange: {kind: ape_b, reach: 4}}
    - {label: "n = 61, (NN)a", moves: [{kind: bkl, flips: 61, fixed_flips: true}]}
    - {label: "n = 61, APE_B", moves: [{kind: bkl, flips: 61, fixed_flips: true}], exchange: {kind: ape_b, reach: 4}}
    - {label: "n = 122, (NN)a", moves: [{kind: bkl, flips: 122, fixed_flips: true}]}
    - {label: "n = 122, APE_B", moves: [{kind: bkl, flips: 122, fixed_flips: true}], exchange: {kind: ape_b, reach: 4}}
