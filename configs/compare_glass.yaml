# Which protocol suits the 3D ±J glass:  mpi-pt compare configs/compare_glass.yaml
model: {lattice: cubic, size: 8, couplings: bimodal}
samples: 64
temperatures: {method: geometric, min: 0.8, max: 1.6, count: 24}
exchange: nn_a
compare:
  seconds: 2
  protocols:
    - {label: nn_a}
    - {label: nn_b, exchange: nn_b}
    - {label: nn_c, exchange: nn_c}
    - {label: nn_d, exchange: nn_d}
    - {label: ape_m, exchange: {kind: ape_m, reach: 4}}
    - {label: ape_b, exchange: {kind: ape_b, reach: 4}}
    - {label: heat_bath, moves: [heat_bath]}
    - {label: random sites, moves: [{kind: metropolis, order: random}]}
    - {label: 4 sweeps, moves: [{kind: metropolis, sweeps: 4}]}
    - {label: interleaved, schedule: interleaved}
    - {label: bkl, moves: [bkl]}
