# SPDX-License-Identifier: GPL-2.0
"""A kernel that was booted with IPv6 turned off has none of its tables."""

import errno

from rig import Driver, Guest, Host, Link, sdp

from .support.programs import rping
from .support.shared import check_log

# Python knows no address of SDP's family.
CALL_WITH_IPV6 = """
import ctypes, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
family = socket.AF_INET6
address = struct.pack("=H6x16s4x", family, socket.inet_pton(family, "2001:db8::1"))
for call in (libc.bind, libc.connect):
    with socket.socket(27) as sdp:
        print(call(sdp.fileno(), address, len(address)), ctypes.get_errno())
"""


def test_ipv4_works_and_ipv6_is_refused(driver: Driver) -> None:
    with Guest(driver, kernel_options="ipv6.disable=1") as guest:
        host = Host(guest, netdev="net0", device_number=0, network=("192.0.2.", ""), address=1)
        guest.script(f"""
            ip link add net0 type veth peer net0-peer
            ip link set net0-peer up
            ip link set net0 up
            ip address add {host.ipv4}/24 dev net0
        """)
        host.add_device()
        host.gid_index()
        rping(Link(host, host))
        with sdp.loaded(guest):
            bind, connect = guest.run(["python3", "-c", CALL_WITH_IPV6]).stdout.splitlines()
        assert bind == f"-1 {errno.EADDRNOTAVAIL}"
        assert connect.startswith("-1 ")
        check_log(guest)
