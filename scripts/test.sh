#!/usr/bin/env bash
# Installs what is needed, then runs every lint and test.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/target/venv/bin:$PATH
source scripts/environment.sh

step() {
  echo "== $((SECONDS / 60)) min $((SECONDS % 60)) s: $*"
  "$@"
}

step scripts/install-test-tools.sh
step cargo fmt --all --check
step scripts/check-layers.sh
step ruff check
step ruff format --check
step mypy
step cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
step cargo test --locked
step cargo build --locked --bins --examples
step scripts/test-docs.sh
step scripts/test-mpi.sh
step scripts/test-gpu.sh
step scripts/test-c.sh
step scripts/test-adapters.sh
step scripts/test-python.sh
step scripts/test-platforms.sh
echo "All tests passed in $((SECONDS / 60)) min $((SECONDS % 60)) s."
