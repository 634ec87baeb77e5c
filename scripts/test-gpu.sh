#!/usr/bin/env bash
# Tests the device code without a GPU, and on any that there is. Run scripts/install-test-tools.sh and
# `cargo build --bins` first.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

krylith=$(realpath "${CARGO_TARGET_DIR:-target}")/debug/krylith
nvrtc=$(dirname "$(find -H "$PWD/target/venv" -name libnvrtc.so.13)")
nvrtc12=$(dirname "$(find -H "$PWD/target/venv" -name libnvrtc.so.12)")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

kernels=(vectors reductions grids products blocks triangles factors columns memory algebra multigrid)

# selftest WORD...: every kernel in every type, and the solvers in two types that between them take
# both precisions and both kinds of arithmetic. PoCL compiles on one core, so two processes share the work.
selftest() {
  local run=(timeout 600 "$krylith" selftest --rows 1000 --threads 1 "$@") status=0
  { "${run[@]}" --scalar f64 && "${run[@]}" --scalar f32 --scalar complex64 "${kernels[@]}"; } >"$work/first" &
  "${run[@]}" --scalar complex32 || status=$?
  wait $! || status=$?
  cat "$work/first"
  return $status
}

echo "$SECONDS s: OpenCL"
selftest --device opencl

echo "$SECONDS s: OpenCL on two ranks"
for pc in jacobi amg ic0; do
  POCL_MAX_PTHREAD_COUNT=1 timeout 300 mpirun.openmpi -n 2 "$krylith" solve diffusion:10 --device opencl --method cg --pc $pc \
    --json </dev/null | grep '"converged":true.*"device":"opencl".*"ranks":2' >/dev/null
done

echo "$SECONDS s: the CUDA driver, and NVRTC for sm_90, on a stand-in for NVIDIA's driver"
cc -shared -fPIC -O1 -Wall -Werror crates/krylith-cli/tests/cuda/stand_in.c -l:libOpenCL.so.1 -o "$work/libcuda.so"
LD_LIBRARY_PATH=$work:$nvrtc KRYLITH_KERNEL_CACHE=$work/cuda selftest --device cuda
echo "NVRTC compiled $(find "$work/cuda" -name '*.kernel' | wc -l) programs."

echo "$SECONDS s: halos straight from the device, on a stand-in for a CUDA-aware MPI"
mpicc.openmpi -shared -fPIC -O1 -Wall -Werror crates/krylith-cli/tests/cuda/aware_mpi.c -L"$work" -lcuda -o "$work/aware.so"
# transfers NAME VARIABLE...: the copies between host and device that the iterations of a solve on two ranks make.
transfers() {
  LD_LIBRARY_PATH=$work:$nvrtc KRYLITH_KERNEL_CACHE=$work/cuda POCL_MAX_PTHREAD_COUNT=1 timeout 300 \
    mpirun.openmpi -n 2 env LD_PRELOAD="$work/aware.so" "${@:2}" \
    "$krylith" solve diffusion:8 --device cuda --method cg --pc jacobi --json --out "$work/$1.mtx" </dev/null |
    grep -oP '"name":"iterate"[^}]*"transfers":\K\d+'
}
direct=$(transfers direct)
staged=$(transfers staged KRYLITH_MPI_CUDA=0)
((direct == 0 && staged > 0)) || { echo "$direct copies without staging, and $staged with it"; exit 1; }
cmp "$work/direct.mtx" "$work/staged.mtx"

echo "$SECONDS s: the same programs with NVRTC 12 for sm_70, and with clang for an AMD GPU"
target/venv/bin/python scripts/compile-kernels.py "$work/cuda" --nvrtc "$nvrtc12/libnvrtc.so.12"

echo "$SECONDS s: graphs, too little memory and failures, on that stand-in"
on_stand_in=(env "LD_LIBRARY_PATH=$work:$nvrtc:$nvrtc12" "KRYLITH_KERNEL_CACHE=$work/cuda")
solve=("$krylith" solve diffusion:12 --device cuda --threads 1 --method cg --pc amg --json)
"${on_stand_in[@]}" "${solve[@]}" --out "$work/replayed.npy" | grep '"replays":[1-9]' >/dev/null
"${on_stand_in[@]}" STAND_IN_GRAPHS=0 "${solve[@]}" --out "$work/launched.npy" | grep -v '"replays":[1-9]' >/dev/null
cmp "$work/replayed.npy" "$work/launched.npy"
# These checks fit only if the pool is given back.
"${on_stand_in[@]}" STAND_IN_KILOBYTES=1500 "$krylith" selftest --device cuda --rows 1000 --scalar f64 products triangles 2>&1 |
  grep 'stand-in is out of memory' >/dev/null
# The second of two ranks fails, and each must end by itself with that error.
for kernels_run in 1 150 400; do
  rm -f "$work"/rank.*
  noting=(bash -c '"${@:2}" >"$1.$OMPI_COMM_WORLD_RANK" 2>&1 || echo "status $?" >>"$1.$OMPI_COMM_WORLD_RANK"' - "$work/rank")
  POCL_MAX_PTHREAD_COUNT=1 timeout 300 mpirun.openmpi -n 1 "${noting[@]}" "${on_stand_in[@]}" "${solve[@]}" : \
    -n 1 "${noting[@]}" "${on_stand_in[@]}" STAND_IN_KERNELS=$kernels_run "${solve[@]}" </dev/null
  grep -q CUDA_ERROR_LAUNCH_FAILED "$work/rank.0"
  [[ $(tail -qn 1 "$work"/rank.{0,1}) == $'status 2\nstatus 2' ]]
done

# takes CUDA ARCHITECTURE VERSION: which NVRTC such a driver and GPU get, if both are installed.
takes() {
  "${on_stand_in[@]}" STAND_IN_CUDA="$1" STAND_IN_ARCHITECTURE="$2" KRYLITH_KERNEL_CACHE="$work/$1-$2" \
    "$krylith" selftest --device cuda --rows 100 --scalar f64 grids >/dev/null
  grep -aq "^// Krylith .*sm_$2, NVRTC $3\." "$work/$1-$2"/*.kernel
}
takes 13 90 13
takes 12 90 12
takes 13 70 12

# advises CUDA ARCHITECTURE PATTERN: what `devices` says of such a driver and GPU beside NVRTC 13 alone.
advises() {
  STAND_IN_CUDA=$1 STAND_IN_ARCHITECTURE=$2 LD_LIBRARY_PATH=$work:$nvrtc "$krylith" devices >"$work/devices"
  grep -q "^cuda 0.*cannot be used: .*$3" "$work/devices" || { cat "$work/devices"; exit 1; }
}
advises 11 90 'update it$'
advises 12 90 'cannot load.*nvrtc-cu12'
advises 13 61 'below 7.0$'
advises 13 70 'sm_70.*nvrtc-cu12'
advises 13 990 'sm_990.*nvrtc==13'

echo "$SECONDS s: Oclgrind"
# Without the pool each buffer has its own size, so that every access beyond it is seen.
oclgrind_selftest() {
  OPENCL_DYLIB_PATH=/usr/lib/oclgrind/liboclgrind-rt.so OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 KRYLITH_DEVICE_POOL_MB=0 \
    KRYLITH_KERNEL_CACHE=$work/oclgrind timeout 600 "$krylith" selftest --device opencl --rows 300 --threads 1 "$@"
}
# It reports on standard error, but does not change the exit status.
oclgrind_selftest --scalar complex32 "${kernels[@]}" 2>"$work/reports" | tee "$work/out" || { cat "$work/reports"; exit 1; }
grep -q Oclgrind "$work/out"
if [[ -s $work/reports ]]; then
  head -n 100 "$work/reports"
  exit 1
fi

if LD_LIBRARY_PATH=$nvrtc:$nvrtc12:${LD_LIBRARY_PATH:-} "$krylith" devices | grep '^cuda 0' >/dev/null; then
  echo "$SECONDS s: CUDA"
  LD_LIBRARY_PATH=$nvrtc:$nvrtc12:${LD_LIBRARY_PATH:-} "$krylith" selftest --device cuda
else
  echo "SKIPPED: the self-test on an NVIDIA GPU, because there is none."
fi
echo "Device tests passed in $SECONDS s."
