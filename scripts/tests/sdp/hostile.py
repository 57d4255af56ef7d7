# SPDX-License-Identifier: GPL-2.0
"""A peer that is not ours, and that breaks the protocol or falls silent."""

import os
import signal
import socket
import struct
from select import POLLERR, POLLIN
from socket import IPPROTO_TCP, MSG_WAITALL, SOL_SOCKET

from .net import KIB, Background, events, fails, noise, read_to_end, wait_for
from .peer import (
    ABORT,
    CANCEL,
    DATA,
    DISCONN,
    DREQ,
    RD_COMPL,
    REJ,
    REP,
    SEND_ONLY,
    SEND_SM,
    SINK_AVAIL,
    SRC_AVAIL,
    Peer,
    Wire,
)

SIZE = 8 * KIB


def connected(net, wire=None):
    listener, peer = net.listener(), Peer(wire or Wire(net))
    peer.connect(listener.getsockname()[1])
    return peer, net.accept(listener)


def advert(length=SIZE):
    return struct.pack("!IIQ", length, 0x1234, 0x1000)


def advertised(net, wire=None):
    """Has our socket advertise to the peer."""
    net.parameter("zcopy_threshold", SIZE)
    net.parameter("zcopy_patience", 1_000_000)
    peer, sock = connected(net, wire)
    data = noise(SIZE)
    sending = Background(sock.send, data)
    body = peer.message(SRC_AVAIL)
    length, key, address = struct.unpack_from("!IIQ", body)
    assert length == SIZE and body[16:] and data.startswith(body[16:])
    return peer, sock, data, sending, key, address


def is_reset(sock, after=b""):
    wait_for(sock, POLLERR)
    assert not after or sock.recv(len(after) + 1) == after
    with fails("ECONNRESET"):
        sock.recv(1)


def case_a_peer_that_behaves_is_served(net):
    peer, sock = connected(net)
    assert sock.getpeername() == (net.client_ip, 4321)
    peer.send(DATA, b"question")
    peer.send(DISCONN)
    assert read_to_end(sock) == b"question"
    sock.sendall(b"answer")
    sock.close()
    assert peer.message(DATA) == b"answer"
    peer.message(DISCONN)
    peer.next(DREQ)


def case_bad_hellos_are_rejected(net):
    listener, wire = net.listener(), Wire(net)
    other = socket.inet_aton("192.0.2.99")
    for change in ({"version": 0x11}, {"buffers": 1}, {"source": other}, {"destination": other}):
        peer = Peer(wire)
        assert peer.request(listener.getsockname()[1], peer.hello(**change))[0] == REJ
    assert not events(listener)


def case_bad_messages_get_a_reset(net):
    wire = Wire(net)
    for offend in (
        lambda peer: peer.post(SEND_ONLY, b"short"),
        lambda peer: peer.send(DATA, b"bad", length=99),
        lambda peer: peer.send(DATA, b"again", mseq=1),
        lambda peer: peer.send(DATA, b"gap", mseq=3),
        lambda peer: peer.send(DATA, b"bad", ack=7),
        lambda peer: peer.send(SINK_AVAIL, advert()),
        lambda peer: peer.send(DISCONN, b"more"),
        lambda peer: peer.send(SRC_AVAIL, advert(length=2) + b"long"),
        lambda peer: (peer.send(SRC_AVAIL, advert()), peer.send(SRC_AVAIL, advert() + b"bad")),
        lambda peer: (peer.send(SRC_AVAIL, advert()), peer.send(DATA, b"bad")),
    ):
        peer, sock = connected(net, wire)
        peer.send(DATA, b"good")
        offend(peer)
        peer.message(ABORT)
        peer.next(DREQ)
        is_reset(sock, after=b"good")


def case_a_message_that_is_too_long_gets_a_reset(net):
    peer, sock = connected(net)
    peer.send(DATA, bytes(peer.buffer_size))
    peer.next(DREQ)
    is_reset(sock)


def case_sending_without_credit_gets_a_reset(net):
    peer, sock = connected(net)
    blocks = [noise(3000) for _ in range(peer.credits - 1)]
    for block in blocks:
        peer.send(DATA, block)
    peer.message(ABORT)
    is_reset(sock, after=b"".join(blocks[:-1]))


def case_leaving_without_a_word_is_a_reset(net):
    peer, sock = connected(net)
    peer.manage(DREQ, struct.pack("!III", peer.id, peer.server_id, peer.server_qpn << 8))
    is_reset(sock)


def case_pages_can_be_read_only_while_advertised(net):
    wire = Wire(net)
    for kind, body in ((RD_COMPL, (SIZE - 64).to_bytes(4)), (SEND_SM, b"")):
        peer, _, data, sending, key, address = advertised(net, wire)
        assert address < 4096, "it tells where the kernel's memory is"
        assert peer.read(address + 100, key, 200) == data[100:300]
        peer.send(kind, body)
        # The invalidation completes after the SrcAvail, which the peer has acknowledged.
        assert sending.result() == SIZE
        assert peer.read(address + 100, key, 200) is None


def case_no_more_can_be_read_than_is_advertised(net):
    peer, _, _, sending, key, address = advertised(net)
    assert peer.read(address + SIZE - 1, key, 2) is None
    with fails("ECONNRESET"):
        sending.result()


def case_a_key_is_of_no_use_to_another_peer(net):
    peer, _, _, sending, key, address = advertised(net)
    thief, _ = connected(net, peer.wire)
    assert thief.read(address, key, 100) is None
    peer.send(SEND_SM)
    assert sending.result() == SIZE


def case_reporting_too_much_gets_a_reset(net):
    peer, _, _, sending, _, _ = advertised(net)
    peer.send(RD_COMPL, SIZE.to_bytes(4))
    with fails("ECONNRESET"):
        sending.result()


def case_a_stale_reply_is_ignored(net):
    peer, sock, _, sending, _, _ = advertised(net)
    peer.send(SEND_SM, ack=0)
    peer.send(DATA, b"x")
    wait_for(sock, POLLIN)
    sending.interrupt()
    peer.message(CANCEL)
    peer.send(RD_COMPL, (100).to_bytes(4))
    peer.send(SEND_SM)
    assert sending.result() == 64 + 100


def case_a_sender_can_be_killed_though_its_cancel_is_ignored(net):
    net.parameter("zcopy_threshold", SIZE)
    peer, sock = connected(net)
    if not (child := os.fork()):
        sock.send(bytes(SIZE))
        os._exit(0)
    peer.message(CANCEL)
    os.kill(child, signal.SIGKILL)
    Background(os.waitpid, child, 0).result()
    peer.message(ABORT)


def case_an_advert_that_cannot_be_read_is_a_reset(net):
    peer, sock = connected(net)
    peer.send(SRC_AVAIL, advert() + b"inline")
    reading = Background(sock.recv, SIZE, MSG_WAITALL)
    peer.refuse_read()
    assert reading.result() == b"inline"
    is_reset(sock)


def case_a_closed_socket_does_not_wait_for_ever(net):
    peer, sock = connected(net)
    sock.setsockopt(IPPROTO_TCP, socket.TCP_LINGER2, 1)
    sock.close()
    peer.message(DISCONN)
    peer.message(ABORT)


def case_keepalive_probes(net):
    peer, sock = connected(net)
    sock.setsockopt(SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
    assert peer.message(DATA) == b""


def case_a_silent_peer_times_out(net):
    _, sock = connected(net)
    caller = net.server()
    caller.setsockopt(IPPROTO_TCP, socket.TCP_SYNCNT, 1)
    calling = Background(caller.connect, (net.client_ip, 9))
    sock.sendall(b"anybody there?")
    with fails("ETIMEDOUT"):
        sock.recv(1)
    with fails("ETIMEDOUT"):
        calling.result()


def case_a_caller_that_never_confirms_loses_its_place(net):
    listener, wire = net.listener(backlog=0), Wire(net)
    listener.setsockopt(IPPROTO_TCP, socket.TCP_LINGER2, 1)
    peer = Peer(wire)
    assert peer.request(listener.getsockname()[1], peer.hello())[0] == REP
    peer.message(ABORT)
    peer.next(REJ)
    Peer(wire).connect(listener.getsockname()[1])
    net.accept(listener)


def case_memory_is_bounded(net):
    connected(net)
    net.parameter("memory_limit", 3)
    with fails("ENOBUFS"):
        net.server().connect((net.client_ip, 9))
