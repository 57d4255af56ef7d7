# SPDX-License-Identifier: GPL-2.0
"""librdmacm's examples, with our counters accounting for their data."""

import pytest

from rig import Link

from .support.driver import counting
from .support.programs import cm_example, rstream

#: How many messages ucmatose, udaddy and mckey send by default, and the size of each.
MESSAGES, SIZE = 10, 100


@pytest.mark.parametrize("program", ["ucmatose", "udaddy"])
def test_messages(packet_link: Link, program: str) -> None:
    with counting(packet_link.server) as risen:
        cm_example(packet_link, program)
    assert min(risen["rdma_sends"], risen["rdma_recvs"]) >= MESSAGES
    assert min(risen["sent_bytes"], risen["rcvd_bytes"]) >= MESSAGES * SIZE


def test_rstream(packet_link: Link) -> None:
    with counting(packet_link.server) as risen:
        rstream(packet_link)
    assert risen["rcvd_bytes"] >= 10 * 65536


def test_mckey(veth: Link) -> None:
    server, client = veth.server, veth.client
    command = "mckey -m 239.1.2.5 -b"
    with (
        counting(server) as risen,
        server.start(f"{command} {server.ipv4}", terminal=True) as mckey,
    ):
        mckey.wait_for_output("receiving data transfers")
        client.run(f"{command} {client.ipv4} -s")
        assert "return status 0" in mckey.wait().stdout
    assert risen["rdma_recvs"] == risen["rcvd_pkts"] == MESSAGES
