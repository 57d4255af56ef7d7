# SPDX-License-Identifier: GPL-2.0
"""Many connections, one after another and at once."""

import re

from rig import Guest, Link

from .support.driver import setting
from .support.programs import scenario, start_scenario

CYCLES = 20_000


def kernel_memory(guest: Guest) -> int:
    """The bytes of slab, vmalloc and per-CPU memory in use, once deferred frees are done."""
    report = guest.script("""
        sleep 0.5
        echo 2 >/proc/sys/vm/drop_caches
        sleep 0.5
        cat /proc/meminfo
    """).stdout
    return 1024 * sum(map(int, re.findall(r"(?:SUnreclaim|VmallocUsed|Percpu):\s+(\d+)", report)))


def test_connections_leave_nothing_behind(veth: Link, guest: Guest) -> None:
    scenario(veth, "churn", cycles=100)
    resources, memory = guest.run("rdma resource").stdout, kernel_memory(guest)
    scenario(veth, "churn", cycles=CYCLES)
    assert guest.run("rdma resource").stdout == resources
    # A cycle that leaks one small object at each end exceeds this.
    assert kernel_memory(guest) - memory < CYCLES * 100


def test_many_busy_qps_on_one_cpu(link: Link, guest: Guest) -> None:
    with (
        setting(guest, "/sys/devices/system/cpu/cpu1/online", 0),
        start_scenario(link, "writes", qps=64, count=16, mtu=4096) as load,
    ):
        while load.status is None:
            guest.run("sleep 0.1", timeout=15)
        load.wait()


def test_region_changes_under_traffic(link: Link) -> None:
    scenario(link, "busy_region")
