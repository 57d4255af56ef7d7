# SPDX-License-Identifier: GPL-2.0
"""Many connections, one after another and at once."""

import re
import time

import pytest

from rig import Guest, Link

from .support import cm
from .support.driver import setting
from .support.programs import resources_return, scenario, start_scenario, traffic
from .support.scale import scaled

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
    with start_scenario(veth, "churn", cycles=CYCLES) as process:
        # The whole takes minutes on a slow host, so the time-out is on progress.
        for left in reversed(range(0, CYCLES, 1000)):
            process.wait_for_output(f"^{left} left$")
        process.wait()
    assert guest.run("rdma resource").stdout == resources
    # A cycle that leaks one small object at each end exceeds this.
    assert kernel_memory(guest) - memory < CYCLES * 100


@pytest.mark.soak
@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_managed_connections_leave_nothing_behind(link: Link, guest: Guest) -> None:
    with resources_return(guest):
        cm.start(link, "churn", scaled(1000, debug=30, soak=1000)).wait(300)


@pytest.mark.soak
def test_many_busy_qps_on_one_cpu(link: Link, guest: Guest) -> None:
    with (
        setting(guest, "/sys/devices/system/cpu/cpu1/online", 0),
        traffic(link, "survives", flows=32),
    ):
        # The soak outlasts the watchdogs of soft lock-ups and RCU stalls.
        end = time.monotonic() + scaled(2, debug=2, soak=130)
        while time.monotonic() < end:
            guest.run("sleep 0.1", timeout=15)


@pytest.mark.soak
def test_region_changes_under_traffic(link: Link) -> None:
    scenario(link, "busy_region")
