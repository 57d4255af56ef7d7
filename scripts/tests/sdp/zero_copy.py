# SPDX-License-Identifier: GPL-2.0
"""Adverts between two of our sockets."""

import ctypes
import mmap
import os
import signal
from select import POLLIN
from socket import MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL

from .net import (
    KIB,
    MIB,
    Background,
    fails,
    flood,
    in_place,
    noise,
    read_to_end,
    reset,
    wait_for,
)

SIZE = 256 * KIB
INLINE = 64


def patient_pair(net):
    net.parameter("zcopy_threshold", 64 * KIB)
    net.parameter("zcopy_patience", 1_000_000)
    return net.pair()


def advertised(net, size=SIZE):
    """A source, a sink, the bytes, and the send that is waiting for them to be read."""
    source, sink = patient_pair(net)
    data = noise(size)
    sending = Background(source.send, data)
    wait_for(sink, POLLIN)
    return source, sink, data, sending


def case_large_calls_are_not_copied(net):
    source, sink, data, sending = advertised(net, 5 * MIB)
    assert sink.recv(len(data), MSG_WAITALL) == data
    assert sending.result() == len(data)
    assert in_place(source)[0] == in_place(sink)[1] == len(data) - 3 * INLINE


def case_an_advert_can_be_read_in_parts(net):
    source, sink, data, sending = advertised(net)
    assert b"".join(sink.recv(64 * KIB) for _ in range(4)) == data
    assert sending.result() == SIZE == in_place(source)[0] + INLINE


def case_the_rest_is_copied_for_calls_that_cannot_read(net):
    for size, flags in ((100, 0), (SIZE, MSG_PEEK), (SIZE, MSG_DONTWAIT)):
        source, sink, data, sending = advertised(net)
        start = sink.recv(64 * KIB)
        middle = b""
        try:
            middle = sink.recv(size, flags)
        except BlockingIOError:
            assert flags == MSG_DONTWAIT
        assert sending.result() == SIZE
        source.close()
        assert start + middle * (flags != MSG_PEEK) + read_to_end(sink) == data
        assert in_place(sink)[1] == 64 * KIB - INLINE


def case_the_rest_is_copied_if_the_pages_cannot_be_pinned(net):
    _, sink, data, sending = advertised(net)
    start = sink.recv(INLINE)
    assert ctypes.CDLL(None).recv(sink.fileno(), None, SIZE, 0) == -1
    assert sending.result() == SIZE
    assert start + sink.recv(SIZE - INLINE, MSG_WAITALL) == data


def case_a_sender_that_nobody_reads_goes_on(net):
    source, sink = patient_pair(net)
    net.parameter("zcopy_patience", 10)
    data = noise(SIZE)
    assert Background(source.send, data).result() == SIZE
    assert sink.recv(SIZE, MSG_WAITALL) == data


def case_an_interrupted_send_counts_what_was_read(net):
    source, sink, data, sending = advertised(net)
    start = sink.recv(100 * KIB)
    sending.interrupt()
    assert sending.result() == 100 * KIB
    source.close()
    assert start + read_to_end(sink) == data[: 100 * KIB]


def case_two_senders_do_not_wait_for_each_other(net):
    source, sink, data, sending = advertised(net)
    answer = noise(4 * MIB)
    answering = Background(sink.send, answer)
    assert sending.result() == SIZE
    assert source.recv(len(answer), MSG_WAITALL) == answer
    assert answering.result() == len(answer)
    assert sink.recv(SIZE, MSG_WAITALL) == data


def case_a_reset_ends_the_send(net):
    source, sink, _, sending = advertised(net)
    reset(sink)
    with fails("ECONNRESET"):
        sending.result()
    assert source.recv(1) == b""


def case_a_killed_sender_leaves_a_prefix(net):
    source, sink = patient_pair(net)
    data = mmap.mmap(-1, SIZE)
    data.write(noise(SIZE))
    if not (child := os.fork()):
        source.send(data)
        os._exit(0)
    start = sink.recv(100 * KIB)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    source.close()
    assert start + read_to_end(sink) == data[: 100 * KIB]


def starved(net):
    """A sends and reads nothing. B floods it until out of credit, and reads a part."""
    a, b, data, sending = advertised(net, 2 * MIB)
    flooded = flood(b, 3000)
    start = b.recv(100 * KIB, MSG_WAITALL)
    sending.interrupt()
    return a, b, data, sending, flooded, start


def case_out_of_credits(net):
    a, b, data, sending, flooded, start = starved(net)
    sent = sending.result()
    assert a.recv(len(flooded), MSG_WAITALL) == flooded
    a.close()
    assert sent >= len(start) and start + read_to_end(b) == data[:sent]
