# SPDX-License-Identifier: GPL-2.0
"""Cases for SDP's sockets, which run inside a guest. `support.sdp.run` starts them."""
