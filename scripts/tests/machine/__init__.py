# SPDX-License-Identifier: GPL-2.0
"""Installing from start to end in a user's machine: ``make test-install``."""
