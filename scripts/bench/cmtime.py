# SPDX-License-Identifier: GPL-2.0
"""The time to set up connections, by rdma-core's ``cmtime``."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from rig import Cm, Link, RigError

from .workload import Measurement, Metric

_PORT = 7471


@dataclass(frozen=True)
class Cmtime:
    """Its "full connect", from creating the IDs until the last connection is established."""

    WITH_QPS: ClassVar = Metric("us a connection", lower_is_better=True)
    WITHOUT_QPS: ClassVar = Metric("us a connection, no QPs", lower_is_better=True)

    connections: int

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """What it measures."""
        return self.WITH_QPS, self.WITHOUT_QPS

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Makes the connections twice, which takes as long as it takes."""
        command, address = f"cmtime -c {self.connections} -p {_PORT}", link.server.ipv4
        _, report = link.run_both(
            f"{command} -b {address}", f"{command} -s {address}", port=_PORT, timeout=60 + seconds
        )
        times = re.findall(r"^full connect +(\d+)", report.stdout, re.MULTILINE)
        if len(times) != len(self.metrics):
            raise RigError(f"figures are missing from cmtime:\n{report.output}")
        return Measurement([float(time) for time in times], payload=0)


@contextlib.contextmanager
def c_cm(link: Link) -> Iterator[Link]:
    """Puts the C connection manager over the same driver."""
    guest = link.client.guest
    usual = Cm.usual(guest.driver)
    guest.load_cm(Cm.C)
    yield link
    guest.load_cm(usual)
