# SPDX-License-Identifier: GPL-2.0
"""Allocations and user copies that fail. kmemleak finds what a failure leaves behind."""

import itertools
from collections.abc import Callable, Iterator

import pytest

from rig import Guest, Link, Result, nvme, topology

from .support import cm
from .support.faults import ANY_MODULE, injection, text_of, text_of_function
from .support.network import ROCE_PORT
from .support.programs import resources_return, rping, scenario, start_scenario
from .support.scale import SEED, both_paths, scaled
from .support.storage import write_and_verify

pytestmark = pytest.mark.debug_only

#: Few enough callers to leave out the thousands of files that the core makes for a device.
OWN_CALLS = 8


@pytest.mark.parametrize(
    "link", scaled(["veth"], debug=["veth"], soak=["veth", "single"]), indirect=True
)
def test_verbs(link: Link, guest: Guest) -> None:
    filters = link.client.run("ip maddress").stdout
    with resources_return(guest), injection(guest):
        print(start_scenario(link, "fail_each").wait(300).stdout)
    assert link.client.run("ip maddress").stdout == filters


@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_connection_calls(link: Link, guest: Guest) -> None:
    with resources_return(guest), injection(guest):
        print(cm.run(link, "fail_each"))


def each_failure(
    guest: Guest, command: str, failures: Callable[[], int], stride: int
) -> Iterator[Result]:
    """Runs the command with one failure after another, until it has passed them all."""
    for nth in itertools.count(1 + SEED % stride, stride):
        before = failures()
        result = guest.run(f"echo {nth} >/proc/self/fail-nth; exec {command}", check=False)
        was_hit = failures() > before
        assert was_hit or not result.status, result.output
        yield result
        if not was_hit:
            return


@pytest.mark.parametrize("module", ["rdma_rxe", "ib_cm"])
def test_module_load(bare_guest: Guest, module: str) -> None:
    guest, refusals = bare_guest, 0
    guest.unload()
    guest.unload_cm()
    file = guest.run(["modinfo", "-n", module]).stdout.strip()
    with injection(guest, called_from=ANY_MODULE) as failures:
        for result in each_failure(guest, f"insmod {file}", failures, scaled(1, debug=3, soak=1)):
            if result.status:
                refusals += 1
                assert "Cannot allocate memory" in result.stderr
            guest.run(f"[ ! -d /sys/module/{module} ]" if result.status else f"rmmod {module}")
    assert refusals >= 3
    guest.load(guest.driver)


@pytest.mark.parametrize("module", ["rdma_rxe", "ib_cm"])
def test_link_add(bare_guest: Guest, module: str) -> None:
    """The core adds a device even if a client such as ib_cm cannot take it."""
    guest, add = bare_guest, "rdma link add rxe0 type rxe netdev one"
    guest.run("ip link add one up type dummy")
    # It allocates 512 buffers, all to the same effect.
    mads = text_of_function(guest, "ib_mad_post_receive_mads")
    ours = text_of(guest, module)
    with injection(guest, called_from=ours, spared=mads, depth=OWN_CALLS) as failures:
        for result in each_failure(guest, add, failures, scaled(1, debug=4, soak=1)):
            if not result.status:
                guest.run("rdma link del rxe0")
            assert not guest.run("rdma link").stdout
            assert f":{ROCE_PORT:04X} " not in guest.run("cat /proc/net/udp*").stdout
        print(failures(), "failures")
        assert failures()
    guest.run("ip link del one")
    with topology.single(guest) as link:
        rping(link)


def short_of_memory(guest: Guest, module: str = "rdma_rxe"):
    return injection(guest, called_from=text_of(guest, module), sleeping=False, percent=10)


@both_paths
def test_traffic(link: Link, guest: Guest) -> None:
    with short_of_memory(guest) as failures:
        count = scaled(0, debug=300, soak=3000)
        scenario(link, "mixed_stream", count=count, timeout=18, seed=SEED)
        # From memory to memory only the set-up allocates.
        scenario(link, "churn", cycles=count // 20, timeout=18)
        assert failures()


def test_nvme(looped: Link, guest: Guest) -> None:
    with nvme.target(looped.server), nvme.disk(looped) as disk, short_of_memory(guest) as failures:
        write_and_verify(looped, disk)
        assert failures()


def test_connections(veth: Link, guest: Guest) -> None:
    """A connection that meets a failure may be refused, but later ones are made."""
    ours = text_of(guest, "ib_cm")
    # When rdma_cm lacks memory for a request, it nests two locks without telling lockdep.
    theirs = text_of(guest, "rdma_cm")
    with resources_return(guest):
        with injection(
            guest, called_from=ours, spared=theirs, depth=OWN_CALLS, percent=5
        ) as failures:
            for _ in range(scaled(0, debug=3, soak=30)):
                before = failures()
                with cm.start(veth, "churn", -1) as process:
                    while process.status is None and failures() == before:
                        guest.run("sleep 0.2")
            assert failures()
        cm.run(veth, "churn", 5)
