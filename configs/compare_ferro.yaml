# Which protocol suits the 2D ferromagnet around its transition:  mpi-pt compare configs/compare_ferro.yaml
model: {lattice: square, size: 50}
temperatures: {method: cae, min: 1.92, count: 19, acceptance: 0.5}
exchange: nn_a
compare:
  seconds: 2
  protocols:
    - {label: nn_a}
    - {label: nn_c, exchange: nn_c}
    - {label: ape_b, exchange: {kind: ape_b, reach: 4}}
    - {label: feedback, temperatures: {method: feedback, min: 1.92, max: 2.69, count: 19}}
    - {label: bkl, moves: [bkl]}
    - {label: wolff, moves: [wolff]}
    - {label: swendsen_wang, moves: [swendsen_wang]}
    - {label: metropolis + wolff, moves: [metropolis, {kind: wolff, every: 10}]}
