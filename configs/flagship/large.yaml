# The transition of the 3D ±J spin glass, together with small.yaml:
#   mpiexec -n 2 mpi-pt run configs/flagship/small.yaml
#   mpiexec -n 2 mpi-pt run configs/flagship/large.yaml
#   mpi-pt fss runs/flagship-small runs/flagship-large
model:
  lattice: cubic
  size: [10, 12]
  couplings: {kind: bimodal, p: 0.5}
samples: 4096
temperatures: {method: geometric, min: 1.0, max: 1.7, count: 30}
exchange: nn_a
steps: {equilibrate: auto, measure: 40000, measure_every: 20}
output: runs/flagship-large
