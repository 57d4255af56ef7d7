# SPDX-License-Identifier: GPL-2.0
"""The same programs between two guests, with the C driver at the other end."""

import time

import pytest

from rig import Driver, Link

from .support.driver import counting
from .support.programs import PERFTESTS, perftest, pingpong, rping


@pytest.mark.parametrize("cm", [False, True], ids=["tcp", "rdma_cm"])
@pytest.mark.parametrize("program", PERFTESTS)
def test_perftest(against_c: Link, program: str, cm: bool) -> None:
    perftest(against_c, program, cm=cm)


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_pingpong(against_c: Link, transport: str) -> None:
    pingpong(against_c, transport)


def test_rping(against_c: Link) -> None:
    rping(against_c)
    rping(against_c, against_c.server.ipv6)


@pytest.mark.parametrize("against_c", ["calling"], indirect=True)
def test_peer_that_is_paused_for_three_seconds(against_c: Link) -> None:
    server, client = against_c.server, against_c.client
    assert client.guest.driver is not Driver.C

    def command(host) -> str:
        options = f"-d {host.device} -x {host.gid_index()} --qp-timeout 14 --retry_count 7"
        return f"ib_write_bw -F --duration 6 {options}"

    with server.start(command(server)) as serving, counting(client) as risen:
        server.wait_for_tcp(18515)
        before = client.counters()["rcvd_pkts"]
        with client.start(f"{command(client)} {server.ipv4}") as writing:
            while client.counters()["rcvd_pkts"] == before:
                assert writing.status is None, writing.stderr
            server.guest.pause(True)
            time.sleep(3)
            server.guest.pause(False)
            writing.wait()
        serving.wait()
    assert risen["completer_retry_err"] >= 5
    assert risen["retry_exceeded_err"] == 0
