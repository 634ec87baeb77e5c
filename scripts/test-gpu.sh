#!/usr/bin/env bash
# Tests the device code without a GPU, and on any that there is. Run scripts/install-test-tools.sh and
# `cargo build --features mpi --bins` first.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

krylith=$(realpath "${CARGO_TARGET_DIR:-target}")/debug/krylith
nvrtc=$(dirname "$(find -H "$PWD/target/venv" -name libnvrtc.so.13)")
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
  POCL_MAX_PTHREAD_COUNT=1 timeout 300 mpirun -n 2 "$krylith" solve diffusion:10 --device opencl --method cg --pc $pc \
    --json </dev/null | grep '"converged":true.*"device":"opencl".*"ranks":2' >/dev/null
done

echo "$SECONDS s: the CUDA driver, and NVRTC for sm_90, on a stand-in for NVIDIA's driver"
cc -shared -fPIC -O1 -Wall -Werror crates/krylith-cli/tests/cuda/stand_in.c -l:libOpenCL.so.1 -o "$work/libcuda.so"
LD_LIBRARY_PATH=$work:$nvrtc KRYLITH_KERNEL_CACHE=$work/cuda selftest --device cuda
echo "NVRTC compiled $(find "$work/cuda" -name '*.kernel' | wc -l) programs."

# advises CUDA ARCHITECTURE PATTERN: what `devices` says of such a driver and GPU beside NVRTC 13.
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
oclgrind_selftest() {
  OPENCL_DYLIB_PATH=/usr/lib/oclgrind/liboclgrind-rt.so OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 \
    KRYLITH_KERNEL_CACHE=$work/oclgrind timeout 600 "$krylith" selftest --device opencl --rows 300 --threads 1 "$@"
}
# It reports on standard error, but does not change the exit status.
oclgrind_selftest --scalar complex32 "${kernels[@]}" 2>"$work/reports" | tee "$work/out" || { cat "$work/reports"; exit 1; }
grep -q Oclgrind "$work/out"
if [[ -s $work/reports ]]; then
  head -n 100 "$work/reports"
  exit 1
fi

if LD_LIBRARY_PATH=$nvrtc:${LD_LIBRARY_PATH:-} "$krylith" devices | grep '^cuda 0' >/dev/null; then
  echo "$SECONDS s: CUDA"
  LD_LIBRARY_PATH=$nvrtc:${LD_LIBRARY_PATH:-} "$krylith" selftest --device cuda
else
  echo "SKIPPED: the self-test on an NVIDIA GPU, because there is none."
fi
echo "Device tests passed in $SECONDS s."
