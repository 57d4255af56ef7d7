# SPDX-License-Identifier: GPL-2.0
"""A peer that sends anything, and a process that does anything to its own rings."""

import re

import pytest

from rig import Link

from .support import cm
from .support.driver import counting
from .support.programs import rping, scenario, start_scenario
from .support.scale import SEED, scaled

pytestmark = pytest.mark.soak

#: Four tests share this, so the soak sends over a million.
PACKETS = scaled(25_000, debug=5_000, soak=250_000)
MADS = scaled(10_000, debug=1_500, soak=50_000)

#: The checks that the packets must get as far as.
DROPS = (
    *("malformed", "unknown_opcode", "bad_pkey", "bad_qkey", "no_qp", "wrong_service"),
    *("wrong_state", "stale", "broken_message", "no_receive"),
)
TURNS = ("duplicate_request", "out_of_seq_request", "rcvd_cnps", "rcvd_batches")


def figures(output: str) -> dict[str, int]:
    print(output, end="")
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", output)}


def mutate_packets(link: Link, *, ipv6: bool = False) -> dict[str, int]:
    options = {"count": PACKETS, "seed": SEED, "namespace": link.client.namespace_file}
    with counting(link.server) as risen:
        running = start_scenario(link, "mutated_packets", ipv6=ipv6, **options)
        done = figures(running.wait(120 + PACKETS // 200).stdout)
    assert risen["icrc_errors"] == 0
    assert [name for name in (*TURNS, *(f"drop_{why}" for why in DROPS)) if not risen[name]] == []
    assert done["sends"] and done["receives"]
    return done


def test_mutated_packets(link: Link) -> None:
    done = mutate_packets(link)
    assert done["watched"] > PACKETS or link.server is link.client


def test_mutated_packets_over_ipv6(veth: Link) -> None:
    assert mutate_packets(veth, ipv6=True)["watched"] > PACKETS


@pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
def test_mutated_mads(link: Link) -> None:
    with cm.counting(link.server) as risen:
        running = cm.start(link, "mutate", MADS, SEED, cm.req(link).hex())
        done = figures(running.wait(120 + MADS // 100).stdout)
    kinds = (
        "req",
        "mra",
        "rej",
        "rep",
        "rtu",
        "dreq",
        "drep",
        "sidr_req",
        "sidr_rep",
        "lap",
        "apr",
    )
    assert [kind for kind in kinds if not risen[f"rx_msgs/{kind}"]] == []
    assert done["established"]
    assert done["sampled"] or link.server is link.client
    rping(link)


def test_scribbled_rings(link: Link) -> None:
    rounds = scaled(100, debug=20, soak=500)
    print(
        start_scenario(link, "scribbled_rings", count=rounds, seed=SEED).wait(120 + rounds).stdout
    )


@pytest.mark.parametrize(
    "name",
    [
        "keys_of_another_pd",
        "windows_of_another_pd",
        "addresses_of_its_own_choice",
        "rings_of_another_context",
        "rings_after_their_queues",
    ],
)
def test_trespass(link: Link, name: str) -> None:
    scenario(link, name)
