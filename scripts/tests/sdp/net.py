# SPDX-License-Identifier: GPL-2.0
"""Sockets at both ends of a link, and what the cases ask of them."""

import contextlib
import errno
import os
import select
import signal
import socket
import struct
import threading
import time
from socket import SOCK_STREAM, SOL_SOCKET

AF_SDP, SOL_SDP, SDP_ZCOPY_BYTES = 27, 257, 1
KIB, MIB = 2**10, 2**20

#: The seconds within which something that must happen has to.
PATIENCE = 30


class Net:
    """Makes sockets of one protocol, which are closed when the case ends."""

    def __init__(self, undo, is_sdp, client_namespace, client_ip, server_namespace, server_ip):
        self.undo, self.is_sdp = undo, is_sdp
        self.client_namespace, self.client_ip = client_namespace, client_ip
        self.server_namespace, self.server_ip = server_namespace, server_ip
        self.family = socket.AF_INET6 if ":" in server_ip else socket.AF_INET

    def enter(self, namespace):
        with open(namespace) as file:
            os.setns(file)

    def socket(self, namespace, family=None):
        self.enter(namespace)
        family = family or self.family
        if not self.is_sdp:
            return self.undo.enter_context(socket.socket(family))
        fd = socket.socket(AF_SDP, SOCK_STREAM).detach()
        # Python writes addresses for the family that it is told.
        return self.undo.enter_context(socket.socket(family, SOCK_STREAM, 0, fd))

    def client(self):
        return self.socket(self.client_namespace)

    def server(self):
        return self.socket(self.server_namespace)

    def listener(self, backlog=8):
        listener = self.server()
        listener.bind((self.server_ip, 0))
        listener.listen(backlog)
        return listener

    def accept(self, listener):
        wait_for(listener, select.POLLIN)
        return self.undo.enter_context(listener.accept()[0])

    def pair(self, listener=None):
        """A client, and the server's end of its connection."""
        listener, client = listener or self.listener(), self.client()
        client.connect((self.server_ip, listener.getsockname()[1]))
        return client, self.accept(listener)

    def parameter(self, name, value):
        """Holds a parameter of the module at `value`."""
        (module,) = (name for name in os.listdir("/sys/module") if name.startswith("ib_sdp"))

        def exchange(value):
            with open(f"/sys/module/{module}/parameters/{name}", "r+") as file:
                before = file.read()
                file.seek(0)
                file.write(str(value))
            return before

        self.undo.callback(exchange, exchange(value))


class Background(threading.Thread):
    """A call in another thread."""

    def __init__(self, function, *arguments):
        super().__init__(daemon=True)
        self._call = lambda: function(*arguments)
        self._outcome = None
        self.start()

    def run(self):
        try:
            self._outcome = self._call()
        except OSError as error:
            self._outcome = error

    def result(self):
        self.join(PATIENCE)
        assert not self.is_alive(), "the call has not returned"
        if isinstance(self._outcome, OSError):
            raise self._outcome
        return self._outcome

    def interrupt(self):
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.pthread_kill(self.ident, signal.SIGUSR1)

    def wait_until_asleep(self):
        def is_in_socket():
            with open(f"/proc/self/task/{self.native_id}/wchan") as file:
                return file.read() in ("wait_woken", "inet_csk_accept")

        eventually(is_in_socket)
        return self


@contextlib.contextmanager
def fails(*names):
    try:
        yield
    except OSError as error:
        assert errno.errorcode[error.errno] in names, error
    else:
        raise AssertionError(f"no {names}")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def events(sock, wanted=select.POLLIN | select.POLLOUT | select.POLLRDHUP, seconds=0):
    poller = select.poll()
    poller.register(sock, wanted)
    return sum(found for _, found in poller.poll(seconds * 1000))


def wait_for(sock, wanted):
    assert events(sock, wanted, PATIENCE) & wanted


def set_timeout(sock, option, seconds):
    sock.setsockopt(SOL_SOCKET, option, struct.pack("ll", int(seconds), int(seconds % 1 * 1e6)))


def set_linger(sock, seconds):
    sock.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))


def reset(sock):
    set_linger(sock, 0)
    sock.close()


def noise(length):
    """Bytes in which no shift by less than their length goes unnoticed."""
    block = os.urandom(min(length, 4099))
    count = length // len(block) + 1
    return b"".join(number.to_bytes(4) + block for number in range(count))[:length]


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(4 * MIB), b""))


def flood(sock, size=16 * KIB):
    """Sends until no more is taken, and returns what was."""
    sent, block = [], noise(size)
    while events(sock, select.POLLOUT, 0.05):
        with contextlib.suppress(BlockingIOError):
            while True:
                data = len(sent).to_bytes(4) + block
                sent.append(data[: sock.send(data, socket.MSG_DONTWAIT)])
    return b"".join(sent)


def in_place(sock):
    """The bytes that the socket has sent and received without a copy."""
    return struct.unpack("QQ", sock.getsockopt(SOL_SDP, SDP_ZCOPY_BYTES, 16))
