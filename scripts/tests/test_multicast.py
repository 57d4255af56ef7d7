# SPDX-License-Identifier: GPL-2.0
"""Multicast groups, and what joining one does to the netdev."""

import pytest

from rig import Link

from .support.programs import scenario

MACS = {"239.1.2.3": "01:00:5e:01:02:03", "ff0e::1:2:3": "33:33:00:02:00:03"}
either_group = pytest.mark.parametrize("group", MACS, ids=["ipv4", "ipv6"])


@either_group
@pytest.mark.soak
def test_delivery(link: Link, group: str) -> None:
    scenario(link, "multicast", ipv6=":" in group, group=group, joined="true")


@either_group
def test_filter_and_membership(scratch: Link, group: str) -> None:
    server = scratch.server
    show = f"ip -n {server.namespace} maddress show dev {server.netdev}"
    before = set(server.guest.run(show).stdout.split())
    joined = scenario(scratch, "multicast", ipv6=":" in group, group=group, joined=show)
    assert set(joined.split()) - before == {group, MACS[group]}
    assert set(server.guest.run(show).stdout.split()) == before


def test_mckey(veth: Link) -> None:
    """The sender exits straight after posting, which must not take its packets back."""
    server, client = veth.server, veth.client
    for _ in range(2):
        with server.start(f"mckey -m 239.1.2.4 -b {server.ipv4}", terminal=True) as receiver:
            receiver.wait_for_output("receiving data transfers")
            client.run(f"mckey -m 239.1.2.4 -b {client.ipv4} -s")
            assert "return status 0" in receiver.wait(10).stdout
