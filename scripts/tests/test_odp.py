# SPDX-License-Identifier: GPL-2.0
"""On-demand paging."""

import pytest

from rig import Link

from .support.driver import setting
from .support.programs import scenario


@pytest.mark.parametrize("name", ["odp_unaligned", "odp_implicit", "odp_munmap"])
@pytest.mark.soak
def test_anonymous_memory(link: Link, name: str) -> None:
    scenario(link, name)


def test_second_huge_page(link: Link) -> None:
    with setting(link.server.guest, "/proc/sys/vm/nr_hugepages", 2):
        scenario(link, "odp_second_huge_page")


def test_file(link: Link) -> None:
    scenario(link, "odp_file", folder="/root")
