# Both methods, exact and as printed, against Metropolis on the plaquette model.
#   mpi-pt compare configs/self_learning/methods.yaml
model: {lattice: square, size: 10, plaquette: 0.2}
temperatures: {method: linear, min: 1.8, max: 3.6, count: 10}
exchange: none
runs: 16
steps: {equilibrate: 1000, measure: 4000}
compare:
  budget: steps
  reference: Metropolis
  protocols:
    - {label: Metropolis, moves: [metropolis], steps: {measure: 100000, measure_every: 5}}
    - {label: 1 shell, moves: [{kind: self_learning, shells: 1}]}
    - {label: "3 shells, method 1", moves: [{kind: self_learning, method: 1, shells: 3}]}
    - {label: "3 shells, method 2", moves: [{kind: self_learning, method: 2, shells: 3}]}
    - {label: method 1 as printed, moves: [{kind: self_learning, method: 1, shells: 3, form: printed}]}
    - {label: nested formula, moves: [{kind: self_learning, method: 2, shells: 3, form: printed}]}
output: runs/self_learning/methods
