# SPDX-License-Identifier: GPL-2.0
"""The counters that show which way a row's data went. One that is missing is an error."""

from rig import Driver, Guest, Link, RigError


def read_counter(guest: Guest, name: str) -> int:
    """The sum of one of the hw_counters over a guest's devices."""
    found = guest.run(f"cat /sys/class/infiniband/*/ports/1/hw_counters/{name}")
    return sum(map(int, found.stdout.split()))


class Witness:
    """Follows the counters of a link's client from one row to the next."""

    def __init__(self, link: Link) -> None:
        self._host = link.client
        self._is_wire = link.client is not link.server
        self._bytes = self._batches = 0
        self.advance(0)

    def advance(self, payload: int) -> int:
        """Returns how many batches our driver has received whole since the last call.

        On a wire, raises `RigError` unless `payload` bytes have crossed the netdev since then.
        """
        host, bytes_before, batches_before = self._host, self._bytes, self._batches
        if host.guest.driver is Driver.OURS:
            self._batches = read_counter(host.guest, "rcvd_batches")
        if self._is_wire:
            files = (f"/sys/class/net/{host.netdev}/statistics/{way}_bytes" for way in ("rx", "tx"))
            self._bytes = sum(map(int, host.run(["cat", *files]).stdout.split()))
            if (crossed := self._bytes - bytes_before) < payload:
                raise RigError(f"{payload} bytes were reported, but {host.netdev} saw {crossed}")
        return self._batches - batches_before
