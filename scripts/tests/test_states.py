# SPDX-License-Identifier: GPL-2.0
"""The SQE, SQD and RESET states of a QP."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize(
    "name",
    [
        "sqe_ud",
        "sqe_uc",
        "sqd",
        "sqd_holds_new_work",
        "sqd_keeps_responder_resources",
        "reset_discards_work",
    ],
)
def test_state(link: Link, name: str) -> None:
    scenario(link, name)
