# SPDX-License-Identifier: GPL-2.0
"""Our packets as scapy sees them, and scapy's as we see them."""

import struct

import pytest
from scapy.contrib.roce import BTH

from rig import Driver, Link

from .support.capture import capture_sent, inject
from .support.driver import counting
from .support.programs import scenario, start_scenario

WRITE_ONLY = 0x0A
# RC SEND, WRITE and READ with their responses, both atomics, ATOMIC_WRITE, and UD.
OPCODES = {*range(0x15), 0x1D, 0x64, 0x65}


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_icrc(veth: Link, driver: Driver, ipv6: bool) -> None:
    with capture_sent(veth.client) as packets, counting(veth.client) as risen:
        for link in (veth, Link(veth.client, veth.server)):
            scenario(link, "sizes", ipv6=ipv6, mtu=256, large=2000)
            for name in ("compare_swap", "fetch_adds", "atomic_writes", "ud"):
                scenario(link, name, ipv6=ipv6, count=10)

    assert driver is Driver.C or risen["sent_batches"] > 0
    assert {packet[BTH].opcode for packet in packets} == OPCODES
    for packet in packets:
        sent = bytes(packet[BTH])
        assert sent[-4:] == packet[BTH].compute_icrc(b""), repr(packet)
        assert len(sent) % 4 == 0
        assert not any(sent[-4 - packet[BTH].padcount : -4])


def test_migreq_and_no_udp_checksum_are_accepted(veth: Link) -> None:
    text, psn = "12345678", 7
    with start_scenario(veth, "foreign_write", text=text, psn=psn) as waiting:
        qpn, address, rkey = map(int, waiting.wait_for_output(r"(\d+) (\d+) (\d+)\n").groups())
        request = struct.pack(">QII", address, rkey, len(text)) + text.encode()
        inject(veth, BTH(opcode=WRITE_ONLY, migreq=1, dqpn=qpn, psn=psn) / request)
        waiting.wait()
