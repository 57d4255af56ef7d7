# SPDX-License-Identifier: GPL-2.0
"""Runs the connection manager's scenarios, and reads its counters."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from rig import Cm, Guest, Host, Link, Process

#: The attribute IDs of the messages.
REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, LAP, APR = range(0x10, 0x1B)

#: Where the scenarios listen.
PORT = 7500


def start(link: Link, name: str, *arguments: object) -> Process:
    """Starts a scenario of programs/cm."""
    words = ["cm-scenario", name]
    for host in (link.client, link.server):
        words += [f"/run/netns/{host.namespace}" if host.namespace else "/proc/1/ns/net", host.ipv4]
    return link.server.guest.start([*words, *map(str, arguments)])


def run(link: Link, name: str, *arguments: object) -> str:
    """Runs a scenario, which must pass, and returns its output."""
    return start(link, name, *arguments).wait(60).stdout


def counters(host: Host) -> Counter[str]:
    """The port's counters, by names such as ``tx_retries/req``."""
    lines = host.guest.run(f"cd {host.sysfs} && grep '' cm_*/*").stdout.split()
    pairs = (line.removeprefix("cm_").split(":") for line in lines)
    return Counter({name: int(value) for name, value in pairs})


@contextlib.contextmanager
def counting(*hosts: Host) -> Iterator[Counter[str]]:
    """A counter that, after the block, says how much the hosts' counters rose together."""

    def total() -> Counter[str]:
        # A request is counted a moment after its ID has gone.
        hosts[0].run("sleep 0.2")
        return sum(map(counters, set(hosts)), Counter[str]())

    before, risen = total(), Counter[str]()
    yield risen
    risen.update(total() - before)


@contextlib.contextmanager
def under(guest: Guest, cm: Cm) -> Iterator[None]:
    """Has the guest run another connection manager."""
    usual = guest.cm
    guest.load_cm(cm)
    try:
        yield
    finally:
        guest.kill_all()
        guest.load_cm(usual)


def connect_losing(link: Link, host: Host, attribute: int) -> None:
    """Makes one connection, and drops the first message of a kind that reaches the host."""
    # The destination queue pair in the BTH, and the attribute ID in the MAD's header.
    message = f"udp dport 4791 @th,{13 * 8},24 1 @th,{(8 + 12 + 8 + 16) * 8},16 {attribute}"
    host.run(
        "nft 'add table inet cm; add chain inet cm lose { type filter hook input priority 0; };"
        f" add rule inet cm lose {message} counter drop'"
    )
    try:
        scenario = start(link, "once")
        host.wait_until("nft list table inet cm | grep -q 'packets 1 '", by=scenario)
    finally:
        host.run("nft delete table inet cm")
    scenario.wait()
