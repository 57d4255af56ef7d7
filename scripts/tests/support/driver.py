# SPDX-License-Identifier: GPL-2.0
"""The driver's switches and counters."""

import contextlib
from collections.abc import Iterator

from rig import Driver, Guest, Host


@contextlib.contextmanager
def setting(guest: Guest, path: str, value: int) -> Iterator[None]:
    """Holds a file of sysfs or procfs at `value`."""
    before = guest.script(f"cat {path}; echo {value} >{path}").stdout.strip()
    try:
        yield
    finally:
        guest.run(f"echo {before} >{path}")


def parameter(guest: Guest, name: str, value: int) -> contextlib.AbstractContextManager[None]:
    """Holds a module parameter at `value`."""
    return setting(guest, f"/sys/module/rdma_rxe/parameters/{name}", value)


def loopback_packets(guest: Guest) -> contextlib.AbstractContextManager[None]:
    """Makes a device talk to itself in packets, as the C driver always does."""
    if guest.driver is Driver.C:
        return contextlib.nullcontext()
    return parameter(guest, "loopback_packets", 1)


@contextlib.contextmanager
def counting(host: Host) -> Iterator[dict[str, int]]:
    """A dictionary that, after the block, says how much each counter rose in it."""
    before, risen = host.counters(), dict[str, int]()
    yield risen
    risen.update({name: value - before[name] for name, value in host.counters().items()})
