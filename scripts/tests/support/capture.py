# SPDX-License-Identifier: GPL-2.0
"""Packets as they are on the wire."""

import contextlib
import io
import threading
import time
from collections.abc import Iterator

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet
from scapy.utils import rdpcap

from rig import Host, Link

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


def inject(link: Link, payload: Packet | bytes, count: int = 1, **ip: str) -> None:
    """Puts a UDP payload for the server on the client's wire. `ip` has other addresses for it."""
    server, client = link.server, link.client
    mac = server.read(f"/sys/class/net/{server.netdev}/address")
    frame = (
        Ether(src="02:00:00:00:00:01", dst=mac)
        / IP(**{"src": client.ipv4, "dst": server.ipv4, "flags": "DF", **ip})
        / UDP(sport=0xC000, dport=ROCE_PORT, chksum=0)
        / payload
    )
    send = f"""from _socket import *
wire = socket(AF_PACKET, SOCK_RAW)
for _ in range({count}): wire.sendto({bytes(frame)!r}, ({client.netdev!r}, 0))"""
    client.run(["python3", "-IS", "-c", send])
