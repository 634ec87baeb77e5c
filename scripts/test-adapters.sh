#!/usr/bin/env bash
# Builds the PETSc plug-in and the Eigen class against a debug build of the C library, and runs their tests.
# PETSc and Eigen come from conda-forge. KRYLITH_PREFIX names a C library that is installed already.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/environment.sh"
source "$root/scripts/conda.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

conda=$root/target/conda
conda_environment "$conda/real" 'petsc=3.26=real*' openmpi eigen=5.0
conda_environment "$conda/complex" 'petsc=3.24=complex*' openmpi

prefix=${KRYLITH_PREFIX:-$scratch/prefix}
[[ ${KRYLITH_PREFIX:-} ]] || PROFILE=dev "$root/scripts/install-c.sh" "$prefix"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra krylith <<<"$(pkg-config --cflags --libs krylith) -Wl,-rpath,$prefix/lib"
strict=(-Wall -Wextra -Werror)

sed -n '/^```cpp$/,/^```$/{/^```/!p}' "$root/docs/adapters.md" >manual.cpp
for source in manual.cpp "$root/adapters/eigen/test.cpp"; do
  c++ -std=c++14 "${strict[@]}" -pedantic -isystem "$conda/real/include/eigen3" "$source" "${krylith[@]}" -o eigen
  ./eigen
done

# One solve with these options must end the program, with this message.
refused() {
  if ONLY_OPTIONS=$1 "${launch[@]}" 2 ./test "${plugin[@]}" >log 2>&1 || ! grep -qF "$2" log; then
    cat log
    echo "PETSc with $1 did not fail with: $2"
    exit 1
  fi
}

path=$PATH
# conda-forge's mpicc would call a compiler of conda-forge.
export OMPI_CC=cc
for scalars in real complex; do
  export PETSC_DIR=$conda/$scalars PETSC_ARCH='' PATH=$conda/$scalars/bin:$path
  make -s -C "$root/adapters/petsc" install BUILD="$scratch/build-$scalars" PREFIX="$scratch/$scalars" \
    CFLAGS="${strict[*]}"
  plugin=(-dll_append "$scratch/$scalars/lib/libkrylith_petsc.so")
  launch=(timeout 400 mpiexec --map-by :oversubscribe --bind-to none -n)
  mpicc "${strict[@]}" "$root/adapters/petsc/test.c" -lpetsc -lm -o test
  for ranks in 1 3; do
    "${launch[@]}" $ranks ./test "${plugin[@]}" -malloc_debug -malloc_dump -options_left 0 | tee log
    # Whatever it prints is memory that was not freed.
    [[ ! -s log ]]
    echo "PETSc with $scalars scalars on $ranks ranks ... ok"
  done
done
refused '-pc_krylith_metod cg' 'did you mean `method`'
refused '-pc_krylith_device abacus' 'abacus'
refused '-pc_krylith_config missing.toml' 'missing.toml'
refused '-ksp_type preonly -ksp_error_if_not_converged -pc_krylith_pc none -pc_krylith_max_iters 3' 'iteration limit'
mpicc "${strict[@]}" "$root/benchmarks/petsc.c" -lpetsc -lm -o benchmark
"${launch[@]}" 2 ./benchmark "${plugin[@]}" -side 8 >/dev/null
