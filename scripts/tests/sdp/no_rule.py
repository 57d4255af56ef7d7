# SPDX-License-Identifier: GPL-2.0
"""What the module does without the rule that keeps credits for replies."""

import time
from socket import MSG_WAITALL

from .zero_copy import starved


def case_out_of_credits_hangs(net):
    a, _, _, sending, flooded, start = starved(net)
    time.sleep(2)
    assert sending.is_alive()
    # It is credits that the send is waiting for: with one thread, A could never give them.
    assert a.recv(len(flooded), MSG_WAITALL) == flooded
    assert sending.result() == len(start)
