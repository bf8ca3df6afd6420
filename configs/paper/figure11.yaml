# One point of Figure 11's phase diagrams. figure11.sh sets p and the temperatures for each.
model:
  lattice: cubic
  size: [4, 6, 8, 10]
  couplings: {kind: bimodal, p: 0.1}
samples: 256
temperatures: {method: geometric, min: 3.1, max: 4.0, count: 12}
exchange: nn_a
steps: {equilibrate: auto, measure: 10000, measure_every: 20}
record: {reweighting: false, histogram_bins: 16}
output: runs/figure11/one-point
