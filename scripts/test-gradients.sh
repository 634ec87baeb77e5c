#!/usr/bin/env bash
# Tests a wheel's solves for PyTorch and JAX. Their builds for the CPU come from conda-forge, since PyPI's PyTorch
# brings all of CUDA. Further arguments go to pytest.
#   scripts/test-gradients.sh WHEEL
set -euo pipefail
wheel=${1:?usage: scripts/test-gradients.sh WHEEL}
shift
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/conda.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools=$root/target/conda/gradients
conda_environment "$tools" python=3.11 'pytorch=2.10=cpu_generic*' 'jaxlib=0.10=cpu*' jax=0.10 scipy pytest pip
"$tools/bin/python" -m pip install -q --no-deps --no-index --root-user-action ignore --target "$scratch" "$wheel"
PYTHONPATH=$scratch "$tools/bin/python" -m pytest -q -rs -p no:cacheprovider "$root/python/tests/test_gradients.py" "$@"
