#!/usr/bin/env bash
# Runs the library's `ranks_*` tests, the examples, the command and the scenarios under Debian's Open MPI and MPICH,
# all from one default build. Run `cargo build --bins --examples` first.
#   scripts/test-mpi.sh [RANKS...]    1 2 3 4 7 by default, and 2 3 for MPICH
# MPIRUN names another launcher to test in place of those two.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

built=${CARGO_TARGET_DIR:-target}/debug
scenarios=$built/examples/mpi_scenarios
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo test --locked --lib --test allocations --no-run --message-format json >"$work/artifacts"
tests=$(grep -oP '"executable":"\K[^"]*/deps/krylith-[^"]*' "$work/artifacts")
allocations=$(grep -oP '"executable":"\K[^"]*/deps/allocations-[^"]*' "$work/artifacts")

fail() {
  cat "$work/out" "$work/err"
  echo "FAILED: $1"
  exit 1
}

# ends STATUS MESSAGE COMMAND...: it ends in time, with such a status and this in its output.
ends() {
  local status=0
  timeout --kill-after 5 "${MPI_TEST_SECONDS:-180}" "${@:3}" </dev/null >"$work/out" 2>"$work/err" || status=$?
  [ "$status" != 124 ] || fail "${*:3} ran out of time"
  [[ $status =~ ^($1)$ ]] || fail "${*:3} exited with $status, not $1"
  grep -q -- "$2" "$work/out" "$work/err" || fail "${*:3} did not say: $2"
}

# The same for a job.
expect() {
  ends "$1" "$2" "$mpirun" -n "$ranks" "${@:3}"
}

examples=(heat finite_elements)
for example in "${examples[@]}"; do
  "$built/examples/$example" >"$work/$example"
done
solve=("$built/krylith" solve "$work/a.mtx" --method pipecg --pc jacobi --out)
"$built/krylith" convert diffusion:6 "$work/a.mtx" >/dev/null
LD_DEBUG=files "${solve[@]}" "$work/alone.mtx" >"$work/out" 2>"$work/err"
if grep -q 'file=libmpi' "$work/err"; then
  fail "a process that no launcher started loaded MPI"
fi

# suite LAUNCHER RANKS...
suite() {
  mpirun=$1
  for ranks in "${@:2}"; do
    echo "$SECONDS s: $mpirun on $ranks ranks"
    expect 0 "test result: ok. [1-9]" "$tests" ::ranks_ --test-threads 1 --nocapture
    expect 0 "allocations ... ok" "$allocations" ranks
    for example in "${examples[@]}"; do
      expect 0 . "$built/examples/$example"
      cmp -s "$work/out" "$work/$example" || fail "$example printed other digits than one process"
    done
    expect 0 "$ranks rank" "${solve[@]}" "$work/x.mtx"
    cmp -s "$work/x.mtx" "$work/alone.mtx" || fail "the command wrote other bits than one process"
  done

  ranks=3
  echo "$SECONDS s: $mpirun with failures and threads, on $ranks ranks"
  expect 0 passed "$scenarios" two-threads
  for scenario in panic panic-with-live-handles panic-on-another-thread; do
    expect 101 "on purpose" "$scenarios" "$scenario"
  done
  expect 1 "while others go on" "$scenarios" error-on-one-rank
  expect 42 "on purpose" "$scenarios" abort
  expect 2 missing.mtx "$built/krylith" solve "$work/missing.mtx"
  expect 0 "3 ranks" "$built/krylith" solve diffusion:12 --method cg --pc amg --out "$work/amg-${mpirun##*/}.mtx"
}

if [[ ${MPIRUN:-} ]]; then
  suite "$MPIRUN" ${@:-2 3}
  echo "MPI tests passed in $SECONDS s."
  exit
fi
suite mpirun.openmpi ${@:-1 2 3 4 7}
suite mpirun.mpich ${@:-2 3}
cmp -s "$work"/amg-mpirun.{openmpi,mpich}.mtx || fail "multigrid gave other bits under MPICH than under Open MPI"

echo "$SECONDS s: launchers and libraries"
copy=("${solve[@]}" "$work/x.mtx")
ends 0 "3 ranks" mpirun.mpich -pmi-port -hosts 127.0.0.1 -n 3 "${copy[@]}"
ends 0 "1 rank" env KRYLITH_MPI_LIBRARY=none mpirun.mpich -n 2 "${copy[@]}"
ends '[1-9]' "started 2 ranks, but MPI's world has 1" \
  env KRYLITH_MPI_LIBRARY=libmpich.so.12 mpirun.openmpi -n 2 "${copy[@]}"
ends '[1-9]' "names no usable MPI" env KRYLITH_MPI_LIBRARY=libm.so.6 mpirun.mpich -n 2 "${copy[@]}"
# What a task of `srun --mpi=none` sees, with an MPI that is not linked with Slurm's PMI-1.
ends '[1-9]' "srun started 2 ranks, but MPI's world has 1" env SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0 "${copy[@]}"

echo "$SECONDS s: the mpi crate"
MPICC=mpicc.openmpi cargo build --locked --features mpi --example mpi_crate
for ranks in 1 3 4; do
  ends 0 passed mpirun.openmpi -n $ranks "$built/examples/mpi_crate"
done
echo "MPI tests passed in $SECONDS s."
