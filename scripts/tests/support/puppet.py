# SPDX-License-Identifier: GPL-2.0
"""A pair of QPs that a test directs, and what ``rdma resource`` shows of them."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from rig import Host, Link, Process

from .programs import address, start_scenario

#: The first PSN in each direction.
PSN = 1000


def listing(host: Host, selection: str = "") -> list[dict[str, Any]]:
    """The host's QPs, with the driver's details."""
    command = f"rdma -j -dd resource show qp link {host.device}/1 {selection}"
    return [
        {name.removeprefix("drv_"): value for name, value in qp.items()}
        for qp in json.loads(host.guest.run(command).stdout)
    ]


class Puppet:
    """The scenario of this name. Its end ``a`` is on the client, and ``b`` on the server."""

    def __init__(self, link: Link, process: Process) -> None:
        self.link = link
        self._process = process
        self._lines = 0
        self.a, self.b = map(int, process.wait_for_output(r"QPs (\d+) (\d+)\n").groups())

    def do(self, *lines: str) -> str:
        """Has the lines carried out, and returns the outcome of the last."""
        self._process.write("".join(f"{line}\n" for line in lines).encode())
        self._lines += len(lines)
        return self._process.wait_for_output(rf"^{self._lines}: (.*)\n")[1]

    def details(self, end: str) -> dict[str, Any]:
        """The entry of one end."""
        host, qpn = (self.link.client, self.a) if end == "a" else (self.link.server, self.b)
        (qp,) = listing(host, f"lqpn {qpn}")
        return qp


@contextlib.contextmanager
def puppet(link: Link, *, ipv6: bool = False, **options: object) -> Iterator[Puppet]:
    """By default the QPs are reliable and have no timeout, so that silence repeats no packet."""
    peers = {"a_peer": address(link.server, ipv6), "b_peer": address(link.client, ipv6)}
    options = {"transport": "rc", "timeout": 0, "psn": PSN, **peers, **options}
    with start_scenario(link, "puppet", ipv6=ipv6, **options) as process:
        yield Puppet(link, process)
        process.close_input()
        process.wait()
