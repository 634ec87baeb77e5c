#!/usr/bin/env bash
# Installs a debug build of the C library in an empty folder, and builds and runs the examples and tests against it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/environment.sh"
crate=$root/crates/krylith-c
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/scripts/generate-header.sh" --verify
"$root/scripts/generate-module.sh" --verify
PROFILE=dev "$root/scripts/install-c.sh" prefix
export PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig LD_LIBRARY_PATH=$scratch/prefix/lib
read -ra shared <<<"$(pkg-config --cflags --libs krylith) -lm"
read -ra static <<<"$(pkg-config --cflags --static --libs krylith | sed 's/-lkrylith/-l:libkrylith.a/')"
strict=(-Wall -Wextra -Werror -pedantic)

# The Fortran module's template is written by hand: it must have the header's functions and constants.
diff <(grep -oP '^\w.*\b\Kkrylith_\w+(?=\()' prefix/include/krylith.h | grep -vx krylith_context_create_mpi | sort) \
  <(grep -oP '(function|subroutine|interface) \Kkrylith_(?!string|fortran_|untyped_)\w+' prefix/include/krylith.f90 | sort)
diff <(grep -oP '#define \KKRYLITH_\w+ \d+' prefix/include/krylith.h | sort) \
  <(grep -oP 'KRYLITH_\w+ = \d+' prefix/include/krylith.f90 | sed 's/= //' | sort)

sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/docs/c.md" >manual.c
cc -std=c99 "${strict[@]}" manual.c "${shared[@]}" -o manual
./manual
cc -std=c99 "${strict[@]}" "$crate/examples/poisson.c" "${static[@]}" -Wl,--gc-sections -o static
env -u LD_LIBRARY_PATH ./static
c++ "${strict[@]}" -x c++ "$crate/examples/poisson.c" "${shared[@]}" -o cpp
./cpp >/dev/null
gfortran -std=f2018 "${strict[@]}" prefix/include/krylith.f90 "$crate/examples/poisson.f90" "${shared[@]}" -o fortran
./fortran
gfortran -std=f2018 "${strict[@]}" prefix/include/krylith.f90 "$crate/tests/types.f90" "${shared[@]}" -o types
./types
for test in memory repeated edges; do
  cc "${strict[@]}" "$crate/tests/$test.c" "${shared[@]}" -o $test
  ./$test
done

for mpi in openmpi mpich; do
  mpicc.$mpi "${strict[@]}" "$crate/tests/ranks.c" "${shared[@]}" -o ranks
  timeout 60 mpirun.$mpi -n 3 ./ranks
done
for test in interface factors rounds; do
  cc -g "${strict[@]}" "$crate/tests/$test.c" "${shared[@]}" -o $test
  valgrind --quiet --error-exitcode=1 --leak-check=full --fair-sched=yes ./$test
done
