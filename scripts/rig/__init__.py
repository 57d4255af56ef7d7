# SPDX-License-Identifier: GPL-2.0
"""Boots QEMU guests with an RDMA driver loaded, and runs commands in them.

The package runs inside the Debian root (``scripts/in-root``)::

    from rig import Driver, Guest, topology

    with Guest(Driver.OURS) as guest, topology.veth(guest) as link:
        server = link.server.start(f"ib_write_bw -d {link.server.device}")
        link.server.wait_for_tcp(18515)
        report = link.client.run(f"ib_write_bw -d {link.client.device} {link.server.ipv4}")
        server.wait()
        print(report.stdout, link.server.counters())

Every wait raises `KernelError` if the guest has died or its kernel has reported
a warning, an oops or a stall. Nothing is built unless `rig.build` is asked to.
"""

from . import build, kernels, paths, sdp, topology
from .drivers import Cm, Driver
from .errors import CommandError, CommandTimeout, KernelError, RigError
from .guest import Guest, two_guests
from .process import Command, Process, Result
from .qemu import emulated
from .topology import Host, Link

__all__ = [
    "Cm",
    "Command",
    "CommandError",
    "CommandTimeout",
    "Driver",
    "Guest",
    "Host",
    "KernelError",
    "Link",
    "Process",
    "Result",
    "RigError",
    "build",
    "emulated",
    "kernels",
    "paths",
    "sdp",
    "topology",
    "two_guests",
]
