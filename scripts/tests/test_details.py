# SPDX-License-Identifier: GPL-2.0
"""What ``rdma resource show qp -dd`` adds to each QP."""

import re

import pytest

from rig import Guest, Link, paths

from .support.network import firewall
from .support.programs import start_scenario, traffic
from .support.puppet import PSN, listing, puppet
from .support.scale import scaled


def test_progress(veth: Link, guest: Guest) -> None:
    with puppet(veth) as qps, firewall(veth.server) as hooks:
        qps.do("a write 3000", "a poll")
        guest.run(hooks["block"])
        qps.do("a write 2000", "a write 8")
        shown = qps.details("a")
        assert qps.details("b")["rq-psn"] == PSN + 3
    expected = {
        "sgid": f"::ffff:{veth.client.ipv4}",
        "dgid": f"::ffff:{veth.server.ipv4}",
        "path_mtu": 1024,
        "outstanding": 2,
        "unacked_psn": PSN + 3,
        "next_psn": PSN + 6,
        "window": 128,
        "retries": 0,
        "last_drop": "none",
        "last_error": "none",
    }
    assert shown.items() >= expected.items()
    assert "rtt_us" in shown


def test_retries_under_way(veth: Link, guest: Guest) -> None:
    with puppet(veth, timeout=18) as qps, firewall(veth.server) as hooks:
        guest.run(hooks["block"])
        qps.do("a write 8")
        show = f"rdma -dd resource show qp link {veth.client.device}/1 lqpn {qps.a}"
        guest.wait_until(f"{show} | grep -E 'drv_retries [1-7] '")
        assert qps.details("a")["window"] == 1
        guest.run(hooks["unblock"])
        assert qps.do("a poll") == "success"
        shown = qps.details("a")
    assert shown["retries"] == 0 < shown["retry_timeout"]


def test_last_error_outlasts_a_reset(single: Link) -> None:
    with puppet(single) as qps:
        qps.do("a write 8", "a send 8 bad_key", "a poll", "a poll", "a fail", "a reset", "b fail")
        everything = qps.details("b")
        reset = qps.details("a")
    assert (reset["state"], reset["last_error"]) == ("RESET", "loc_prot_err")
    assert reset["error_psn"] == PSN + 1
    assert everything["last_error"] == "modify_qp"

    page = (paths.PROJECT / "Documentation/troubleshooting.md").read_text()
    ours = list(everything)[list(everything).index("sgid") :]
    assert set(ours) <= set(re.findall(r"`(\w+)`", page))


def test_listing_spans_messages(single: Link) -> None:
    with puppet(single, spare=100):
        qps = [qp for qp in listing(single.server) if qp["type"] == "RC"]
    assert len({qp["lqpn"] for qp in qps}) == len(qps) == 202
    assert all(qp["last_error"] == "none" for qp in qps)


@pytest.mark.soak
def test_reading_disturbs_nothing(veth: Link, guest: Guest) -> None:
    """Some QPs carry checked traffic meanwhile, and others come and go."""
    with (
        guest.start("while rdma -dd resource show qp; do :; done") as reader,
        traffic(veth, "survives"),
    ):
        start_scenario(veth, "churn", cycles=scaled(100, debug=20, soak=300)).wait(120)
        reader.wait_for_output("rtt_us")
        assert reader.status is None
