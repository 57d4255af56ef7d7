# SPDX-License-Identifier: GPL-2.0
"""The connection manager."""

import re
import struct
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from scapy.utils import wrpcap

from rig import Cm, Driver, Guest, Link, topology

from .support import cm
from .support.capture import capture_sent
from .support.cm import mad, req
from .support.network import wait_until_gone
from .support.programs import cm_example, rping
from .support.shared import check_log

#: A REQ is sent again after 4.8 s. Behind a second window of REQs, a REP would wait twice that.
STORM_MS = 7000


def test_guests_run_ours(guest: Guest) -> None:
    assert guest.cm is Cm.OURS
    assert guest.read("/sys/module/ib_cm/version") == guest.read("/sys/module/rdma_rxe/version")


@pytest.mark.soak
@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_lifecycle(link: Link) -> None:
    cm.run(link, "lifecycle")


def test_same_interface(veth: Link) -> None:
    def exports(module: Path) -> set[str]:
        symbols = subprocess.check_output(["nm", module], text=True)
        return set(re.findall(r"__ksymtab_(\w+)", symbols))

    assert len(exports(Cm.C.file)) == 16
    assert exports(Cm.OURS.file) == exports(Cm.C.file)

    ours = set(cm.counters(veth.server))
    with cm.under(veth.server.guest, Cm.C):
        theirs = set(cm.counters(veth.server))
        # The scenario describes the kernel's own behaviour too.
        cm.run(veth, "lifecycle")
    assert len(theirs) == 44
    assert {name for name in ours if not name.startswith("rx_dropped/")} == theirs


@pytest.mark.parametrize(("link", "total"), [("veth", 512), ("single", 256)], indirect=["link"])
def test_storm(link: Link, total: int) -> None:
    with cm.counting(link.server, link.client) as risen:
        assert int(cm.run(link, "storm", STORM_MS)) == total
    assert risen["tx_msgs/req"] == risen["tx_msgs/rep"] == risen["rx_msgs/rtu"] == total
    assert risen["tx_retries/req"] == 0


@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_storm_stalls_with_one_agent(link: Link) -> None:
    with cm.under(link.server.guest, Cm.ONE_AGENT):
        cm.run(link, "once")
        with cm.counting(link.server, link.client) as risen:
            assert int(cm.run(link, "storm", STORM_MS)) == 0
    assert risen["tx_retries/req"] >= 128


def test_withheld_rtus_hold_up_nobody(veth: Link) -> None:
    with cm.counting(veth.server, veth.client) as risen:
        cm.run(veth, "withheld")
    assert (risen["rx_msgs/req"], risen["rx_msgs/rtu"]) == (128 + 16, 16)
    assert risen["tx_retries/req"] == risen["tx_retries/rep"] == 0


def test_lost_rep(veth: Link) -> None:
    with cm.counting(veth.server) as risen:
        cm.connect_losing(veth, veth.client, cm.REP)
    assert (risen["tx_msgs/rep"], risen["tx_retries/rep"]) == (2, 1)


def test_lost_rtu(veth: Link) -> None:
    with cm.counting(veth.client) as risen:
        cm.connect_losing(veth, veth.server, cm.RTU)
    assert (risen["tx_msgs/rtu"], risen["rx_duplicates/rep"]) == (2, 1)


def test_tshark_decodes_every_message(veth: Link, tmp_path: Path) -> None:
    with capture_sent(veth.server) as answers, capture_sent(veth.client) as requests:
        cm.run(veth, "lifecycle")
        cm.run(veth, "slow")
        cm_example(veth, "udaddy")
    file = tmp_path / "cm.pcap"
    wrpcap(str(file), sorted(requests + answers, key=lambda packet: packet.time))

    def shown(display_filter: str, field: str) -> list[str]:
        command = ["tshark", "-r", file, "-Y", display_filter, "-T", "fields", "-e", field]
        return subprocess.check_output(command, text=True).splitlines()

    kinds = {int(kind, 0) for kind in shown("infiniband.mad", "infiniband.mad.attributeid")}
    assert kinds == set(range(cm.REQ, cm.SIDR_REP + 1))
    assert not shown("infiniband.mad && (_ws.malformed || _ws.expert)", "_ws.expert.message")
    negotiated = (
        "infiniband.cm.req.localqpn == 0x654321 && infiniband.cm.req.responderres == 3"
        " && infiniband.cm.req.initdepth == 4 && infiniband.cm.req.retrcount == 5"
        " && infiniband.cm.req.rnrretrcount == 6"
    )
    assert set(shown(negotiated, "infiniband.cm.req.prim_remotegid_ipv4")) == {veth.server.ipv4}


def test_against_the_c_one(against_c: Link) -> None:
    hosts = (against_c.server, against_c.client)
    assert {host.guest.cm for host in hosts} == {Cm.OURS, Cm.C}
    with cm.counting(*hosts) as risen:
        rping(against_c)
        cm_example(against_c, "ucmatose")
        cm_example(against_c, "udaddy")
        refused = against_c.client.run(f"rping -c -a {against_c.server.ipv4} -p 9", check=False)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in refused.output
    assert (risen["rx_msgs/req"], risen["rx_msgs/rtu"], risen["rx_msgs/sidr_rep"]) == (3, 2, 1)
    assert risen["tx_retries/req"] == risen["tx_retries/rep"] == 0


@pytest.mark.soak
def test_over_the_c_driver(bare_guest: Guest) -> None:
    usual = bare_guest.driver
    # So that lockdep forgets what the locks have met under our driver.
    bare_guest.unload_cm()
    bare_guest.load(Driver.C)
    with cm.under(bare_guest, Cm.OURS), topology.veth(bare_guest) as link:
        cm.run(link, "lifecycle")
        rping(link)
        cm_example(link, "udaddy")
    bare_guest.load(usual)


@pytest.mark.soak
def test_bad_messages(veth: Link) -> None:
    unknown_ids = struct.pack(">II", 1, 2)
    unexpected = (cm.MRA, cm.REJ, cm.REP, cm.RTU, cm.DREP, cm.SIDR_REP, cm.LAP, cm.APR)
    messages = [mad(kind, unknown_ids) for kind in (*unexpected, cm.DREQ, 0x99)]
    messages += [req(veth)[:200], req(veth, transport=2), req(veth, mtu=0), req(veth, source="1::")]
    with cm.counting(veth.server) as risen:
        forger = cm.start(veth, "forge", 1, *(message.hex() for message in messages))
        forger.wait_for_output("sent")

    dropped = {name[11:]: count for name, count in risen.items() if name.startswith("rx_dropped/")}
    kinds = ("mra", "rej", "rep", "rtu", "drep", "sidr_rep", "lap", "apr")
    assert dropped == {**dict.fromkeys(kinds, 1), "other": 2}
    assert (risen["tx_msgs/rej"], risen["tx_msgs/drep"]) == (3, 1)


def unreclaimable_kib(guest: Guest) -> int:
    return int(guest.run("grep SUnreclaim /proc/meminfo").stdout.split()[1])


def test_flood(veth: Link) -> None:
    guest, copies = veth.server.guest, 20_000
    before = unreclaimable_kib(guest)
    with cm.counting(veth.server) as risen:
        forger = cm.start(veth, "forge", copies, req(veth).hex())
        forger.wait_for_output("sent")
    assert risen["rx_msgs/req"] > copies / 2
    assert risen["tx_msgs/rej"] == 0
    # The listener's backlog of 1024 takes several KiB each. Keeping every request would take more.
    assert 1024 < unreclaimable_kib(guest) - before < 16 * 1024
    rping(veth)


def test_device_removal(scratch: Link) -> None:
    cm.start(scratch, "park").wait_for_output("parked")
    for host in (scratch.client, scratch.server):
        host.delete_device()
        wait_until_gone(host)


def allocations(guest: Guest, wanted: Callable[[str], bool]) -> list[str]:
    """The stacks of live allocations, except those of the allocator's own caches."""
    traces = guest.run("cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces").stdout.split("\n\n")
    return [trace for trace in traces if wanted(trace) and "__pcs_replace" not in trace]


def check_freed(guest: Guest, wanted: Callable[[str], bool]) -> None:
    """Some memory is freed only a while after a grace period."""
    deadline = time.monotonic() + 20
    while left := allocations(guest, wanted):
        assert time.monotonic() < deadline, "\n\n".join(left)
        time.sleep(1)


def test_unloading_leaves_nothing(driver: Driver) -> None:
    with Guest(driver, kernel_options="slab_debug=U,kmalloc-*") as guest:
        symbols = guest.run(r"grep -i ' t .*\[ib_cm\]' /proc/kallsyms").stdout.splitlines()
        starts = [int(line.split()[0], 16) for line in symbols]
        text = range(min(starts), max(starts) | 0xFFF)

        def is_ours(trace: str) -> bool:
            # Our text may lie where another module's init function was.
            trace = re.sub(r".*\n\s*do_one_initcall", "", trace)
            # Once the module has gone, its frames have no names.
            addresses = re.findall(r"0xffff[0-9a-f]{12}", trace)
            return "[ib_cm]" in trace or any(int(address, 16) in text for address in addresses)

        with topology.veth(guest) as link:
            cm.run(link, "lifecycle")
            cm.start(link, "park").wait_for_output("parked")
            assert allocations(guest, is_ours)
            guest.kill_all()
            guest.unload_cm()
            check_freed(guest, is_ours)

            # Only one agent of a port can receive for the class.
            guest.load_cm(Cm.C)
            cm.run(link, "once")
        # The datagrams that we held were allocated by the MAD layer.
        check_freed(guest, lambda trace: "ib_mad_" in trace)
        check_log(guest)
