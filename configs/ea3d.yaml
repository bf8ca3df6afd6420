# The 3D ±J Edwards-Anderson spin glass, small enough for a laptop.
model:
  lattice: cubic
  size: [4, 6, 8]
  couplings: {kind: bimodal, p: 0.5}  # p is the chance of an antiferromagnetic bond
samples: 512                          # realisations of the disorder
runs: 2                               # independent ladders per sample; overlaps pair them
temperatures: {method: geometric, min: 1.0, max: 1.8, count: 12}
steps: {equilibrate: auto, measure: 10000}
output: runs/ea3d
