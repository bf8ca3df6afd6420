# Figure 13: the glass transition with ferromagnetic bonds along z, at sizes for a workstation.
#   mpi-pt run configs/paper/figure13.yaml && mpi-pt report runs/figure13
# figure13-cluster.yaml has more samples.
model:
  lattice: cubic
  size: [4, 6, 8, 10, 12, 16]
  couplings: {kind: bimodal, p: {xy: 0.5, z: 0}}
samples: {4: 32768, 6: 32768, 8: 16384, 10: 8192, 12: 4096, 16: 1024}
temperatures: {min: 0.95}
