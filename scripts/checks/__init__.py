# SPDX-License-Identifier: GPL-2.0
"""``make test``: the linters, the build's gates, and the tests on the host and in guests."""
