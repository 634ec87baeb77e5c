#!/usr/bin/env bash
# Checks the release workflow and the code for other platforms, and runs the kernels' tests on an emulated Arm.
# The tools come from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."

arm_linux=aarch64-unknown-linux-gnu
targets=("$arm_linux" aarch64-apple-darwin x86_64-pc-windows-msvc)
# A standard library fits only the compiler of its own version, so both are pinned to one that has all three targets.
rust=1.94.0
kernels=(base:: backend::cpu:: backend::tests:: methods::point_block:: methods::triangular:: direct::tests::kinds::)
too_slow=factors_have_the_same_bits_on_any_schedule

export CARGO_TARGET_DIR=$PWD/target/platforms CARGO_INCREMENTAL=0
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"

source scripts/conda.sh
packages=(actionlint=1.7.12 "rust=$rust")
for target in x86_64-unknown-linux-gnu "${targets[@]}"; do
  packages+=("rust-std-$target=$rust")
done
# The machine's own C compiler and libraries will do.
conda_environment "$CARGO_TARGET_DIR/tools" --no-deps "${packages[@]}"
PATH=$CARGO_TARGET_DIR/tools/bin:$PATH

actionlint .github/workflows/*.yml
# Without the installed packages it is quick, and still finds what Python's own library lacks on Windows.
target/venv/bin/mypy --platform win32 --config-file= --cache-dir "$CARGO_TARGET_DIR/mypy" --no-site-packages \
  --ignore-missing-imports python/krylith
cargo clippy --locked --ignore-rust-version --workspace --exclude krylith-model "${targets[@]/#/--target=}" -- -D warnings

on_arm() {
  cargo test --locked --ignore-rust-version --package krylith --lib --target "$arm_linux" -- "$@"
}
names=$(on_arm --list)
for kernel in "${kernels[@]}"; do
  [[ $names == *"$kernel"* ]] || { echo "No test's name holds $kernel" && exit 1; }
done
on_arm --quiet --skip "$too_slow" "${kernels[@]}"
