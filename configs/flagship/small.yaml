# Small sizes are cheap, and many samples of them pin down the correction to scaling. See large.yaml.
model:
  lattice: cubic
  size: [4, 5, 6, 8]
  couplings: {kind: bimodal, p: 0.5}
samples: 32768
temperatures: {method: geometric, min: 1.0, max: 1.7, count: 30}
steps: {equilibrate: auto, measure: 10000, measure_every: 20}
record: {histogram_bins: 24}  # keeps the output under 10 GB
output: runs/flagship-small
