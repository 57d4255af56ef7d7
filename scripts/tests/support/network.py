# SPDX-License-Identifier: GPL-2.0
"""Networks that misbehave."""

import contextlib
import json
from collections.abc import Iterator

from rig import Guest, Host, Link, topology

from .driver import counting, parameter

ROCE_PORT = 4791

#: The longest frame with a path MTU of 1024, and the longest of an atomic operation.
DATA_FRAME, ATOMIC_FRAME = 1150, 110


@contextlib.contextmanager
def own_veth(guest: Guest, kill: bool = True) -> Iterator[Link]:
    """A link like `topology.veth`, which ends by deleting its namespaces around the devices.

    Unless told not to, it first kills the commands that are still running.
    """
    guest.script("""
        ip netns add left
        ip netns add right
        ip link add veth4 netns left type veth peer veth5 netns right
    """)
    network = ("198.18.0.", "2001:db8:4::")
    hosts = [
        Host(guest, namespace=name, netdev=f"veth{n}", device_number=n, network=network, address=n)
        for n, name in enumerate(("left", "right"), 4)
    ]
    try:
        for host in hosts:
            host.bring_up(topology.MTU)
        for host in hosts:
            host.wait_until_active()
        yield Link(*hosts)
    finally:
        if kill:
            guest.kill_all()
        guest.script(topology.namespace_removal("left", "right"))
        for host in hosts:
            wait_until_gone(host)


def wait_until_gone(host: Host) -> None:
    """Waits until the host's RDMA device has been unregistered."""
    host.guest.wait_until(f"[ ! -d {host.sysfs} ]")


@contextlib.contextmanager
def netem(host: Host, options: str, split_at: int | None = None) -> Iterator[None]:
    """Puts netem on what the host sends.

    netem takes a batch as one packet. With `split_at`, the size of the longest
    frame, a token bucket of that size above it splits batches first.
    """
    add = f"tc qdisc add dev {host.netdev}"
    if split_at:
        host.script(f"""
            {add} root handle 1: tbf rate 10gbit burst {split_at} limit 10mb
            {add} parent 1:1 netem {options}
        """)
    else:
        host.run(f"{add} root netem {options}")
    try:
        yield
    finally:
        host.run(f"tc qdisc del dev {host.netdev} root")


def netem_statistics(host: Host) -> dict[str, int]:
    """What ``tc -s`` knows of the host's netem."""
    qdiscs = json.loads(host.run(f"tc -s -j qdisc show dev {host.netdev}").stdout)
    return dict(next(qdisc for qdisc in qdiscs if qdisc["kind"] == "netem"))


@contextlib.contextmanager
def lossy(link: Link, longest_frame: int = DATA_FRAME) -> Iterator[dict[str, int]]:
    """Loses 2% of the packets each way, and on a veth duplicates and reorders as many.

    The block must send a thousand packets or more, so that the loss is certain to
    show. Afterwards the dictionary says how much the server's counters rose.
    """
    server, client = link.server, link.client
    if server is client:
        with parameter(server.guest, "loopback_loss", 20_000), counting(server) as risen:
            yield risen
        assert risen["out_of_seq_request"] + risen["duplicate_request"] > 0
        return

    faults = "loss 2% duplicate 2% delay 300us reorder 2% limit 10000"
    with netem(server, faults, longest_frame), netem(client, faults, longest_frame):
        with counting(server) as risen, counting(client) as risen_at_client:
            yield risen
        dropped = sum(netem_statistics(host)["drops"] for host in (server, client))
    sent = risen["sent_pkts"] + risen_at_client["sent_pkts"]
    assert 0.005 < dropped / sent < 0.05


@contextlib.contextmanager
def firewall(host: Host, action: str = "drop", hook: str = "input") -> Iterator[dict[str, str]]:
    """Prepares a rule for the host's RoCE packets.

    Gives the commands ``block`` and ``unblock``, for a scenario's hooks of those names.
    """
    nft = f"ip netns exec {host.namespace} nft"
    host.guest.run(
        f"{nft} 'add table inet test; add chain inet test roce"
        f" {{ type filter hook {hook} priority filter; }}'"
    )
    try:
        yield {
            "block": f"{nft} 'add rule inet test roce udp dport {ROCE_PORT} {action}'",
            "unblock": f"{nft} flush chain inet test roce",
        }
    finally:
        host.guest.run(f"{nft} delete table inet test")
