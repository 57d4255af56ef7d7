# SPDX-License-Identifier: GPL-2.0
"""Circumstances to measure under: loss, a VLAN, one CPU."""

import contextlib
import copy
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

from rig import Host, Link, RigError

from .counters import read_counter
from .workload import Measurement, Metric, Workload

#: Room for one frame at a path MTU of 4096, and not for two.
_FRAME = 4250


@contextlib.contextmanager
def _losing(host: Host, share: float) -> Iterator[None]:
    # netem would drop a batch as one packet, so a bucket of one frame splits batches first.
    add = f"qdisc add dev {host.netdev}"
    batch = f"""{add} root handle 1: tbf rate 100gbit burst {_FRAME} limit 100mb
        {add} parent 1:1 netem loss {share:%} limit 100000"""
    host.run(["tc", "-batch", "-"], stdin=batch.encode())
    try:
        yield
    finally:
        host.run(["tc", "qdisc", "del", "dev", host.netdev, "root"])


def _dropped(host: Host) -> int:
    qdiscs = json.loads(host.run(["tc", "-s", "-j", "qdisc", "show", "dev", host.netdev]).stdout)
    return int(next(qdisc["drops"] for qdisc in qdiscs if qdisc["kind"] == "netem"))


@dataclass(frozen=True)
class Lossy:
    """A workload on a veth that loses a share of its packets, each way."""

    workload: Workload
    share: float = 0.01

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """What it measures."""
        return self.workload.metrics

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Fails unless the drops are that share of the packets that the drivers sent."""
        guest = link.client.guest
        with _losing(link.server, self.share), _losing(link.client, self.share):
            before = read_counter(guest, "sent_pkts")
            measurement = self.workload.measure(link, seconds)
            sent = read_counter(guest, "sent_pkts") - before
            dropped = _dropped(link.server) + _dropped(link.client)
        expected = sent * self.share
        # A tenth, and four standard deviations.
        if not dropped or abs(dropped - expected) > expected / 10 + 4 * math.sqrt(expected):
            raise RigError(f"{dropped} of {sent} packets were dropped, not {self.share:.0%}")
        return measurement


@contextlib.contextmanager
def vlan(link: Link) -> Iterator[Link]:
    """The same devices, by addresses on a VLAN."""
    server, client = copy.copy(link.server), copy.copy(link.client)
    for number, host in enumerate((server, client), 1):
        host.ipv4 = f"198.18.0.{number}"
        host.script(f"""
            ip link add vlan10 link {host.netdev} up type vlan id 10
            ip address add {host.ipv4}/24 dev vlan10
        """)
    client.run(["ping", "-c", 1, server.ipv4])
    yield Link(server, client)
    for host in (server, client):
        host.run("ip link del vlan10")


@contextlib.contextmanager
def one_cpu(link: Link) -> Iterator[Link]:
    """Takes every CPU but the first offline."""
    # The first has no such file.
    switch = "for file in /sys/devices/system/cpu/cpu*/online; do [ ! -e $file ] || echo {} >$file"
    link.client.guest.script(f"{switch.format(0)}; done")
    yield link
    link.client.guest.script(f"{switch.format(1)}; done")
