#!/usr/bin/env bash
# Builds a debug wheel, installs it in a new virtual environment outside the checkout, and tests it there.
# Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/environment.sh"
tools=$root/target/venv/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$root"
"$tools/maturin" build --locked --profile dev --compression-method stored --out "$scratch"
cd "$scratch"
"$tools/python" -m venv --without-pip venv
"$tools/pip" --python venv/bin/python install -q --no-compile --constraint "$root/requirements-dev.txt" \
  krylith-*-abi3-*.whl mpi4py pytest scikit-fem threadpoolctl
tests=$root/python/tests
venv/bin/python -m pytest -q -p no:cacheprovider "$tests" --ignore "$tests/test_gradients.py" --ignore "$tests/test_foreign.py" "$@"
# Those two need PyTorch and JAX, which have an environment of their own.
(($#)) || "$root/scripts/test-gradients.sh" krylith-*-abi3-*.whl "$tests/test_foreign.py"
