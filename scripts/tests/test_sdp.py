# SPDX-License-Identifier: GPL-2.0
"""ib_sdp.ko: its sockets beside TCP's, zero copy, bad peers, and programs that run unmodified."""

import json
import re
import subprocess
from collections.abc import Iterator

import pytest

from rig import Guest, Link, sdp

from .support.network import ROCE_PORT
from .support.sdp import check_broken, run, stream


@pytest.fixture
def sockets(veth: Link) -> Iterator[Link]:
    with sdp.loaded(veth.server.guest):
        yield veth


@pytest.mark.soak
@pytest.mark.parametrize("file", ["connections", "data"])
def test_sockets_behave_as_tcp_does(sockets: Link, file: str) -> None:
    run(sockets, file, tcp=True)


def test_connections_over_ipv6(sockets: Link) -> None:
    run(sockets, "connections", ipv6=True)


@pytest.mark.soak
def test_zero_copy(sockets: Link) -> None:
    run(sockets, "zero_copy")


def test_zero_copy_on_one_device(guest: Guest, single: Link) -> None:
    with sdp.loaded(guest):
        run(single, "zero_copy")


def test_without_the_rule_a_sink_that_is_out_of_credits_hangs_the_source(veth: Link) -> None:
    with sdp.loaded(veth.server.guest, rule=False):
        run(veth, "no_rule")


@pytest.mark.soak
def test_a_peer_that_breaks_the_protocol(guest: Guest, scratch: Link) -> None:
    scratch.client.delete_device()
    with sdp.loaded(guest):
        run(scratch, "hostile")


def test_qperf(sockets: Link) -> None:
    with sockets.server.start("qperf") as server:
        sockets.server.wait_for_tcp(19765, by=server)
        output = sockets.client.run(f"qperf {sockets.server.ipv4} -t 1 sdp_bw sdp_lat").stdout
    assert re.fullmatch(r"sdp_bw:\s+bw += +[1-9].*\nsdp_lat:\s+latency += +[1-9].*\n", output)


def tcp_segments(link: Link) -> str:
    return link.server.run("grep Tcp: /proc/net/snmp").stdout


def test_iperf3_under_the_preload_library(sockets: Link) -> None:
    before, preload = tcp_segments(sockets), sdp.preload()
    server = sockets.server.start("iperf3 --server --one-off --forceflush", env=preload)
    server.wait_for_output("listening")
    client = f"iperf3 --client {sockets.server.ipv4} --bidir --time 1 --json"
    report = json.loads(sockets.client.run(client, env=preload).stdout)["end"]
    server.wait()
    assert report["sum_received"]["bytes"] and report["sum_received_bidir_reverse"]["bytes"]
    assert tcp_segments(sockets) == before


_WEB_SERVER = """
import http.server, socket, socketserver
socketserver.TCPServer.address_family = socket.AF_INET6
server = socketserver.TCPServer(("::", 8080), http.server.SimpleHTTPRequestHandler)
print("listening", flush=True)
server.serve_forever()
"""


def test_curl_under_the_preload_library(sockets: Link) -> None:
    before, preload, host = tcp_segments(sockets), sdp.preload(), sockets.server
    server = host.start(["python3", "-c", _WEB_SERVER], env=preload, cwd="/usr/bin")
    server.wait_for_output("listening")
    for address in (host.ipv4, f"[{host.ipv6}]"):
        fetch = f"curl -sSf 'http://{address}:8080/bash' | cmp - /usr/bin/bash"
        sockets.client.run(fetch, env=preload)
    assert tcp_segments(sockets) == before


def test_tshark_decodes_hello_and_bsdh(sockets: Link) -> None:
    host, file = sockets.server, sockets.server.guest.exchange / "sdp.pcap"
    dump = f"tcpdump -i {host.netdev} -Z root --immediate-mode -U -w - udp port {ROCE_PORT}"
    with host.start(f"exec 2>&1; {dump} >{file}") as tcpdump:
        tcpdump.wait_for_output("listening")
        run(sockets, "connections", "half_close")
        host.wait_until(["grep", "-q", "answer", file])

    def decode(condition: str, *fields: str) -> list[list[str]]:
        words = ["tshark", "-2", "-n", "-r", file, "-Y", condition, "-T", "fields"]
        words += [f"-einfiniband_sdp.{field}" for field in fields]
        lines = subprocess.check_output(words, text=True).splitlines()
        return [line.split("\t") for line in lines]

    hello = ("majv", "minv", "ipv", "maxadverts", "localrcvsz", "src_ip", "dst_ip")
    assert decode("infiniband.cm.req", "bsdh.mid", "bsdh.bufs", *(f"hh.{f}" for f in hello)) == [
        [
            "0x00",
            "32",
            "0x02",
            "0x02",
            "0x04",
            "0x01",
            "32768",
            f"::{sockets.client.ipv4}",
            f"::{host.ipv4}",
        ]
    ]
    sent = f"infiniband.bth.opcode == 4 && ip.src == {sockets.client.ipv4}"
    messages = decode(sent, "bsdh.mid", "bsdh.bufs", "bsdh.len", "bsdh.mseq")
    assert messages[:2] == [["0xff", "32", "24", "0x00000001"], ["0x02", "32", "16", "0x00000002"]]


def test_only_the_administrator_can_have_it_loaded(guest: Guest) -> None:
    call = "setpriv --reuid=65534 python3 -Sc 'import socket; socket.socket(27)'"
    with guest.installed(sdp.MODULE):
        assert "[Errno 97]" in guest.run(call, check=False).stderr
        guest.run("[ ! -d /sys/module/ib_sdp ]")
        guest.script(f"""
            mkdir -p /etc/modprobe.d
            trap 'rm /etc/modprobe.d/sdp.conf' EXIT
            echo 'alias net-pf-27 ib_sdp' >/etc/modprobe.d/sdp.conf
            {call}
            rmmod ib_sdp
        """)


@pytest.mark.soak
@pytest.mark.parametrize("end", ["server", "client"])
def test_device_removal_under_traffic(guest: Guest, scratch: Link, end: str) -> None:
    with sdp.loaded(guest, zcopy_threshold=65536):
        traffic = stream(scratch, 1 << 20)
        assert "in use" in guest.run("sleep 0.2; rmmod ib_sdp", check=False).stderr
        getattr(scratch, end).delete_device()
        check_broken(traffic)
        getattr(scratch, end).add_device()
        stream(scratch, 1).wait()
