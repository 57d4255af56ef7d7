# SPDX-License-Identifier: GPL-2.0
"""The installer, and the modules on Debian's kernel: the ``stock`` stage of ``make test``."""
