#!/bin/bash
# Submits a job array with a shard for each task, and an analysis that starts when all have ended.
#   jobs/array.sh 0-63 CONFIG OUTPUT [options of mpi-pt run]
# To repeat some tasks, give only those: jobs/array.sh 17,40 CONFIG OUTPUT
set -euo pipefail
if [ $# -lt 3 ]; then
    echo "usage: $0 TASKS CONFIG OUTPUT [options of mpi-pt run]" >&2
    exit 2
fi
tasks=$1 config=$2 output=$3 scripts=$(dirname "$0")

array=$(sbatch --parsable --array="$tasks" "$scripts/requeue.sbatch" "$config" --output "$output" "${@:4}")
array=${array%%;*} # a cluster's name may follow the id
analysis=$(sbatch --parsable --dependency="afterany:$array" "$scripts/analyze.sbatch" "$output")
echo "array $array, analysis ${analysis%%;*}"
