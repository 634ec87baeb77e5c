"""Solves across network namespaces and on many ranks, and projects a large job from rank 0's counts."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from typing import Any

from .network import network
from .traffic import Traffic, projected

Report = dict[str, Any]

MPIRUN = shutil.which("mpirun.openmpi") or "mpirun"
COUNTS = ["Messages", "Their bytes", "Collectives", "Their bytes"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks/cluster/run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--only", choices=["network", "ranks"], help="run one part")
    add("--solver", default="--method cg --pc amg", help="the flags of `krylith solve`")
    add("--rows", type=int, default=100_000, help="of 3D Poisson on each rank")
    add("--nodes", type=int, default=4, help="the namespaces, with one rank in each")
    add("--delay", type=float, default=2e-3, help="seconds added from one node to another")
    add("--ranks", type=int, nargs="+", default=[4, 8, 16, 32, 64], help="of the runs on this machine")
    add("--job-ranks", type=int, default=10_000, help="of the projected job")
    add("--job-rows", type=int, default=100_000, help="on each of its ranks")
    add("--latency", type=float, default=2e-6, help="of its network, in seconds")
    add("--bandwidth", type=float, default=1e10, help="of its network, in bytes a second for each rank")
    arguments = parser.parse_args()
    if len(set(arguments.ranks)) < 2 or min(*arguments.ranks, arguments.job_ranks) < 2:
        parser.error("a projection needs two different numbers of ranks, and all above 1")
    if not 2 <= arguments.nodes <= 254:
        parser.error("the nodes must be from 2 to 254")
    if min(arguments.rows, arguments.job_rows, arguments.delay, arguments.bandwidth) <= 0:
        parser.error("the rows, the delay and the bandwidth must be positive")
    if arguments.only != "ranks" and os.geteuid() != 0:
        parser.error("network namespaces need root; `--only ranks` does without")
    return arguments


def problem(arguments: argparse.Namespace, ranks: int) -> str:
    return f"poisson3d:{round((arguments.rows * ranks) ** (1 / 3))}"


def solve(arguments: argparse.Namespace, launcher: list[str], ranks: int) -> Report:
    command = [os.path.abspath(os.environ["KRYLITH"]), "solve", problem(arguments, ranks), "--threads", "1", "--json"]
    job = subprocess.run(
        [*launcher, *command, *arguments.solver.split()], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    if job.returncode != 0:
        sys.exit(f"The solve on {ranks} ranks ended with status {job.returncode}.")
    report: Report = json.loads(job.stdout)
    return report


def solve_here(arguments: argparse.Namespace, ranks: int) -> Report:
    return solve(arguments, [MPIRUN, "-n", str(ranks)], ranks)


def phases(report: Report) -> dict[str, Traffic]:
    return {
        "an iteration": Traffic.of(report, ["iterate"], report["iterations"]),
        "the set-up": Traffic.of(report, ["choose", "setup"]),
    }


def seconds(report: Report) -> list[float]:
    """Of the same phases."""
    iterating = sum(stage["seconds"] for stage in report["stages"] if stage["name"] == "iterate")
    return [iterating / report["iterations"], report["setup_seconds"]]


def table(title: str, heading: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in [heading, ["---"] * len(heading), *rows]:
        print("|", " | ".join(cells), "|", flush=True)


def across_namespaces(arguments: argparse.Namespace) -> None:
    nodes = arguments.nodes
    reports = []
    for delay in [0, arguments.delay]:
        with network(nodes, delay, MPIRUN) as made:
            reports.append(solve(arguments, made.launcher, nodes))
    history = solve_here(arguments, nodes)["history"]
    if any(report["history"] != history for report in reports):
        sys.exit("The residuals over TCP differ from those over shared memory.")
    rows = []
    for (phase, traffic), plain, delayed in zip(phases(reports[1]).items(), *map(seconds, reports), strict=True):
        paid = (delayed - plain) / arguments.delay
        times = [f"{1e3 * plain:.1f}", f"{1e3 * delayed:.1f}", f"{paid:.0f}", f"{traffic.latencies(nodes):.0f}"]
        rows.append([phase, *traffic.cells(), *times])
    table(
        f"{problem(arguments, nodes)} over TCP between {nodes} namespaces, delayed {1e3 * arguments.delay:g} ms by "
        f"{made.delayed_by}. Its residuals have the bits of a run over shared memory.",
        ["In", *COUNTS, "ms without delay", "ms with it", "Delays paid", "By the model"],
        rows,
    )


def on_many_ranks(arguments: argparse.Namespace) -> None:
    reports = {ranks: solve_here(arguments, ranks) for ranks in sorted(set(arguments.ranks))}
    projection = []
    for phase in phases(reports[min(reports)]):
        runs = {ranks: phases(report)[phase] for ranks, report in reports.items()}
        rows = [
            [str(ranks), problem(arguments, ranks), str(report["iterations"]), *runs[ranks].cells()]
            for ranks, report in reports.items()
        ]
        table(f"Rank 0 sends this in {phase}.", ["Ranks", "Problem", "Iterations", *COUNTS], rows)
        for law, as_power in [("log P", False), ("a power of P", True)]:
            traffic = projected(runs, arguments.job_ranks, arguments.job_rows / arguments.rows, as_power)
            taken = traffic.seconds(arguments.job_ranks, arguments.latency, arguments.bandwidth)
            latencies = traffic.latencies(arguments.job_ranks)
            projection.append([phase, law, *traffic.cells(), f"{latencies:,.0f}", f"{1e3 * taken:.2f}"])
    table(
        f"Projected for {arguments.job_ranks:,} ranks of {arguments.job_rows:,} rows, with {1e6 * arguments.latency:g} "
        f"µs and {arguments.bandwidth / 1e9:g} GB/s. The messages' bytes grow with a rank's rows. A message costs one "
        "latency and a collective 2 ceil(log2 P); nothing overlaps.",
        ["In", "Growing as", *COUNTS, "Latencies", "ms on the network"],
        projection,
    )


def main() -> None:
    arguments = parse()
    if arguments.only != "ranks":
        across_namespaces(arguments)
    if arguments.only != "network":
        on_many_ranks(arguments)


main()
