# SPDX-License-Identifier: GPL-2.0
"""Re-registration of a region."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("change", ["access", "pd", "range"])
@pytest.mark.soak
def test_rereg(link: Link, change: str) -> None:
    scenario(link, f"rereg_{change}")
