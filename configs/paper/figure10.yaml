# Figure 10 of Papakonstantinou and Malakis: tests A, B and C, on the five hardest samples.
# configs/paper/ground_states.py runs a part of these statistics, and draws it.
model: {lattice: cubic, size: 8, couplings: bimodal}
samples: 100
runs: 600
schedule: interleaved
exchange: nn_a
temperatures: {method: cae, min: 0.4, count: 21, acceptance: 0.5}
search: {run_steps: 102400}  # 200 N
compare:
  goal: ground_state
  budget: steps
  hardest: 5
  protocols:
    - {label: "A, (NN)a", moves: &a [{kind: bkl, flips: 30, fixed_flips: true}], search: &short {run_steps: 20480}}
    - {label: "A, APE_B", moves: *a, search: *short, exchange: &ape_b {kind: ape_b, reach: 4}}
    - {label: "B, (NN)a", moves: &b [{kind: bkl, flips: 6, fixed_flips: true}]}
    - {label: "B, APE_B", moves: *b, exchange: *ape_b}
    - label: "C, (NN)a"
      moves: &c [{kind: bkl, flips: 20, fixed_flips: true}]
      temperatures: &cold {method: cae, min: 0.4, count: 7, acceptance: 0.5}
    - {label: "C, APE_B", moves: *c, temperatures: *cold, exchange: *ape_b}
