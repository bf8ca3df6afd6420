# The 3D Gaussian spin glass, whose Tc is near 0.95. Its link overlap gives one more test of equilibration.
model:
  lattice: cubic
  size: [4, 6]
  couplings: {kind: gaussian, strength: 1.0}  # the width of J
samples: 1024
temperatures: {method: geometric, min: 0.8, max: 1.8, count: 16}  # 16 temperatures × 2 runs fill two vectors
steps: {measure: 4000}
output: runs/gaussian
