#!/usr/bin/env bash
# Builds the PETSc plug-in with optimisation, and times it beside GAMG on conda-forge's PETSc.
#   benchmarks/petsc.sh [RANKS [PETSC OPTIONS]]
# KRYLITH_PREFIX names a C library that is installed already.
set -euo pipefail
ranks=${1:-2}
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/environment.sh"
source "$root/scripts/conda.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

prefix=${KRYLITH_PREFIX:-$scratch/prefix}
[[ ${KRYLITH_PREFIX:-} ]] || "$root/scripts/install-c.sh" "$prefix" >&2
export PETSC_DIR=$root/target/conda/real PETSC_ARCH='' PKG_CONFIG_PATH=$prefix/lib/pkgconfig
conda_environment "$PETSC_DIR" 'petsc=3.26=real*' openmpi eigen=5.0
export PATH=$PETSC_DIR/bin:$PATH OMPI_CC=cc OMP_NUM_THREADS=1
make -s -C "$root/adapters/petsc" BUILD="$scratch"
mpicc -O2 "$root/benchmarks/petsc.c" -lpetsc -lm -o "$scratch/benchmark"
mpiexec -n "$ranks" "$scratch/benchmark" -dll_append "$scratch/libkrylith_petsc.so" "${@:2}"
