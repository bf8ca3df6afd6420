#!/bin/sh
# Figure 11: coarse phase diagrams of the isotropic model and of the one with p_z = 0.
# Arguments go to `mpi-pt run`. On a cluster, add --set 'model.size=[6,8,12,16,24]' --set samples=16384
set -eu
config=$(dirname "$0")/figure11.yaml

while read -r name p coldest hottest samples; do
    mpi-pt run "$config" --output "runs/figure11/$name" --set "model.couplings.p=$p" --set "samples=$samples" \
        --set "temperatures.min=$coldest" --set "temperatures.max=$hottest" "$@" </dev/null
done <<POINTS
pure        0              4.1  5.0   64
iso-0.08    0.08           3.2  4.2  256
iso-0.15    0.15           2.4  3.4  256
iso-0.21    0.21           1.6  2.7  512
iso-0.35    0.35           0.95 1.7 1536
iso-0.5     0.5            0.95 1.7 1536
aniso-0.1   {xy:0.1,z:0}   3.4  4.4  256
aniso-0.176 {xy:0.176,z:0} 2.9  3.8  256
aniso-0.25  {xy:0.25,z:0}  2.3  3.3  256
aniso-0.32  {xy:0.32,z:0}  1.7  2.8  512
aniso-0.43  {xy:0.43,z:0}  0.95 1.7 1536
aniso-0.5   {xy:0.5,z:0}   0.95 1.7 1536
POINTS
mpi-pt report runs/figure11/*/ --output runs/figure11-report
