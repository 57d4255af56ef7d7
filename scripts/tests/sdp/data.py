# SPDX-License-Identifier: GPL-2.0
"""Sending and receiving. Each case must hold for TCP too."""

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import sys
import termios
from select import EPOLLET, EPOLLIN, EPOLLOUT, POLLIN, POLLOUT
from socket import MSG_DONTWAIT, MSG_PEEK, MSG_TRUNC, MSG_WAITALL, SHUT_WR, SOL_SOCKET

from .net import (
    KIB,
    MIB,
    PATIENCE,
    Background,
    events,
    eventually,
    fails,
    flood,
    noise,
    read_to_end,
    set_timeout,
    wait_for,
)

libc = ctypes.CDLL(None, use_errno=True)


def unread(sock):
    return int.from_bytes(fcntl.ioctl(sock, termios.FIONREAD, bytes(4)), sys.byteorder)


def case_every_size_arrives(net):
    client, server = net.pair()
    for size in (1, 4095, 32 * KIB - 16, 32 * KIB - 15, 64 * KIB, MIB + 1, 3 * MIB):
        data = noise(size)
        sending = Background(client.send, data)
        assert server.recv(size, MSG_WAITALL) == data
        assert sending.result() == size


def case_nothing_is_nothing(net):
    client, server = net.pair()
    assert client.send(b"") == 0
    with fails("EAGAIN"):
        server.recv(1, MSG_DONTWAIT)
    assert events(server) == POLLOUT


def case_vectors(net):
    client, server = net.pair()
    assert client.sendmsg([b"ab", b"", b"cde"]) == 5
    buffers = [bytearray(1), bytearray(4)]
    assert server.recvmsg_into(buffers, 0, MSG_WAITALL)[0] == 5
    assert buffers == [b"a", b"bcde"]


def case_peeking_and_discarding(net):
    client, server = net.pair()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    data = noise(100) + noise(70_000)
    peeking = Background(server.recv, len(data), MSG_PEEK | MSG_WAITALL)
    for byte in data[:100]:
        client.sendall(bytes([byte]))
    eventually(lambda: unread(server) == 100)
    assert server.recv(999, MSG_PEEK) == data[:100]
    client.sendall(data[100:])
    assert peeking.result() == data
    assert server.recv_into(bytearray(7), 7, MSG_TRUNC) == 7
    assert unread(server) == len(data) - 7
    assert server.recv(MIB) == data[7:]


def case_waiting_for_all_ends_with_the_stream(net):
    client, server = net.pair()
    client.sendall(b"part")
    reading = Background(server.recv, 99, MSG_WAITALL).wait_until_asleep()
    client.sendall(b"ial")
    client.shutdown(SHUT_WR)
    assert reading.result() == b"partial"


def case_low_water(net):
    client, server = net.pair()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 4)
    client.sendall(b"abc")
    eventually(lambda: unread(server) == 3)
    assert not events(server, POLLIN)
    reading = Background(server.recv, 99).wait_until_asleep()
    client.sendall(b"defg")
    assert reading.result() == b"abcdefg"


def case_timeouts(net):
    client, server = net.pair()
    set_timeout(server, socket.SO_RCVTIMEO, 0.02)
    with fails("EAGAIN"):
        server.recv(1)
    set_timeout(client, socket.SO_SNDTIMEO, 0.02)
    data, sent = noise(12 * MIB), 0
    with fails("EAGAIN"):
        while True:
            sent += client.send(memoryview(data)[sent:])
    client.close()
    set_timeout(server, socket.SO_RCVTIMEO, 0)
    assert sent and read_to_end(server) == data[:sent]


def case_signals(net):
    client, server = net.pair()
    buffer = ctypes.create_string_buffer(1)

    def receive():
        return libc.recv(server.fileno(), buffer, 1, 0), ctypes.get_errno()

    reading = Background(receive).wait_until_asleep()
    reading.interrupt()
    assert reading.result() == (-1, errno.EINTR)

    reading = Background(receive).wait_until_asleep()
    signal.siginterrupt(signal.SIGUSR1, False)
    signal.pthread_kill(reading.ident, signal.SIGUSR1)
    reading.wait_until_asleep()
    client.sendall(b"x")
    assert reading.result()[0] == 1

    data = noise(12 * MIB)
    sending = Background(client.send, data)
    wait_for(server, POLLIN)
    sending.interrupt()
    sent = sending.result()
    client.close()
    assert 0 < sent < len(data) and read_to_end(server) == data[:sent]


def case_bad_buffers_lose_nothing(net):
    client, server = net.pair()
    for size in (10, 2 * MIB):
        assert libc.send(client.fileno(), None, size, 0) == -1
        assert ctypes.get_errno() == errno.EFAULT
    client.sendall(b"kept")
    assert libc.recv(server.fileno(), None, 4, 0) == -1
    assert ctypes.get_errno() == errno.EFAULT
    assert server.recv(9) == b"kept"


def case_edges_are_reported(net):
    client, server = net.pair()
    poller = net.undo.enter_context(select.epoll())
    poller.register(server, EPOLLIN | EPOLLET)
    for _ in range(2):
        assert not poller.poll(0)
        client.sendall(b"x")
        assert poller.poll(PATIENCE) == [(server.fileno(), EPOLLIN)]
    poller.unregister(server)

    sent = flood(client)
    poller.register(client, EPOLLOUT | EPOLLET)
    assert server.recv(len(sent) + 2, MSG_WAITALL) == b"xx" + sent
    assert poller.poll(PATIENCE) == [(client.fileno(), EPOLLOUT)]


def case_sigio(net):
    client, server = net.pair()
    raised = []
    signal.signal(signal.SIGIO, lambda *_: raised.append(True))
    fcntl.fcntl(server, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(server, fcntl.F_SETFL, os.O_ASYNC)
    client.sendall(b"x")
    eventually(lambda: raised)


def case_both_ends_can_write_before_they_read(net):
    ends = net.pair()
    sent = [flood(end, 1000) for end in ends]
    for end, data in zip(ends, reversed(sent), strict=True):
        assert end.recv(len(data), MSG_WAITALL) == data


def case_a_waiting_call_does_not_hold_up_another(net):
    client, server = net.pair()
    reading = Background(server.recv, 1).wait_until_asleep()
    with fails("EAGAIN"):
        server.recv(1, MSG_DONTWAIT)
    client.sendall(b"x")
    assert reading.result() == b"x"


def case_sendfile_and_splice(net):
    client, server = net.pair()
    data, file = noise(20_000), os.memfd_create("data")
    output, into = os.pipe()
    for fd in (file, output, into):
        net.undo.callback(os.close, fd)
    os.write(file, data)
    assert os.sendfile(client.fileno(), file, 0, len(data)) == len(data)
    eventually(lambda: unread(server) == len(data))
    assert os.splice(server.fileno(), into, len(data)) == len(data)
    assert os.read(output, len(data)) == data


def case_the_last_of_many_small_writes_arrives(net):
    client, server = net.pair()
    data = noise(20_000)
    for at in range(0, len(data), 10):
        client.sendall(data[at : at + 10])
    assert Background(server.recv, len(data), MSG_WAITALL).result() == data
