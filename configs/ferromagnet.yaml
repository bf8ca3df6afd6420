# The 2D ferromagnet, whose Tc is 2.269185: mpi-pt run configs/ferromagnet.yaml && mpi-pt fss runs/ferromagnet
model: {lattice: square, size: [8, 12, 16, 24, 32]}  # couplings are ferromagnetic by default
runs: 128                                            # many runs fill the bit kernel
temperatures: {method: linear, min: 2.1, max: 2.7, count: 16}
steps: {measure: 20000}
output: runs/ferromagnet
