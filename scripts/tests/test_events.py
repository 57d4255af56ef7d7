# SPDX-License-Identifier: GPL-2.0
"""Asynchronous events of a QP."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("event", ["comm_est", "access_error"])
def test_event(link: Link, event: str) -> None:
    scenario(link, f"event_{event}")


def test_request_error(packet_link: Link) -> None:
    scenario(packet_link, "event_request_error")
