# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics, with the kernel's own host and target."""

import time
from collections.abc import Callable

import pytest

from rig import Driver, Guest, Host, Link, nvme, topology
from rig.process import stretched

from .support.network import lossy, netem, netem_statistics
from .support.scale import scaled
from .support.storage import FIO, write_and_verify


@pytest.mark.soak
def test_from_memory_to_memory(single: Link) -> None:
    with nvme.target(single.server), nvme.disk(single) as disk:
        assert write_and_verify(single, disk)["sent_batches"] == 0


@pytest.mark.soak
def test_in_packets(looped: Link) -> None:
    with nvme.target(looped.server), nvme.disk(looped) as disk:
        assert write_and_verify(looped, disk)["rcvd_batches"] > 0


@pytest.mark.soak
def test_with_loss(looped: Link) -> None:
    with nvme.target(looped.server), nvme.disk(looped) as disk, lossy(looped):
        write_and_verify(looped, disk)


def test_against_c(against_c: Link) -> None:
    with nvme.target(against_c.server), nvme.disk(against_c) as disk:
        write_and_verify(against_c, disk)


@pytest.mark.soak
def test_discovery_back_to_back(single: Link) -> None:
    """The connection manager refuses a QP number that it still remembers as stale."""
    times = scaled(100, debug=10, soak=30, fast_soak=100)
    discover = f"nvme discover {nvme.options(single.server)}"
    with nvme.target(single.server):
        script = f"modprobe nvme-rdma; for _ in $(seq {times}); do {discover}; done"
        assert single.client.script(script, timeout=120).stdout.count(nvme.NQN) == times


def unload(host: Host) -> None:
    host.guest.unload()


REMOVALS = pytest.mark.parametrize("remove", [Host.delete_device, unload], ids=["link", "module"])


def wait_for_writes(link: Link, disk: str) -> None:
    """Waits until the disk has finished more writes than fio keeps in flight."""
    writes = f"awk '{{ print $5 }}' /sys/block/{disk.removeprefix('/dev/')}/stat"
    link.client.wait_until(f"[ $({writes}) -gt $((100 + {link.client.run(writes).stdout})) ]")


def start_io(link: Link, disk: str) -> None:
    """Starts I/O that lasts until the disk goes, and waits until it flows."""
    job = "--rw randrw --bsrange 4k-256k --size 64m --time_based --runtime 1h"
    link.client.start(f"{FIO} --filename {disk} {job}")
    wait_for_writes(link, disk)


def check_removal(host: Host, remove: Callable[[Host], None]) -> None:
    start = time.monotonic()
    remove(host)
    assert time.monotonic() - start < stretched(15)
    assert not host.run("rdma link").stdout


@pytest.mark.soak
@REMOVALS
def test_removal_during_io(bare_guest: Guest, remove: Callable[[Host], None]) -> None:
    with topology.single(bare_guest) as link, nvme.target(link.server), nvme.disk(link) as disk:
        start_io(link, disk)
        check_removal(link.client, remove)
        assert not link.client.run("ls /sys/class/nvme").stdout
    bare_guest.load(bare_guest.driver)


@REMOVALS
def test_removal_with_frames_held(against_c: Link, remove: Callable[[Host], None]) -> None:
    """The frames outlive the device, and with `unload` the module's code."""
    link = against_c
    ours = link.server if link.server.guest.driver is Driver.OURS else link.client
    with nvme.target(link.server), nvme.disk(link) as disk:
        start_io(link, disk)
        with netem(ours, "delay 1000s"):
            ours.wait_until(f"tc -s qdisc show dev {ours.netdev} | grep 'backlog [1-9]'")
            # Later frames overtake them. Cut off altogether, the NVMe host would wait
            # for its own timeout of 30 s before it let go of the device.
            ours.run(f"tc qdisc change dev {ours.netdev} root netem delay 0")
            wait_for_writes(link, disk)
            check_removal(ours, remove)
            assert netem_statistics(ours)["qlen"] > 0
        ours.guest.load(ours.guest.driver)
        ours.add_device()
        ours.wait_until_active()
    # An NVMe host that loses its target says so at length.
    link.client.guest.kernel_log()
