# SPDX-License-Identifier: GPL-2.0
"""What ``make demo`` and ``scripts/vm`` run inside the Debian root."""
