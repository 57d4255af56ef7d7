# SPDX-License-Identifier: GPL-2.0
"""The guests of a run, and the links between their devices."""

import contextlib
import functools
import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from rig import Driver, Guest, Link, emulated, qemu, topology


class Stage:
    """The guest that runs the driver under test, and a second one for rows that ask for it."""

    def __init__(self, undo: contextlib.ExitStack, cpus: int) -> None:
        self._undo = undo
        self._cpus = cpus
        near_end, self._far_end = map(undo.enter_context, socket.socketpair())
        self.guest = undo.enter_context(Guest(None, cpus=cpus, cable=near_end))

    @functools.cached_property
    def _peer(self) -> Guest:
        return self._undo.enter_context(Guest(None, cpus=self._cpus, cable=self._far_end))

    @contextlib.contextmanager
    def veth(self) -> Iterator[Link]:
        """Two devices in the one guest."""
        with topology.veth(self.guest) as link:
            # Connecting a QP to a neighbour that is not yet known takes a second.
            link.client.run(f"ping -c 1 {link.server.ipv4} && ping -c 1 {link.server.ipv6}")
            yield link

    def single(self) -> AbstractContextManager[Link]:
        """One device, which talks to itself."""
        return topology.single(self.guest)

    def cable(self, server: Driver) -> AbstractContextManager[Link]:
        """A link to a server in the second guest."""
        if self._peer.driver is not server:
            self._peer.load(server)
        return topology.cable(self._peer, self.guest)

    def describe(self) -> str:
        """What the figures were measured on."""
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        guest_is = f"Linux {self.guest.run('uname -r').stdout.strip()} with {self._cpus} CPUs"
        host_is = f"{len(model)} CPUs of {model[0]}"
        if qemu.COUNTS_INSTRUCTIONS:
            return f"{guest_is}, EMULATED by QEMU, on a clock that counts instructions."
        if not emulated():
            return f"{guest_is}, under KVM on {host_is}."
        return (
            f"{guest_is}, EMULATED by QEMU on {host_is}.\n"
            "These figures compare the drivers; they do not say what real hardware does."
        )
