# SPDX-License-Identifier: GPL-2.0
"""Packets as they are on the wire."""

import contextlib
import io
import threading
import time
from collections.abc import Iterator

from scapy.contrib.roce import BTH
from scapy.packet import Packet
from scapy.utils import rdpcap

from rig import Host

from .driver import counting
from .network import ROCE_PORT


@contextlib.contextmanager
def capture_sent(host: Host) -> Iterator[list[Packet]]:
    """A list that, after the block, holds every packet that the host's device sent in it."""
    roce = f"udp dst port {ROCE_PORT}"
    tcpdump = (
        f"tcpdump -i {host.netdev} -Q out -Z root -s 4300 -B 16384 --immediate-mode -U -w -"
        f" '{roce} or (vlan and {roce})'"
    )
    # A netdev that cannot take a batch has the kernel split it, before the capture.
    offload = f"ethtool -K {host.netdev} tx-udp-segmentation"
    packets: list[Packet] = []
    pcap, listening = bytearray(), threading.Event()
    host.run(f"{offload} off")
    try:
        with host.start(tcpdump, sinks=(pcap.extend, lambda _: listening.set())):
            assert listening.wait(30)
            with counting(host) as risen:
                yield packets
            deadline = time.monotonic() + 10
            while len(packets) < risen["sent_pkts"] and time.monotonic() < deadline:
                time.sleep(0.2)
                packets[:] = [packet for packet in rdpcap(io.BytesIO(pcap)) if BTH in packet]
    finally:
        host.run(f"{offload} on")
    assert len(packets) >= risen["sent_pkts"] > 0
