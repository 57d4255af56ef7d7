# SPDX-License-Identifier: GPL-2.0
"""Batches travel whole, and are checked and filtered like single packets."""

import pytest

from rig import Link

from .support.driver import counting, parameter
from .support.network import DATA_FRAME, firewall
from .support.programs import scenario

either_family = pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])

# Four bytes of data in the first packet, a hundred bytes into it.
CORRUPT = "@ih,800,32 set 0x12345678"


@either_family
@pytest.mark.parametrize("mtu", [1024, 4096])
def test_received_whole(veth: Link, mtu: int, ipv6: bool) -> None:
    with counting(veth.client) as sender, counting(veth.server) as receiver:
        scenario(veth, "writes", ipv6=ipv6, mtu=mtu, count=20, size=65536)
    assert receiver["rcvd_batches"] == sender["sent_batches"] >= 20
    assert receiver["rcvd_pkts"] == sender["sent_pkts"] >= 20 * 65536 / mtu
    assert receiver["icrc_errors"] == 0


def test_switched_off(veth: Link) -> None:
    with parameter(veth.client.guest, "batching", 0), counting(veth.client) as risen:
        scenario(veth, "mixed_stream", count=50)
    assert risen["sent_batches"] == risen["rcvd_batches"] == 0


@either_family
@pytest.mark.parametrize("hook", ["input", "output"])
@pytest.mark.parametrize("size", [64, 65536], ids=["packet", "batch"])
def test_firewall_stops(veth: Link, size: int, hook: str, ipv6: bool) -> None:
    before = veth.server.counters()["rcvd_pkts"]
    with firewall(veth.server if hook == "input" else veth.client, hook=hook) as hooks:
        hooks["unblock"] = f"cat {veth.server.sysfs}/hw_counters/rcvd_pkts; {hooks['unblock']}"
        assert int(scenario(veth, "outage", ipv6=ipv6, size=size, **hooks)) == before


def test_corrupt_packet_is_dropped(veth: Link) -> None:
    with firewall(veth.server, CORRUPT) as hooks, counting(veth.server) as risen:
        scenario(veth, "outage", size=500, **hooks)
    assert risen["icrc_errors"] > 0


def test_path_that_corrupts_every_batch(veth: Link) -> None:
    rule = f"meta length > {DATA_FRAME} {CORRUPT}"
    with firewall(veth.server, rule) as hooks, counting(veth.server) as risen:
        veth.server.guest.run(hooks["block"])
        scenario(veth, "writes", mtu=1024, count=20)
    assert risen["icrc_errors"] > 0
