# Figure 12: effective exponents at the ferromagnetic transition of the anisotropic model, at sizes for a workstation.
#   mpi-pt run configs/paper/figure12.yaml && mpi-pt report runs/figure12
# figure12-cluster.yaml has larger sizes.
model:
  lattice: cubic
  size: [8, 12, 16, 20, 24, 32]
  couplings: {kind: bimodal, p: {xy: 0.176, z: 0}}
samples: {8: 2048, 12: 1024, 16: 512, 20: 256, 24: 256, 32: 128}
temperatures: {method: linear, min: 3.24, max: 3.68, count: 16}  # the peaks of small sizes lie far above Tc
