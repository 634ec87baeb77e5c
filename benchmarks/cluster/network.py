"""Nodes as network namespaces, each joined by a veth to a switch that delays what passes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

# The namespaces reach nothing else, so any private range will do.
SUBNET = "10.77.0"

# Takes the place of ssh. With a name of its own, a node shares no memory and no session files with the others.
AGENT = """#!/bin/sh
node={prefix}-${{1##*.}}
shift
exec ip netns exec "$node" unshare --uts sh -c "hostname $node; $*"
"""


@dataclass
class Network:
    launcher: list[str]
    """Starts one rank on each node."""
    delayed_by: str


def ip(namespace: str, words: str) -> None:
    subprocess.run(["ip", "-n", namespace, *words.split()], check=True)


def add_namespace(name: str, cleanup: ExitStack) -> None:
    subprocess.run(["ip", "netns", "add", name], check=True)
    cleanup.callback(subprocess.run, ["ip", "netns", "delete", name])
    ip(name, "link set lo up")


def start_switch(switch: str, ports: list[str], delay: float, cleanup: ExitStack) -> str:
    """Joins the ports, and says what delays them."""
    netem = (f"tc -n {switch} qdisc add dev {port} root netem delay {delay * 1e6:.0f}us" for port in ports)
    if all(subprocess.run(command.split(), capture_output=True).returncode == 0 for command in netem):
        ip(switch, "link add name switch up type bridge")
        for port in ports:
            ip(switch, f"link set {port} master switch")
        return "netem"
    program = [sys.executable, str(Path(__file__).with_name("relay.py")), str(delay), *ports]
    relay = cleanup.enter_context(subprocess.Popen(["ip", "netns", "exec", switch, *program], stdout=subprocess.PIPE))
    cleanup.callback(relay.terminate)
    if not (relay.stdout and relay.stdout.readline()):
        sys.exit("The kernel has no netem, and the relay did not start.")
    return "a relay"


@contextmanager
def network(nodes: int, delay: float, mpirun: str) -> Iterator[Network]:
    """Every frame takes `delay` seconds more from one node to another."""
    prefix = f"krylith-{os.getpid()}"
    switch = f"{prefix}-switch"
    numbers = range(1, nodes + 1)
    with ExitStack() as cleanup:
        add_namespace(switch, cleanup)
        for number in numbers:
            node = f"{prefix}-{number}"
            add_namespace(node, cleanup)
            ip(switch, f"link add name port{number} up type veth peer name eth0 netns {node}")
            ip(node, f"address add {SUBNET}.{number}/24 dev eth0")
            ip(node, "link set eth0 up")
        delayed_by = start_switch(switch, [f"port{number}" for number in numbers], delay, cleanup)

        agent = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "agent")
        agent.write_text(AGENT.format(prefix=prefix))
        agent.chmod(0o700)
        settings = {
            "plm_rsh_agent": str(agent),
            "plm_rsh_no_tree_spawn": "1",
            "btl": "self,tcp",
            "btl_tcp_if_include": "eth0",
            "oob_tcp_if_include": "eth0",
            # The nodes share this machine's cores, which Open MPI cannot know.
            "mpi_yield_when_idle": "1",
        }
        launcher = ["ip", "netns", "exec", f"{prefix}-1", mpirun, "-n", str(nodes)]
        launcher += ["--host", ",".join(f"{SUBNET}.{number}" for number in numbers)]
        launcher += [word for setting in settings.items() for word in ("--mca", *setting)]
        yield Network(launcher, delayed_by)
