# SPDX-License-Identifier: GPL-2.0
"""A device gives as many objects as it advertises. That is too many for the debug kernel."""

import json

import pytest

from rig import Link

from .support.programs import resources_return, scenario


@pytest.mark.parametrize("first", ["239.1.0.0", "ff0e::1:0"], ids=["ipv4", "ipv6"])
def test_groups_run_out(single: Link, first: str) -> None:
    with resources_return(single.server.guest):
        scenario(single, "all_the_groups", first=first)


def test_pds_run_out(single: Link) -> None:
    """CQs and SRQs are counted by the same code, but a million would not fit in the guest."""
    host = single.server
    with resources_return(host.guest):
        [held] = json.loads(host.run(["rdma", "-j", "resource", "show", host.device]).stdout)
        scenario(single, "all_the_pds", held=held["pd"])
