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
"$root/scripts/generate-module.py" --verify
PROFILE=dev "$root/scripts/install-c.sh" prefix
export PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig LD_LIBRARY_PATH=$scratch/prefix/lib
read -ra shared <<<"$(pkg-config --cflags --libs krylith) -lm"
read -ra static <<<"$(pkg-config --cflags --static --libs krylith | sed 's/-lkrylith/-l:libkrylith.a/')"
strict=(-Wall -Wextra -Werror -pedantic)

readelf --dynamic prefix/lib/libkrylith.so | grep -F 'soname: [libkrylith.so.0]'
diff <(grep -oP '^\w.*\b\Kkrylith_\w+(?=\()' prefix/include/krylith.h | grep -vx krylith_context_create_mpi | sort) \
  <(grep -oP '(function|subroutine|interface) \Kkrylith_(?!string|fortran_|untyped_)\w+' prefix/include/krylith.f90 | sort)

for page in c c-foundations; do
  sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/docs/$page.md" >manual.c
  cc -std=c99 "${strict[@]}" manual.c "${shared[@]}" -o manual
  ./manual
done
cc -std=c99 "${strict[@]}" "$crate/examples/poisson.c" "${static[@]}" -Wl,--gc-sections -o static
env -u LD_LIBRARY_PATH ./static
c++ "${strict[@]}" -x c++ "$crate/examples/poisson.c" "${shared[@]}" -o cpp
./cpp >/dev/null
for test in memory repeated edges threads inner_loops; do
  cc "${strict[@]}" -pthread "$crate/tests/$test.c" "${shared[@]}" -o $test
  ./$test
done

cc "${strict[@]}" "$crate/tests/device.c" "${shared[@]}" -l:libOpenCL.so.1 -o device
./device

for mpi in openmpi mpich; do
  mpicc.$mpi "${strict[@]}" "$crate/tests/ranks.c" "${shared[@]}" -o ranks
  timeout 60 mpirun.$mpi -n 3 ./ranks
done
for test in interface factors rounds vectors matrices callbacks grids least_squares; do
  cc -g "${strict[@]}" "$crate/tests/$test.c" "${shared[@]}" -o $test
  valgrind --quiet --error-exitcode=1 --leak-check=full --fair-sched=yes --suppressions="$crate/tests/valgrind.supp" ./$test
done
for test in vectors matrices callbacks grids least_squares; do
  KRYLITH_CHECK_RANKS=1 timeout 60 mpirun.openmpi -n 3 ./$test
done
timeout 60 mpirun.openmpi -n 3 ./inner_loops

# CMake projects, against a prefix that has moved since it was installed.
mv prefix "moved prefix"
unset PKG_CONFIG_PATH LD_LIBRARY_PATH
for project in c fortran; do
  CFLAGS="-std=c99 ${strict[*]}" FFLAGS="-std=f2018 ${strict[*]}" \
    cmake -S "$crate/tests/cmake/$project" -B "cmake-$project" -DCMAKE_PREFIX_PATH="$scratch/moved prefix" >/dev/null
  cmake --build "cmake-$project" >/dev/null
done
cmake-c/static >/dev/null
for program in poisson types foundations least_squares; do
  cmake-fortran/$program
done
for ranks in 1 3; do
  timeout 60 mpirun.openmpi -n $ranks cmake-c/finite_elements
  timeout 60 mpirun.openmpi -n $ranks cmake-c/heat | tee heat.$ranks
  timeout 60 mpirun.openmpi -n $ranks cmake-fortran/newton
done
cmp heat.1 heat.3
