# SPDX-License-Identifier: GPL-2.0
"""The part of the rig that runs in a guest."""
