# SPDX-License-Identifier: GPL-2.0
"""The UC and UD transports."""

import pytest

from rig import Link

from .support.network import netem
from .support.programs import scenario


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("transport", ["uc", "ud"])
def test_delivery(link: Link, transport: str, ipv6: bool) -> None:
    scenario(link, transport, ipv6=ipv6, mtu=4096)


@pytest.mark.parametrize("name", ["uc_drops", "ud_receive_too_short"])
def test_message_without_a_place(link: Link, name: str) -> None:
    scenario(link, name)


@pytest.mark.soak
@pytest.mark.parametrize("victim", ["handle", "region", "moved_region", "key", "qp", "process"])
def test_teardown_takes_no_datagram_back(veth: Link, victim: str) -> None:
    # Behind so short and slow a queue, most of them are still to be sent.
    with netem(veth.client, "rate 5mbit limit 20"):
        scenario(veth, "stragglers", victim=victim, mtu=1024)


@pytest.mark.soak
def test_waits_for_stuck_datagrams_do_not_add_up(veth: Link) -> None:
    """A second for each domain or queue would exceed the time-out."""
    scenario(veth, "stuck_stragglers", domains=200)
    scenario(veth, "insistent_stragglers", queues=200)
