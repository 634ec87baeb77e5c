"""Times solves with and without the error test, on built-in problems.

python benchmarks/error_test.py [--krylith PATH]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

SOLVES = [
    ("poisson3d:100", []),
    ("diffusion:100", []),
    ("convection:100", []),
    ("elasticity:36", []),
    ("poisson3d:100", ["--method", "cg", "--pc", "jacobi"]),
    ("poisson2d:500", ["--method", "direct"]),
]


def run(command: list[str]) -> float:
    report = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
    return float(report["setup_seconds"] + report["solve_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--krylith", default="target/release/krylith", help="the command to time")
    parser.add_argument("--runs", type=int, default=5, help="runs of each solve, of which the best counts (default 5)")
    arguments = parser.parse_args()
    print("| Solve | b is A times ones | b is ones |\n| -- | -: | -: |")
    with tempfile.TemporaryDirectory() as folder:
        unchecked = Path(folder, "unchecked.toml")
        unchecked.write_text("error_test = false")
        ones = Path(folder, "ones.txt")
        for problem, flags in SOLVES:
            info = subprocess.run([arguments.krylith, "info", problem, "--json"], capture_output=True, check=True)
            ones.write_text("1\n" * json.loads(info.stdout)["rows"])
            ratios = []
            for load in ([], ["--rhs", str(ones)]):
                solve = [arguments.krylith, "solve", problem, *flags, *load]
                times = [(run(solve), run([*solve, "--config", str(unchecked)])) for _ in range(arguments.runs)]
                ratios.append(min(pair[0] for pair in times) / min(pair[1] for pair in times))
            print(f"| `{' '.join([problem, *flags])}` | {ratios[0]:.2f} | {ratios[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
