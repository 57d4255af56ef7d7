# SPDX-License-Identifier: GPL-2.0
"""Runs the connection manager's scenarios, and reads its counters."""

import contextlib
import struct
from collections import Counter
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address

from rig import Cm, Guest, Host, Link, Process

#: The attribute IDs of the messages.
REQ, MRA, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP, LAP, APR = range(0x10, 0x1B)

#: Where the scenarios listen.
PORT = 7500


def start(link: Link, name: str, *arguments: object) -> Process:
    """Starts a scenario of programs/cm."""
    words = ["cm-scenario", name]
    for host in (link.client, link.server):
        words += [host.namespace_file, host.ipv4]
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


def mad(attribute: int, body: bytes = b"") -> bytes:
    """A message of the connection manager's class."""
    header = struct.pack(">4B4xQH6x", 1, 7, 2, 3, 1, attribute)
    return (header + body).ljust(256, b"\0")


def req(link: Link, *, transport: int = 0, mtu: int = 3, source: str | None = None) -> bytes:
    """A request that rdma_cm would offer to the scenarios' listener."""
    addresses = (link.client.ipv4, link.server.ipv4)
    gids = [IPv6Address(f"::ffff:{address}").packed for address in addresses]
    if source:
        gids[0] = IPv6Address(source).packed
    body = struct.pack(">I4xQQ8xI7x", 1000, 0x0106_0000 | PORT, 0x1234, 0x200000 << 8)
    body += struct.pack(">B3xBHBB", 20 << 3 | transport << 1, 20 << 3, 0xFFFF, mtu << 4, 15 << 4)
    body += struct.pack(">I16s16s5xBxB44x", 0xFFFFFFFF, *gids, 64, 17 << 3)
    packed = (IPv4Address(address).packed for address in addresses)
    return mad(REQ, body + struct.pack(">BBH12x4s12x4s", 0, 4 << 4, 1, *packed))
