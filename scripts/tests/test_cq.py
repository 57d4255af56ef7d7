# SPDX-License-Identifier: GPL-2.0
"""Completion queues."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize(
    "name", ["cq_resize", "cq_resize_in_steps", "cq_overflow", "cq_overflow_is_fatal"]
)
def test_capacity(single: Link, name: str) -> None:
    scenario(single, name)


@pytest.mark.parametrize("name", ["cq_notification", "cq_errors_are_solicited"])
def test_notification(link: Link, name: str) -> None:
    scenario(link, name)
