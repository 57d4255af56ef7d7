# SPDX-License-Identifier: GPL-2.0
"""What happens to the netdev under a link, and netdevs above it."""

import re

from scapy.layers.l2 import Dot1Q

from rig import Host, Link

from .support.capture import capture_sent
from .support.driver import counting
from .support.programs import rping, scenario


def test_link_down_and_up(scratch: Link) -> None:
    server = scratch.server
    rping(scratch)
    with counting(server) as risen:
        server.run(f"ip link set {server.netdev} down")
        server.wait_until(f"grep -q DOWN {server.sysfs}/state")
        server.run(f"ip link set {server.netdev} up")
        for host in (server, scratch.client):
            host.wait_until_active()
            host.gid_index()
    assert risen["link_downed"] > 0
    rping(scratch)


def test_vlan_above_the_netdev(scratch: Link) -> None:
    for number, host in enumerate((scratch.server, scratch.client), 1):
        host.script(f"""
            ip link add tagged link {host.netdev} up type vlan id 7
            ip address add 198.18.7.{number}/24 dev tagged
        """)
        host.gid_index(f"198.18.7.{number}")
    with capture_sent(scratch.client) as packets:
        rping(scratch, "198.18.7.1")
    assert all(Dot1Q in packet and packet[Dot1Q].vlan == 7 for packet in packets)
    scenario(scratch, "mixed_stream", a_address="198.18.7.2", b_address="198.18.7.1", count=50)


def test_link_on_a_bridge(scratch: Link) -> None:
    server = scratch.server
    server.delete_device()
    server.script(f"""
        ip address flush {server.netdev}
        ip link add bridge0 type bridge
        ip link set {server.netdev} master bridge0
    """)
    server.netdev = "bridge0"
    server.bring_up(9000)
    server.wait_until_active()
    scenario(scratch, "mixed_stream", count=50)
    rping(scratch)


def active_mtu(host: Host) -> int:
    report = host.guest.run(["ibv_devinfo", "-d", host.device]).stdout
    return int(re.findall(r"active_mtu:\s+(\d+)", report)[0])


def test_mtu_change(scratch: Link) -> None:
    for netdev_mtu, path_mtu in ((1500, 1024), (2127, 1024), (2128, 2048), (4176, 4096)):
        for host in (scratch.server, scratch.client):
            host.run(f"ip link set {host.netdev} mtu {netdev_mtu}")
        assert active_mtu(scratch.server) == path_mtu
        scenario(scratch, "mixed_stream", mtu=path_mtu, count=20)
