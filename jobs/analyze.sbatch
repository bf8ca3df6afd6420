#!/bin/bash
# Prints the tables of a run and writes averages.csv into its folder. Missing samples are listed in the log.
#   sbatch jobs/analyze.sbatch OUTPUT
#SBATCH --job-name=mpi-pt-analyze
#SBATCH --ntasks=1
#SBATCH --time=00:30:00

mpi-pt analyze "$1" --csv "$1/averages.csv"
