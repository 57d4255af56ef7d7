# SPDX-License-Identifier: GPL-2.0
"""What a process can ask for, who pays for it, and what it can hold up."""

import contextlib
from collections.abc import Iterator

import pytest

from rig import Guest, Link, topology

from .support.driver import counting, parameter, setting
from .support.programs import resources_return, scenario, start_scenario
from .support.scale import scaled
from .support.storage import MIB

pytestmark = pytest.mark.soak

CGROUPS = "/sys/fs/cgroup"
FOLDER = "/run/frozen"


def run_in_cgroup(link: Link, name: str, limit: int | str, **options: object) -> None:
    """Runs a scenario with a limit on its memory, all of which must come back."""
    guest, cgroup = link.server.guest, f"{CGROUPS}/{name}"
    guest.script(f"""
        mountpoint -q {CGROUPS} || mount -t cgroup2 none {CGROUPS}
        echo +memory >{CGROUPS}/cgroup.subtree_control
        mkdir {cgroup}
        echo {limit} >{cgroup}/memory.max
    """)
    with resources_return(guest):
        print(start_scenario(link, name, cgroup=cgroup, **options).wait(300).stdout)
    guest.wait_until(f"awk '$1 == \"kernel\" {{ exit $2 > {MIB} }}' {cgroup}/memory.stat")
    guest.run(["rmdir", cgroup])


def test_past_the_limits(single: Link) -> None:
    scenario(single, "past_the_limits")


def test_memory_is_charged(single: Link) -> None:
    run_in_cgroup(single, "charges", 128 * MIB)


def test_many_objects(veth: Link) -> None:
    qps = scaled(10_000, debug=200, soak=2000, fast_soak=10_000)
    run_in_cgroup(veth, "many_objects", "max", qps=qps, regions=10 * qps)


@contextlib.contextmanager
def file_system(guest: Guest) -> Iterator[None]:
    """A file system for a scenario to freeze."""
    guest.script(f"""
        modprobe loop
        mke2fs -q -t ext4 {FOLDER}.img 8M
        mount --mkdir -o loop {FOLDER}.img {FOLDER}
    """)
    # The worker that waits for a page is meant to hang.
    with setting(guest, "/proc/sys/kernel/hung_task_timeout_secs", 0):
        try:
            yield
        finally:
            guest.run(["fsfreeze", "--unfreeze", FOLDER], check=False)
            guest.wait_until(f"umount {FOLDER} && rm {FOLDER}.img")


def run_with_a_fault(link: Link, name: str) -> None:
    """Lets the scenario go on once a page fault of its own is stuck."""
    process = start_scenario(link, name, folder=FOLDER)
    process.wait_for_output("posted")
    link.server.guest.wait_until("grep -qs ext4_page_mkwrite /proc/[0-9]*/stack", by=process)
    process.close_input()
    process.wait()


@pytest.mark.parametrize("network", [topology.veth, topology.single])
def test_endless_page_fault_holds_up_nothing(bare_guest: Guest, network) -> None:
    """The QP, the region, the process, the link and the netdev all go before the fault ends."""
    with file_system(bare_guest), network(bare_guest) as link:
        run_with_a_fault(link, "endless_fault")


def test_reset_forgets_a_packet_that_waits_for_a_page(link: Link, guest: Guest) -> None:
    with file_system(guest):
        run_with_a_fault(link, "reset_during_fault")


def test_waiting_packets_are_bounded_in_sum(packet_link: Link, guest: Guest) -> None:
    qps, limit, mtu = 6, 2, 4096
    with (
        parameter(guest, "backlog_mib", limit),
        file_system(guest),
        counting(packet_link.server) as risen,
    ):
        scenario(packet_link, "backlog", qps=qps, mtu=mtu, folder=FOLDER)
    kept = qps * 3 * MIB - risen["drop_overrun"] * mtu
    # Each QP also has its reserve, the batch that exceeds it, and the one that it waits with.
    assert kept < limit * MIB + qps * (16 + 2 * 64) * 1024
