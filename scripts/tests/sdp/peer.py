# SPDX-License-Identifier: GPL-2.0
"""An SDP client made of raw packets, which sends whatever it is told to.

It shares no code with the module. Its namespace must have no RDMA device.
"""

import os
import socket
import struct
import zlib

from .net import PATIENCE

DISCONN, ABORT, SEND_SM, RD_COMPL, CANCEL, SINK_AVAIL, SRC_AVAIL, DATA = (
    *(0x02, 0x03, 0x04, 0x06, 0x08),
    *(0xFD, 0xFE, 0xFF),
)
REQ, REJ, REP, RTU, DREQ = 0x10, 0x12, 0x13, 0x14, 0x15
SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0, 1, 2, 4
READ, READ_ONLY, ACK, UD_SEND = 12, 16, 17, 100
NAK_ACCESS = 0x62

ROCE_PORT = 4791
BUFFERS, BUFFER_SIZE = 16, 4096


class Wire:
    """RoCEv2 over IPv4."""

    def __init__(self, net):
        net.enter(net.client_namespace)
        self.addresses = [socket.inet_aton(ip) for ip in (net.client_ip, net.server_ip)]
        self._to = (net.server_ip, 0)
        self._out = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
        self._in = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        for sock in (self._out, self._in):
            net.undo.enter_context(sock)
        self._in.bind((net.client_ip, ROCE_PORT))
        self._in.settimeout(PATIENCE)

    def send(self, opcode, qpn, psn, body):
        padding = -len(body) % 4
        body += bytes(padding)
        length = 8 + 12 + len(body) + 4

        def packet(ones):
            # The ICRC takes the fields that may change on the way as all ones.
            ip = struct.pack("!BBHHH", 0x45, ones, 20 + length, 1, 0x4000)
            ip += struct.pack("!BBH", 64 | ones, 17, ones * 257) + b"".join(self.addresses)
            udp = struct.pack("!HHHH", 50000, ROCE_PORT, length, ones * 257)
            bth = struct.pack("!BBHII", opcode, padding << 4, 0xFFFF, ones << 24 | qpn, psn)
            return ip + udp + bth + body

        icrc = zlib.crc32(b"\xff" * 8 + packet(0xFF))
        self._out.sendto(packet(0) + icrc.to_bytes(4, "little"), self._to)

    def receive(self):
        """The opcode, the QP, the PSN and the body of the next packet."""
        packet = self._in.recv(9000)
        opcode, flags, _, qpn, psn = struct.unpack_from("!BBHII", packet)
        return opcode, qpn & 0xFFFFFF, psn & 0xFFFFFF, packet[12 : -4 - (flags >> 4 & 3)]


class Peer:
    """One connection."""

    def __init__(self, wire):
        self.wire = wire
        self.id, self.qpn = int.from_bytes(os.urandom(4)), int.from_bytes(os.urandom(2)) + 2
        self.mseq = self.mseq_ack = self._expected = 0
        self.server_id = self.server_qpn = self.psn = self.credits = self.buffer_size = 0

    def hello(self, buffers=BUFFERS, version=0x22, source=None, destination=None):
        ours, theirs = self.wire.addresses
        hello = struct.pack("!BBHIII", 0, 0, buffers, 92, 0, 0)
        hello += struct.pack("!BBxBIIH2x", version, 0x40, 1, BUFFER_SIZE, BUFFER_SIZE, 4321)
        return hello + struct.pack("12x4s12x4s", source or ours, destination or theirs)

    def request(self, port, hello):
        """Sends a REQ, and returns the kind of the answer and the answer."""
        gids = b"".join(bytes(10) + b"\xff\xff" + ip for ip in self.wire.addresses)
        req = struct.pack("!I4xQI4x8x", self.id, 0x10000 + port, self.id)
        # The QP and its READs, the CM's timeouts, a first PSN of zero, the retries and the MTU.
        req += struct.pack(
            "!IIIIHBB", self.qpn << 8 | 4, 4, 20 << 3, 20 << 3 | 7, 0xFFFF, 0x57, 0xF0
        )
        req += b"\xff" * 4 + gids + struct.pack("!IBBBB", 0, 0, 64, 0, 14 << 3) + bytes(44)
        self.manage(REQ, req + hello)
        return self.next(REP, REJ)

    def connect(self, port):
        kind, rep = self.request(port, self.hello())
        assert kind == REP
        self.server_id, qpn, psn = struct.unpack_from("!I8xI4xI", rep)
        self.server_qpn, self.psn = qpn >> 8, psn >> 8
        kind, self.credits, length, self.buffer_size = struct.unpack_from("!BxHI12xI", rep, 36)
        assert (kind, length) == (1, 196)
        self.manage(RTU, struct.pack("!II", self.id, self.server_id))

    def manage(self, kind, body):
        mad = struct.pack("!BBBB4xQH6x", 1, 7, 2, 3, self.id, kind) + body
        self.wire.send(UD_SEND, 1, 0, struct.pack("!II", 0x80010000, 1) + mad.ljust(256, b"\0"))

    def post(self, opcode, body):
        self.wire.send(opcode, self.server_qpn, self.psn, body)
        self.psn = (self.psn + 1) & 0xFFFFFF

    def send(self, kind, body=b"", **changes):
        self.mseq += 1
        fields = {"length": 16 + len(body), "mseq": self.mseq, "ack": self.mseq_ack} | changes
        message = struct.pack("!BxHIII", kind, BUFFERS, *fields.values()) + body
        parts = [message[at : at + 4096] for at in range(0, len(message), 4096)]
        middle = [SEND_MIDDLE] * (len(parts) - 2)
        opcodes = [SEND_FIRST, *middle, SEND_LAST] if parts[1:] else [SEND_ONLY]
        for opcode, part in zip(opcodes, parts, strict=True):
            self.post(opcode, part)

    def read(self, address, key, length):
        """Returns the bytes, or None if access is refused."""
        self.post(READ, struct.pack("!QII", address, key, length))
        kind, body = self.next(READ_ONLY, NAK_ACCESS)
        return body[4:] if kind == READ_ONLY else None

    def next(self, *kinds):
        """Waits for a CM message, a READ's answer or a NAK of one of these kinds."""
        while (event := self._event())[0] not in kinds or event[2]:
            pass
        return event[:2]

    def message(self, kind):
        """Waits for an SDP message of this kind, and returns what follows its header."""
        while (event := self._event())[::2] != (kind, True):
            pass
        return event[1]

    def refuse_read(self):
        while (packet := self.wire.receive())[:2] != (READ, self.qpn):
            pass
        self.wire.send(ACK, self.server_qpn, packet[2], bytes([NAK_ACCESS, 0, 0, 0]))

    def _event(self):
        while True:
            opcode, qpn, psn, body = self.wire.receive()
            if opcode == UD_SEND and body[36:40] == self.id.to_bytes(4):
                return int.from_bytes(body[24:26]), body[32:], False
            if qpn != self.qpn:
                continue
            if opcode != SEND_ONLY:
                return body[0] if opcode == ACK else opcode, body, False
            self.wire.send(ACK, self.server_qpn, psn, b"\x1f\0\0\0")
            if psn == self._expected:
                self._expected += 1
                self.mseq_ack = int.from_bytes(body[8:12])
                return body[0], body[16:], True
