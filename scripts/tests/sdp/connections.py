# SPDX-License-Identifier: GPL-2.0
"""Names, and the making and ending of connections. Each case must hold for TCP too."""

import ctypes
import errno
import os
import signal
import socket
import time
from select import POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP
from socket import IPPROTO_TCP, SHUT_RD, SHUT_RDWR, SHUT_WR, SO_ERROR, SOL_SOCKET

from .net import (
    Background,
    events,
    eventually,
    fails,
    flood,
    read_to_end,
    reset,
    set_linger,
    set_timeout,
    wait_for,
)


def case_names(net):
    listener = net.listener()
    client, server = net.pair(listener)
    assert client.getpeername() == server.getsockname() == listener.getsockname()
    assert client.getsockname() == server.getpeername()
    assert client.getsockname()[0] == net.client_ip
    assert [s.getsockopt(SOL_SOCKET, socket.SO_ACCEPTCONN) for s in (listener, server)] == [1, 0]


def case_a_client_can_choose_its_name(net):
    listener, client = net.listener(), net.client()
    client.bind((net.client_ip, 0))
    name = client.getsockname()
    client.connect(listener.getsockname())
    server, caller = listener.accept()
    with server:
        assert caller == name


def case_calls_out_of_turn(net):
    idle, listener = net.client(), net.listener()
    assert events(idle) == POLLOUT | POLLHUP
    assert events(listener) == 0
    client, _ = net.pair(listener)
    for name, call, *arguments in (
        ("ENOTCONN", idle.recv, 1),
        ("ENOTCONN", listener.recv, 1),
        ("ENOTCONN", idle.getpeername),
        ("ENOTCONN", idle.shutdown, SHUT_WR),
        ("EPIPE", idle.send, b"x"),
        ("EINVAL", idle.accept),
        ("EINVAL", client.listen),
        ("EINVAL", client.bind, (net.client_ip, 0)),
        ("EINVAL", client.shutdown, 3),
        ("EISCONN", client.connect, listener.getsockname()),
        ("EISCONN", listener.connect, listener.getsockname()),
    ):
        with fails(name):
            call(*arguments)


def case_ports_are_exclusive(net):
    first = net.server()
    first.bind((net.server_ip, 0))
    for ip in (net.server_ip, ""):
        with fails("EADDRINUSE"):
            net.server().bind((ip, first.getsockname()[1]))
    with fails("EADDRNOTAVAIL"):
        net.server().bind((net.server_ip + "99", 0))
    name = first.getsockname()
    first.close()
    net.server().bind(name)


def case_of_those_that_share_a_port_one_can_listen(net):
    first, second = net.server(), net.server()
    for sock in (first, second):
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
    first.bind((net.server_ip, 0))
    second.bind(first.getsockname())
    first.listen()
    with fails("EADDRINUSE"):
        second.listen()


def case_low_ports_need_privilege(net):
    sock = net.server()
    os.seteuid(65534)
    net.undo.callback(os.seteuid, 0)
    with fails("EACCES"):
        sock.bind(("", 80))


def case_namespaces_have_their_own_ports(net):
    here, there = net.client(), net.server()
    here.bind(("", 0))
    here.listen()
    port = here.getsockname()[1]
    with fails("ECONNREFUSED"):
        net.client().connect((net.server_ip, port))
    there.bind(("", port))
    there.listen()
    net.pair(there)
    assert events(here) == 0


def case_a_listener_can_keep_to_an_interface(net):
    listener = net.server()
    listener.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    listener.listen()
    with fails("ECONNREFUSED"):
        net.pair(listener)


def case_ipv6_listeners_take_ipv4_unless_told(net):
    is_ipv4 = net.family == socket.AF_INET
    for only in (0, 1):
        listener = net.socket(net.server_namespace, socket.AF_INET6)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, only)
        listener.bind(("::", 0))
        listener.listen()
        if only and is_ipv4:
            with fails("ECONNREFUSED"):
                net.pair(listener)
        else:
            _, server = net.pair(listener)
            assert server.getpeername()[0] == "::ffff:" * is_ipv4 + net.client_ip


def case_a_refused_client_can_try_again(net):
    server, client = net.server(), net.client()
    server.bind((net.server_ip, 0))
    with fails("ECONNREFUSED"):
        client.connect(server.getsockname())
    server.listen()
    client.connect(server.getsockname())


def case_no_route(net):
    with fails("ENETUNREACH"):
        net.client().connect(("2001:db8:99::1" if ":" in net.server_ip else "203.0.113.99", 9))


def case_connecting_without_blocking(net):
    server = net.server()
    server.bind((net.server_ip, 0))
    for error in (errno.ECONNREFUSED, 0):
        client = net.client()
        client.setblocking(False)
        assert client.connect_ex(server.getsockname()) == errno.EINPROGRESS
        wait_for(client, POLLOUT)
        assert bool(events(client) & POLLERR) == bool(error)
        assert [client.getsockopt(SOL_SOCKET, SO_ERROR) for _ in range(2)] == [error, 0]
        server.listen()


def case_accepting_times_out(net):
    listener = net.listener()
    set_timeout(listener, socket.SO_RCVTIMEO, 0.02)
    with fails("EAGAIN"):
        listener.accept()


def case_a_full_backlog_makes_callers_wait(net):
    listener, late = net.listener(backlog=0), net.client()
    net.client().connect(listener.getsockname())
    set_timeout(late, socket.SO_SNDTIMEO, 0.05)
    assert late.connect_ex(listener.getsockname()) == errno.EINPROGRESS
    assert late.connect_ex(listener.getsockname()) == errno.EALREADY
    for _ in range(2):
        net.accept(listener)
    wait_for(late, POLLOUT)


def case_shutting_a_listener_down_ends_accept(net):
    listener = net.listener()
    accepting = Background(listener.accept).wait_until_asleep()
    listener.shutdown(SHUT_RDWR)
    with fails("EINVAL"):
        accepting.result()


def case_closing_a_listener_resets_its_queue(net):
    listener, client = net.listener(), net.client()
    client.connect(listener.getsockname())
    listener.close()
    with fails("ECONNRESET"):
        client.recv(1)


def case_options_are_kept_and_inherited(net):
    options = (
        (IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (IPPROTO_TCP, socket.TCP_KEEPIDLE, 77),
        (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (SOL_SOCKET, socket.SO_RCVLOWAT, 5),
    )
    listener = net.listener()
    for option in options:
        listener.setsockopt(*option)
    _, server = net.pair(listener)
    for level, name, value in options:
        assert server.getsockopt(level, name) == value
    assert server.getsockopt(IPPROTO_TCP, socket.TCP_INFO, 1) == b"\1"
    with fails("EINVAL"):
        server.setsockopt(IPPROTO_TCP, socket.TCP_KEEPIDLE, 0)
    with fails("ENOPROTOOPT"):
        server.setsockopt(IPPROTO_TCP, 999, 1)


def case_half_close(net):
    client, server = net.pair()
    client.sendall(b"question")
    client.shutdown(SHUT_WR)
    assert read_to_end(server) == b"question"
    assert events(server) == POLLIN | POLLOUT | POLLRDHUP
    with fails("EPIPE"):
        client.send(b"x")
    server.sendall(b"answer")
    server.close()
    assert read_to_end(client) == b"answer"
    assert events(client) == POLLIN | POLLOUT | POLLRDHUP | POLLHUP


def case_shutdown_ends_calls_that_wait(net):
    client, _ = net.pair()
    reading = Background(client.recv, 1).wait_until_asleep()
    client.shutdown(SHUT_RD)
    assert reading.result() == b""
    flood(client)
    writing = Background(client.sendall, bytes(2**22)).wait_until_asleep()
    client.shutdown(SHUT_WR)
    with fails("EPIPE"):
        writing.result()


def case_a_reset_is_reported_once_after_the_bytes(net):
    client, server = net.pair()
    client.sendall(b"last")
    wait_for(server, POLLIN)
    reset(client)
    wait_for(server, POLLERR)
    assert server.recv(9) == b"last"
    with fails("ECONNRESET"):
        server.recv(1)
    assert server.recv(1) == b""
    with fails("EPIPE"):
        server.send(b"x")


def case_disconnecting_resets(net):
    client, server = net.pair()
    assert ctypes.CDLL(None).connect(client.fileno(), bytes(16), 16) == 0
    with fails("ECONNRESET"):
        server.recv(1)
    client.connect(net.listener().getsockname())


def case_closing_with_bytes_unread_resets(net):
    client, server = net.pair()
    client.sendall(b"x")
    wait_for(server, POLLIN)
    server.close()
    with fails("ECONNRESET"):
        client.recv(1)


def case_writing_to_a_closed_peer_breaks_the_pipe(net):
    client, server = net.pair()
    server.close()
    assert client.recv(1) == b""
    client.send(b"x")
    wait_for(client, POLLERR)
    raised = []
    signal.signal(signal.SIGPIPE, lambda *_: raised.append(True))
    for flags, count in ((socket.MSG_NOSIGNAL, 0), (0, 1)):
        with fails("EPIPE"):
            client.send(b"x", flags)
        eventually(lambda count=count: len(raised) == count)


def case_bytes_outlast_their_socket(net):
    client, server = net.pair()
    sent = flood(client)
    client.close()
    assert read_to_end(server) == sent


def case_linger_waits_for_delivery(net):
    client, server = net.pair()
    sent = flood(client)
    set_linger(client, 1000)
    closing = Background(client.close).wait_until_asleep()
    time.sleep(0.05)
    assert closing.is_alive()
    assert read_to_end(server) == sent
    closing.result()


def case_a_process_that_exits_does_not_linger(net):
    client, server = net.pair()
    sent = flood(client)
    set_linger(client, 1000)
    if not (child := os.fork()):
        signal.pause()
    client.close()
    os.kill(child, signal.SIGKILL)
    Background(os.waitpid, child, 0).result()
    assert read_to_end(server) == sent
