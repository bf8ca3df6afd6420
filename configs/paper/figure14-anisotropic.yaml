# Figure 14 of Papakonstantinou and Malakis: the ground-state energy of the anisotropic ±J model against size.
#   mpiexec mpi-pt ground-state configs/paper/figure14-anisotropic.yaml
# configs/paper/ground_states.py runs fewer samples of both models, up to L = 12, and draws them.
model:
  lattice: cubic
  size: [3, 4, 5, 6, 7, 8, 9, 10, 12, 14]
  couplings: {kind: bimodal, p: {xy: 0.5, z: 0}}
samples: 4096
seed: 2  # the two models get unrelated samples
# The paper's protocol, in place of the automatic one:
# temperatures: {method: cae, min: 0.4, max: 1.6, acceptance: 0.5}
# moves: [{kind: bkl, flips: 20, fixed_flips: true}]
# schedule: interleaved
# exchange: nn_a
