# SPDX-License-Identifier: GPL-2.0
"""Tests that run programs in guests. The fixtures are in conftest.py."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.support")
