# Both methods against Metropolis on the J1-J2 model, whose couplings they learn exactly. For all four J2:
#   for j2 in -0.15 -0.05 0.05 0.15; do
#     mpi-pt compare configs/self_learning/second_neighbours.yaml --set "model.further=[$j2, 0]" --output runs/j2_$j2
#   done
model: {lattice: square, size: 10, further: [-0.15, 0]}
temperatures: {method: linear, min: 1.6, max: 3.4, count: 10}
exchange: none
runs: 16
steps: {equilibrate: 1000, measure: 4000}
compare:
  budget: steps
  reference: Metropolis
  protocols:
    - {label: Metropolis, moves: [metropolis], steps: {measure: 100000, measure_every: 5}}
    - {label: method 1, moves: [{kind: self_learning, method: 1, shells: 2}]}
    - {label: method 2, moves: [{kind: self_learning, method: 2, shells: 2}]}
    - {label: method 1 as printed, moves: [{kind: self_learning, method: 1, shells: 2, form: printed}]}
output: runs/self_learning/second_neighbours
