# SPDX-License-Identifier: GPL-2.0
"""The module's identity, and its life from loading to unloading."""

import re
from collections.abc import Iterator

import pytest

from rig import Guest, topology
from rig.shell import Shell

from .support.network import ROCE_PORT, netem, netem_statistics, own_veth, wait_until_gone
from .support.programs import rping, scenario, start_scenario
from .support.shared import spoiled

ADD = "rdma link add {} type rxe netdev {}"

C_COUNTERS = """
    sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err
    rcvd_seq_err ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err
    send_err link_downed rdma_sends rdma_recvs sent_bytes rcvd_bytes
""".split()  # noqa: SIM905


@pytest.fixture
def guest(request: pytest.FixtureRequest, bare_guest: Guest) -> Iterator[Guest]:
    """A guest with no link and two netdevs, one and two. A test may unload its driver."""
    bare_guest.script("for name in one two; do ip link add $name up type dummy; done")
    yield bare_guest
    bare_guest.script("""
        ip link del one
        ip link del two
        modprobe rdma_rxe
    """)
    bare_guest.wait_until('[ -z "$(rdma link)" ]')
    if open_sockets(bare_guest):
        request.node.stash[spoiled] = True


def open_sockets(place: Shell) -> int:
    """How many sockets the namespace has on the RoCE port: two, if it is open."""
    return place.run(["cat", "/proc/net/udp", "/proc/net/udp6"]).stdout.count(f":{ROCE_PORT:04X} ")


def modinfo(guest: Guest, field: str) -> str:
    return guest.run(["modinfo", "-F", field, "rdma_rxe"]).stdout.strip()


def test_modinfo(guest: Guest) -> None:
    assert "rdma-link-rxe" in modinfo(guest, "alias")
    assert "GPL" in modinfo(guest, "license")
    assert "Rust" in modinfo(guest, "description")
    assert re.fullmatch(r"\d+\.\d+\.\d+", modinfo(guest, "version"))


def test_device_is_a_drop_in(guest: Guest) -> None:
    guest.run(ADD.format("rxe0", "one"))
    assert guest.read("/sys/class/infiniband/rxe0/node_desc") == "rxe"
    assert guest.read("/sys/class/infiniband/rxe0/parent") == "one"
    report = guest.run("ibv_devinfo -d rxe0").stdout
    assert re.search(r"vendor_id:\s+0xffffff\n", report)
    assert re.search(r"link_layer:\s+Ethernet\n", report)
    counters = guest.run("rdma statistic show link rxe0/1").stdout.split()[2::2]
    assert counters[: len(C_COUNTERS)] == C_COUNTERS


def test_devinfo_shows_the_version(guest: Guest) -> None:
    guest.run(ADD.format("rxe0", "one"))
    shown = re.findall(r"fw_ver:\s+(\S+)", guest.run("ibv_devinfo -d rxe0").stdout)
    assert shown == [modinfo(guest, "version")]


def test_port_is_open_from_the_first_link_to_the_last(guest: Guest) -> None:
    for command, sockets in (
        ("true", 0),
        (ADD.format("rxe0", "one"), 2),
        (ADD.format("rxe1", "two"), 2),
        ("rdma link del rxe0", 2),
        ("rdma link del rxe1", 0),
    ):
        guest.run(command)
        assert open_sockets(guest) == sockets, command


def test_port_is_open_only_in_the_namespace_of_a_link(guest: Guest) -> None:
    with topology.veth(guest) as link:
        link.client.delete_device()
        assert [open_sockets(place) for place in (guest, link.server, link.client)] == [0, 2, 0]


@pytest.mark.parametrize(
    ("name", "netdev", "error"),
    [
        ("rxe1", "one", "File exists"),
        ("rxe0", "two", "Too many open files in system"),
        ("rxe1", "two.7", "Operation not permitted"),
        ("rxe1", "absent", "No such device"),
    ],
    ids=["netdev taken", "name taken", "vlan", "no netdev"],
)
def test_link_add_is_refused(guest: Guest, name: str, netdev: str, error: str) -> None:
    guest.run("ip link add two.7 link two type vlan id 7")
    guest.run(ADD.format("rxe0", "one"))
    assert error in guest.run(ADD.format(name, netdev), check=False).stderr
    guest.run("rdma link del rxe0")
    assert open_sockets(guest) == 0


def test_link_add_is_refused_while_the_port_is_taken(guest: Guest) -> None:
    hold = f"""from socket import *
held = socket(AF_INET, SOCK_DGRAM)
held.bind(("", {ROCE_PORT}))
input("bound")"""
    with guest.start(["python3", "-c", hold]) as holder:
        holder.wait_for_output("bound")
        assert guest.run(ADD.format("rxe0", "one"), check=False).status
        assert open_sockets(guest) == 1
    guest.run(ADD.format("rxe0", "one"))


def test_link_add_loads_the_module(guest: Guest) -> None:
    guest.run("rmmod rdma_rxe")
    with topology.single(guest) as link:
        guest.verify_driver()
        rping(link)


def test_rmmod_removes_the_links(guest: Guest) -> None:
    with topology.veth(guest) as link:
        scenario(link, "writes")
        guest.run("rmmod rdma_rxe")
        assert not guest.run("rdma link").stdout
        assert open_sockets(link.server) == 0


@pytest.mark.parametrize(
    "removal", ["rdma link del rxe1; rdma link del rxe2", "true"], ids=["link del", "rmmod alone"]
)
def test_rmmod_with_open_qps_and_frames_in_a_qdisc(guest: Guest, removal: str) -> None:
    with topology.veth(guest) as link:
        # This resolves the neighbours, which the delay would prevent.
        scenario(link, "writes")
        with netem(link.client, "delay 100s"), start_scenario(link, "writes", count=10):
            link.client.wait_until("tc -s -j qdisc | grep -E '\"backlog\":[0-9]{5}'")
            guest.script(f"{removal}; rmmod rdma_rxe", timeout=15)
            assert netem_statistics(link.client)["qlen"] > 0


def test_namespace_deletion_removes_its_link(guest: Guest) -> None:
    with own_veth(guest) as link:
        rping(link)
    assert not guest.run("rdma link").stdout
    guest.run("rmmod rdma_rxe")


def test_moving_the_netdev_removes_the_link(guest: Guest) -> None:
    with topology.veth(guest) as link:
        scenario(link, "writes")
        link.client.run(f"ip link set {link.client.netdev} netns server")
        wait_until_gone(link.client)
        assert open_sockets(link.client) == 0


def test_device_moves_to_a_namespace_and_back(guest: Guest) -> None:
    # The mode can change only while there is no other namespace.
    guest.wait_until("rdma system set netns exclusive")
    try:
        with topology.single(guest) as link:
            guest.script(f"""
                trap 'ip netns del away; ip netns del home' EXIT
                ip netns add away
                ip netns attach home 1
                rdma dev set {link.server.device} netns away
                ip netns exec away rdma dev set {link.server.device} netns home
            """)
            link.server.gid_index()
            rping(link)
    finally:
        guest.wait_until("rdma system set netns shared")
