# SPDX-License-Identifier: GPL-2.0
"""A narrow place on the way, of which the sender learns nothing from its own netdev."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from rig import Guest, Host, Link, topology
from rig.shell import Shell

from .network import DATA_FRAME, wait_until_gone


@dataclass(frozen=True)
class Port:
    """A netdev, and the place where commands can reach it."""

    shell: Shell
    netdev: str


@dataclass(frozen=True)
class Switch:
    """A link through a bridge."""

    link: Link
    shell: Shell

    def port_to(self, host: Host) -> Port:
        """The port by which packets leave for `host`."""
        return Port(self.shell, f"to-{host.netdev}")


@contextlib.contextmanager
def bridged(guest: Guest) -> Iterator[Switch]:
    """Two devices in two namespaces, with a bridge between them in a third."""
    network = ("198.18.1.", "2001:db8:6::")
    hosts = [
        Host(guest, namespace=name, netdev=f"veth{n}", device_number=n, network=network, address=n)
        for n, name in enumerate(("near", "far"), 6)
    ]
    guest.script("""
        ip netns add switch
        ip -n switch link add bridge0 up type bridge mcast_snooping 0
    """)
    for host in hosts:
        guest.script(f"""
            ip netns add {host.namespace}
            ip -n switch link add to-{host.netdev} up mtu {topology.MTU} master bridge0 \
                type veth peer {host.netdev} netns {host.namespace}
        """)
    try:
        for host in hosts:
            host.bring_up(topology.MTU)
        for host in hosts:
            host.wait_until_active()
        yield Switch(Link(*hosts), Shell(guest.channel, "switch"))
    finally:
        guest.kill_all()
        guest.script(topology.namespace_removal("near", "far", "switch"))
        for host in hosts:
            wait_until_gone(host)


@contextlib.contextmanager
def bottleneck(port: Port, queue: str) -> Iterator[dict[str, int]]:
    """Lets single packets out of `port` at 20 Mbit/s, from the qdisc `queue`.

    Afterwards the dictionary holds what ``tc -s`` knows of that qdisc.
    """
    statistics = dict[str, int]()
    port.shell.script(f"""
        tc qdisc add dev {port.netdev} root handle 1: tbf rate 20mbit burst 2000 limit 10mb
        tc qdisc add dev {port.netdev} parent 1:1 {queue}
    """)
    try:
        yield statistics
        qdiscs = json.loads(port.shell.run(f"tc -s -j qdisc show dev {port.netdev}").stdout)
        statistics.update(next(qdisc for qdisc in qdiscs if qdisc["kind"] != "tbf"))
    finally:
        port.shell.run(f"tc qdisc del dev {port.netdev} root")


def red(*, ecn: bool) -> str:
    """A queue that objects to more than 30 packets: with marks, or else with drops."""
    low, high, limit = (packets * DATA_FRAME for packets in (30, 90, 1000))
    shape = f"min {low} max {high} limit {limit} avpkt {DATA_FRAME} burst 31 probability 0.2"
    return f"red {shape} bandwidth 20mbit {'ecn' if ecn else ''}"
