# SPDX-License-Identifier: GPL-2.0
"""Each symptom of troubleshooting.md moves its counters, and no others."""

import contextlib
import json
import re
import struct
import time
from collections import Counter
from collections.abc import Iterator
from unittest.mock import ANY

import pytest
from scapy.contrib.roce import BTH

from rig import Guest, Host, Link, paths
from rig.process import stretched

from .support.bottleneck import bridged
from .support.capture import inject
from .support.driver import parameter
from .support.faults import injection, text_of
from .support.network import ROCE_PORT, firewall
from .support.puppet import PSN, Puppet, puppet
from .support.tracing import tracing

#: What ``rdma statistic`` prints beside the counters.
LABELS = {"ifindex", "ifname", "port"}
#: What healthy traffic moves too.
TRAFFIC = re.compile(r"(sent|rcvd)_(pkts|bytes|batches)|ack_deferred|rdma_(sends|recvs)")
#: The causes that ``rxe_drop`` names with each packet.
TRACED = re.compile(
    r"drop_(?!wrong_address).*|icrc_errors|send_(no_route|firewall|over_mtu)|loopback_lost"
)

# Opcodes.
WRITE_ONLY, ACKNOWLEDGE, UC_SEND_MIDDLE, UC_WRITE_ONLY, UD_SEND = 0x0A, 0x11, 0x21, 0x2A, 0x64
EMPTY_RANGE = bytes(16)
MULTICAST_QPN = 0xFFFFFF
DATAGRAM = struct.pack(">II", 0x1BADCAFE, 77)

type Rises = dict[str, object]


def statistics(guest: Guest) -> dict[str, Counter[str]]:
    """The counters of each device."""
    links = json.loads(guest.run(["rdma", "-j", "statistic", "show"]).stdout)
    return {
        link["ifname"]: Counter({name: link[name] for name in link.keys() - LABELS})
        for link in links
    }


@contextlib.contextmanager
def moving(
    link: Link, *, client: Rises | None = None, server: Rises | None = None
) -> Iterator[None]:
    """Fails unless the block makes just these counters rise, and each drop is traced."""
    client, server = client or {}, server or {}
    guest, expected = link.server.guest, {link.client.device: client}
    expected[link.server.device] = client | server if link.client is link.server else server
    before = statistics(guest)

    def trouble() -> dict[str, dict[str, int]]:
        now = statistics(guest)
        rises = {device: (now[device] - before[device]).items() for device in expected}
        return {
            device: {name: n for name, n in rise if not TRAFFIC.fullmatch(name)}
            for device, rise in rises.items()
        }

    with tracing(guest, "rxe_drop") as events:
        yield
        deadline = time.monotonic() + stretched(10)
        while (risen := trouble()) != expected:
            assert time.monotonic() < deadline, f"these rose: {risen}"

    traced = Counter[str]()
    for event in events:
        traced[event["cause"]] += int(event["packets"])
    del traced["send_congested"]
    counted = sum(map(Counter, risen.values()), Counter[str]())
    assert dict(traced) == {name: n for name, n in counted.items() if TRACED.fullmatch(name)}


def test_the_manual_lists_every_counter(veth: Link, guest: Guest) -> None:
    page = (paths.PROJECT / "Documentation/counters.md").read_text()
    counters = statistics(guest)[veth.server.device]
    assert sorted(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == sorted(counters)
    assert set(counters) == set(veth.server.counters())


def test_healthy_traffic_moves_none(link: Link) -> None:
    with puppet(link) as qps, moving(link):
        qps.do("b receive 9000", "a send 9000", "a write 9000", "a read 9000")
        assert qps.do("a poll", "a poll", "a poll") == "success"


@pytest.mark.parametrize(
    ("transport", "fields", "rest", "server"),
    [
        ("rc", {"icrc": 1}, EMPTY_RANGE, {"icrc_errors": 1}),
        ("rc", {}, b"", {"drop_malformed": 1}),
        ("rc", {"opcode": 0x1F}, b"", {"drop_unknown_opcode": 1}),
        ("rc", {"pkey": 0x8001}, EMPTY_RANGE, {"drop_bad_pkey": 1}),
        ("rc", {"dqpn": 0xFFFFFE}, EMPTY_RANGE, {"drop_no_qp": 1}),
        ("rc", {"opcode": UC_WRITE_ONLY}, EMPTY_RANGE, {"drop_wrong_service": 1}),
        ("rc", {"opcode": ACKNOWLEDGE}, bytes(4), {"drop_stale": 1}),
        ("uc", {"opcode": UC_SEND_MIDDLE}, bytes(1024), {"drop_broken_message": 1}),
        ("uc", {"opcode": UC_WRITE_ONLY, "psn": PSN + 5}, EMPTY_RANGE, {"rcvd_uc_gaps": 1}),
        ("ud", {"opcode": UD_SEND}, bytes(8), {"drop_bad_qkey": 1}),
        ("ud", {"opcode": UD_SEND, "dqpn": MULTICAST_QPN}, DATAGRAM, {"drop_no_group": 1}),
    ],
    ids=lambda value: next(iter(value), "") if isinstance(value, dict) else "",
)
def test_bad_packet(veth: Link, transport: str, fields: Rises, rest: bytes, server: Rises) -> None:
    with puppet(veth, transport=transport) as qps, moving(veth, server=server):
        inject(veth, BTH(**{"opcode": WRITE_ONLY, "dqpn": qps.b, "psn": PSN, **fields}) / rest)


def empty_write(qps: Puppet) -> BTH:
    return BTH(opcode=WRITE_ONLY, dqpn=qps.b, psn=PSN) / EMPTY_RANGE


def misaddressed(cause: str) -> Rises:
    return {cause: 1, "drop_wrong_address": 1}


def test_ends_with_different_gid_indices(veth: Link) -> None:
    with puppet(veth, a_address=veth.client.ipv6, a_peer=veth.server.ipv6) as qps:
        with moving(veth, server=misaddressed("drop_wrong_gid")):
            qps.do("a write 8")
        assert qps.details("b")["last_drop"] == "drop_wrong_gid"
        assert qps.details("a")["dgid"] == veth.server.ipv6
        assert qps.details("b")["sgid"] == f"::ffff:{veth.server.ipv4}"


def test_stranger(veth: Link) -> None:
    with puppet(veth) as qps, moving(veth, server=misaddressed("drop_wrong_peer")):
        inject(veth, empty_write(qps), src="198.51.100.77")


def test_address_of_another_netdev(scratch: Link) -> None:
    server = scratch.server
    server.script(f"""
        ip link add tagged link {server.netdev} up type vlan id 7
        ip address add 198.18.7.1/24 dev tagged
        ip address add 198.18.8.1/32 dev lo
    """)
    server.gid_index("198.18.7.1")
    with puppet(scratch) as qps:
        for address, cause in (("198.18.7.1", "drop_wrong_vlan"), ("198.18.8.1", "drop_wrong_gid")):
            with moving(scratch, server=misaddressed(cause)):
                inject(scratch, empty_write(qps), dst=address)


def test_link_on_another_netdev(scratch: Link) -> None:
    server = scratch.server
    server.delete_device()
    server.script(f"""
        ip link add spare up type dummy
        rdma link add {server.device} type rxe netdev spare
    """)
    with moving(scratch, server={"drop_no_link": 2}):
        inject(scratch, b"too short", count=2)


def unsent(cause: str, packets: int = 1) -> Rises:
    return {cause: packets, "send_err": packets}


def test_no_route(scratch: Link) -> None:
    server, client = scratch.server, scratch.client
    with puppet(scratch, ipv6=True) as qps:
        server.run(f"ip route add unreachable {client.ipv6}")
        # An acknowledgement leaves by a way of its own.
        with moving(scratch, server=unsent("send_no_route")):
            qps.do("a write 8")
        client.run(f"ip route add unreachable {server.ipv6}")
        with moving(scratch, client=unsent("send_no_route")):
            qps.do("a write 8")


def test_own_firewall(veth: Link, guest: Guest) -> None:
    with puppet(veth) as qps, firewall(veth.client, hook="output") as hooks:
        guest.run(hooks["block"])
        with moving(veth, client=unsent("send_firewall", 4)):
            qps.do("a write 4096")
        assert qps.details("a").items() >= {"drops": 4, "last_drop": "send_firewall"}.items()


#: For a QP that is to give up soon.
IMPATIENT = {"timeout": 16, "retry_count": 1}


def only_retries_are_counted(qps: Puppet, length: int = 8) -> None:
    retries: Rises = {"retry_timeout": 1, "completer_retry_err": 1, "retry_exceeded_err": 1}
    with moving(qps.link, client=retries | {"early_retries": ANY}):
        assert qps.do(f"a write {length}", "a poll") == "transport retry counter exceeded"


def test_firewall_of_the_peer(veth: Link, guest: Guest) -> None:
    with puppet(veth, **IMPATIENT) as qps, firewall(veth.server) as hooks:
        guest.run(hooks["block"])
        only_retries_are_counted(qps)
        details = {"last_error": "retry_exc_err", "error_psn": PSN, "retry_timeout": 1}
        assert qps.details("a").items() >= details.items()


def test_smaller_mtu_on_the_path(guest: Guest) -> None:
    with bridged(guest) as switch, puppet(switch.link, mtu=4096, **IMPATIENT) as qps:
        switch.shell.run(f"ip link set {switch.port_to(switch.link.server).netdev} mtu 1500")
        assert qps.do("a write 8", "a poll") == "success"
        only_retries_are_counted(qps, 4096)


def test_vlan_that_the_receiver_lacks(scratch: Link) -> None:
    client, server = "198.18.7.1", "198.18.7.2"
    for host, own in ((scratch.client, client), (scratch.server, server)):
        host.script(f"""
            ip link add tagged link {host.netdev} up type vlan id 7
            ip address add {own}/24 dev tagged
        """)
        host.gid_index(own)
    ends = {"a_address": client, "a_peer": server, "b_address": server, "b_peer": client}
    with puppet(scratch, **ends, **IMPATIENT) as qps:
        scratch.server.run("ip link del tagged")
        only_retries_are_counted(qps)


def test_no_link_in_the_namespace(guest: Guest) -> None:
    with bridged(guest) as switch:
        switch.shell.run("ip address add 198.18.1.9/24 dev bridge0")
        with puppet(switch.link, a_peer="198.18.1.9", **IMPATIENT) as qps:
            only_retries_are_counted(qps)
        ports = [shell.run("ss -uln").stdout for shell in (switch.shell, switch.link.server)]
        assert [f":{ROCE_PORT} " in listed for listed in ports] == [False, True]


def test_port_translation(veth: Link, guest: Guest) -> None:
    with puppet(veth) as qps, firewall(veth.client, "udp sport set 4000", "postrouting") as hooks:
        guest.run(hooks["block"])
        with moving(veth, server={"icrc_errors": 1}):
            qps.do("a write 8")


def test_own_mtu_too_small(scratch: Link) -> None:
    with puppet(scratch, mtu=4096) as qps:
        scratch.client.run(f"ip link set {scratch.client.netdev} mtu 1500")
        with moving(scratch, client=unsent("send_over_mtu")):
            assert qps.do("a write 8", "a poll") == "success"
            qps.do("a write 4096")


def test_mtu_of_a_veth_peer_too_small(scratch: Link) -> None:
    with puppet(scratch, mtu=4096) as qps:
        scratch.server.run(f"ip link set {scratch.server.netdev} mtu 1500")
        with moving(scratch, client={"send_congested": ANY, "send_blocked": 1}):
            qps.do("a write 4096")


def test_long_datagram(link: Link) -> None:
    with puppet(link, transport="ud") as qps, moving(link, client={"send_long_datagram": 1}):
        assert qps.do("b receive 8000", "a send 4097", "a poll") == "success"


def test_path_mtus_differ(packet_link: Link) -> None:
    server: Rises = {"drop_wrong_mtu": 1, "sent_nak_invalid": 1}
    with puppet(packet_link, b_mtu=512) as qps:
        with moving(packet_link, client={"rcvd_nak_invalid": 1}, server=server):
            assert qps.do("a write 1024", "a poll") == "remote invalid request error"
        assert qps.details("b")["last_error"] == "wrong_mtu"


def test_path_mtus_differ_in_a_read(veth: Link) -> None:
    with puppet(veth, a_mtu=512) as qps:
        with moving(veth, client={"drop_wrong_mtu": 1}):
            assert qps.do("a read 1024", "a poll") == "bad response error"
        assert qps.details("a")["last_error"] == "wrong_mtu"


@pytest.mark.parametrize(
    ("lines", "nak", "status", "reason"),
    [
        (["a write 8 bad_key"], "access", "rem_access_err", "access_violation"),
        (["b receive 7", "a send 8"], "invalid", "rem_inv_req_err", "short_receive"),
        (["b receive 8 bad_key", "a send 8"], "operation", "rem_op_err", "bad_receive"),
    ],
    ids=["wrong_rkey", "short_receive", "bad_receive"],
)
@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_fatal_nak(link: Link, lines: list[str], nak: str, status: str, reason: str) -> None:
    with puppet(link) as qps:
        with moving(link, client={f"rcvd_nak_{nak}": 1}, server={f"sent_nak_{nak}": 1}):
            qps.do(*lines, "a poll")
        assert [qps.details(end)["last_error"] for end in "ab"] == [status, reason]


def test_receiver_not_ready(veth: Link) -> None:
    client: Rises = {"rcvd_rnr_err": 3, "retry_rnr_exceeded_err": 1}
    with puppet(veth, rnr_retry=2) as qps:
        with moving(veth, client=client, server={"send_rnr_err": 3}):
            assert qps.do("a send 8", "a poll") == "RNR retry counter exceeded"
        details = {"last_error": "rnr_retry_exc_err", "rcvd_rnr_err": 3}
        assert qps.details("a").items() >= details.items()
        assert qps.details("b")["send_rnr_err"] == 3


@pytest.mark.parametrize(
    ("link", "options", "lines", "cause"),
    [
        ("veth", {}, ["b fail", "a write 8"], "drop_wrong_state"),
        ("veth", {"transport": "uc", "b_mtu": 512}, ["a write 1024"], "drop_wrong_mtu"),
        ("veth", {"transport": "uc"}, ["a write 8 bad_key"], "drop_access_denied"),
        ("single", {"transport": "uc"}, ["a send 8"], "drop_no_receive"),
        ("veth", {"transport": "ud"}, ["a send 8"], "drop_no_receive"),
        ("veth", {"transport": "ud"}, ["b receive 47", "a send 8"], "drop_short_receive"),
    ],
    indirect=["link"],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_in_silence(link: Link, options: Rises, lines: list[str], cause: str) -> None:
    with puppet(link, **options) as qps:
        with moving(link, server={cause: 1}):
            qps.do(*lines)
        assert qps.details("b").items() >= {"drops": 1, "last_drop": cause}.items()


@contextlib.contextmanager
def losing_one(host: Host) -> Iterator[None]:
    """Loses the one packet that reaches the host in the block."""
    with firewall(host, "counter drop") as hooks:
        host.guest.run(hooks["block"])
        yield
        host.wait_until("nft list table inet test | grep -q 'packets 1 '")


def test_lost_request(veth: Link) -> None:
    client: Rises = {"rcvd_seq_err": 1, "retry_nak": 1, "completer_retry_err": 1}
    server: Rises = {"out_of_seq_request": 1, "drop_out_of_sequence": 1}
    with puppet(veth) as qps, moving(veth, client=client, server=server):
        with losing_one(veth.server):
            qps.do("a write 8")
        assert qps.do("a write 8", "a poll", "a poll") == "success"


def test_lost_response(veth: Link) -> None:
    client: Rises = {"retry_lost_response": 1, "completer_retry_err": 1}
    with puppet(veth) as qps, moving(veth, client=client, server={"duplicate_request": 2}):
        with losing_one(veth.client):
            qps.do("a read 8")
        assert qps.do("a write 8", "a poll", "a poll") == "success"


def test_loopback_loss(looped: Link, guest: Guest) -> None:
    with (
        puppet(looped) as qps,
        parameter(guest, "loopback_loss", 1_000_000),
        moving(looped, server={"loopback_lost": 1}),
    ):
        qps.do("a write 8")


@pytest.mark.debug_only
def test_no_memory(veth: Link, guest: Guest) -> None:
    group, driver = "239.1.2.3", text_of(guest, "rdma_rxe")
    with puppet(veth, transport="ud", group=group) as qps:
        qps.do("b attach")
        # The receiver's IP layer needs memory for its first packet's route, and runs on our stack.
        with moving(veth, server={"drop_no_receive": 1}):
            qps.do("a send 8", "a poll")
        with injection(guest, called_from=driver, sleeping=False, percent=50):
            with moving(veth, server={"drop_no_memory": ANY, "drop_no_receive": ANY}):
                inject(veth, BTH(opcode=UD_SEND, dqpn=MULTICAST_QPN) / DATAGRAM, 30, dst=group)
            with moving(veth, client={"send_no_memory": ANY}, server={"drop_no_receive": 30}):
                qps.do(*["a send 8", "a poll"] * 30)
