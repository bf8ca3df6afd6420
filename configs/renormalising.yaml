# What renormalising gains in a ground-state search, at equal CPU time: mpi-pt compare configs/renormalising.yaml
# For two dimensions, add --set model.lattice=square --set model.size=32 --set compare.seconds=4
model: {lattice: cubic, size: 10, couplings: gaussian}
samples: 15
runs: 12
seed: 606
compare:
  goal: ground_state
  seconds: 24
  protocols:
    - {label: sites}
    - {label: blocks, search: {renormalise: true}}
