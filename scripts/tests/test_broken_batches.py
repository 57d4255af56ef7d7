# SPDX-License-Identifier: GPL-2.0
"""A path that delivers single packets and breaks batches carries traffic with default settings."""

import contextlib
from collections.abc import Iterator

import pytest

from rig import Host, Link

from .support.driver import counting
from .support.network import DATA_FRAME, firewall, netem
from .support.programs import scenario

# Only a packet that was part of a batch has a UDP checksum.
CONSTANT_IDS = "udp checksum != 0 ip id set 0"
NO_CHECKSUMS = "udp checksum != 0 drop"

each_fault = pytest.mark.parametrize(
    ("rule", "ipv6"),
    [(CONSTANT_IDS, False), (NO_CHECKSUMS, False), (NO_CHECKSUMS, True)],
    ids=["constant_ids", "no_checksums_ipv4", "no_checksums_ipv6"],
)


@contextlib.contextmanager
def breaking_batches(source: Host, sink: Host, rule: str) -> Iterator[None]:
    """Splits batches behind the driver's back, as a NIC does, and applies `rule` to the parts."""
    with netem(source, "limit 10000", split_at=DATA_FRAME), firewall(sink, rule) as hooks:
        sink.guest.run(hooks["block"])
        yield


@each_fault
@pytest.mark.parametrize("operation", ["write", "read"])
def test_reliable(veth: Link, operation: str, rule: str, ipv6: bool) -> None:
    source, sink = (veth.server, veth.client) if operation == "read" else (veth.client, veth.server)
    count, packets = 64, 32
    with breaking_batches(source, sink, rule), counting(source) as risen:
        scenario(
            veth, "bulk", ipv6=ipv6, operation=operation, mtu=1024, count=count, size=packets * 1024
        )
    assert risen["batching_suspended"] > 0
    assert risen["sent_pkts"] < 2 * count * packets


@each_fault
@pytest.mark.parametrize("transport", ["uc", "ud"])
def test_unreliable(veth: Link, transport: str, rule: str, ipv6: bool) -> None:
    with breaking_batches(veth.client, veth.server, rule):
        scenario(veth, "unreliable_burst", ipv6=ipv6, transport=transport, mtu=1024)


@pytest.mark.parametrize("transport", ["uc", "ud"])
def test_unreliable_without_offload(scratch: Link, transport: str) -> None:
    scratch.client.run(f"ethtool -K {scratch.client.netdev} tx-udp-segmentation off")
    with firewall(scratch.server, NO_CHECKSUMS) as hooks:
        scratch.server.guest.run(hooks["block"])
        scenario(scratch, "unreliable_burst", transport=transport, mtu=1024)
