// SPDX-License-Identifier: GPL-2.0

//! From a [`Header`] to bytes.

use super::icrc::icrc;
use super::opcode::*;
use super::*;

/// The BTH and the longest extended header, that of an atomic request.
const MAX_HEADERS: usize = BTH_LEN + 28;

/// The layout of one packet, ready to be written into a buffer that the device lends.
pub struct Frame {
    headers: [u8; MAX_HEADERS],
    headers_len: usize,
    payload_len: usize,
}

impl Frame {
    /// Lays out a packet with `payload_len` bytes of payload.
    #[inline]
    pub fn new(header: &Header, payload_len: u32) -> Self {
        let mut frame = Self {
            headers: [0; MAX_HEADERS],
            headers_len: 0,
            payload_len: payload_len as usize,
        };
        let pad = (payload_len.wrapping_neg() & 3) as u8;
        let solicited = if header.solicited { SOLICITED } else { 0 };
        let ack_request = if header.ack_request { ACK_REQUEST } else { 0 };

        frame.put([0, solicited | (pad << PAD_SHIFT)]);
        frame.put(DEFAULT_PKEY.to_be_bytes());
        frame.put_tagged(0, header.destination.get());
        frame.put_tagged(ack_request, header.psn.get());
        let code = match header.body {
            Body::Request(request) => frame.request(request),
            Body::Response(response) => frame.response(response),
            Body::CongestionNotice => frame.congestion_notice(),
        };
        frame.headers[0] = code
            | match header.service {
                Service::Rc => RC,
                Service::Uc => UC,
                Service::Ud => UD,
            };
        frame
    }

    /// Becomes the layout of the same packet at `psn`.
    #[inline]
    pub fn renumber(&mut self, psn: Psn) {
        let [_, high, middle, low] = psn.get().to_be_bytes();
        [self.headers[9], self.headers[10], self.headers[11]] = [high, middle, low];
    }

    /// The length of the UDP payload: headers, payload, pad and ICRC.
    #[inline]
    pub fn size(&self) -> usize {
        let unpadded = self.headers_len.wrapping_add(self.payload_len);
        unpadded.wrapping_add(ICRC_LEN + 3) & !3
    }

    /// What a trace shows of the packet.
    pub fn glimpse(&self) -> Glimpse {
        let start = self.headers.first_chunk().copied();
        start.map_or(Glimpse::UNREADABLE, Glimpse::of)
    }

    /// Writes the packet into `buffer`, of [`size`](Self::size) bytes, for the IP and UDP headers
    /// `network`. `fill` supplies the payload. Gives `None` if the buffer or the headers do not fit.
    #[inline]
    pub fn write<C: Crc32, E>(
        &self,
        network: &[u8],
        buffer: &mut [u8],
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Option<Result<(), E>> {
        let (covered, crc) = buffer.split_last_chunk_mut::<ICRC_LEN>()?;
        // Zeroes the pad; the rest of this word is written next.
        *covered.last_chunk_mut()? = [0; 4];
        let (headers, rest) = covered.split_at_mut_checked(self.headers_len)?;
        copy(headers, &self.headers);
        if let Err(error) = fill(rest.get_mut(..self.payload_len)?) {
            return Some(Err(error));
        }
        *crc = icrc::<C>(network, covered)?.to_le_bytes();
        Some(Ok(()))
    }

    /// Appends the extended headers of `request` and returns its opcode.
    #[inline]
    fn request(&mut self, request: Request) -> u8 {
        match request {
            Request::Send { position, trailer } => self.send(position, trailer),
            Request::Datagram {
                qkey,
                source,
                immediate,
            } => {
                self.put(qkey.to_be_bytes());
                self.put_tagged(0, source.get());
                self.send(Position::ONLY, immediate.into())
            }
            Request::Write {
                target,
                last,
                immediate,
            } => self.rdma_write(target, last, immediate),
            Request::Read(range) => {
                self.put_reth(range);
                READ_REQUEST
            }
            Request::Atomic { rkey, iova, atomic } => {
                let (code, swap_or_add, compare) = match atomic {
                    Atomic::CompareSwap { compare, swap } => (COMPARE_SWAP, swap, compare),
                    Atomic::FetchAdd(add) => (FETCH_ADD, add, 0),
                };
                self.put(iova.0.to_be_bytes());
                self.put(rkey.0.to_be_bytes());
                self.put(swap_or_add.to_be_bytes());
                self.put(compare.to_be_bytes());
                code
            }
            Request::AtomicWrite { target, value } => {
                self.put_reth(target);
                self.put(value);
                ATOMIC_WRITE
            }
            Request::Flush { range, flush } => {
                let bit = |set, bit| if set { bit } else { 0 };
                let feth: u32 = bit(flush.global, FLUSH_GLOBAL)
                    | bit(flush.persistent, FLUSH_PERSISTENT)
                    | bit(flush.whole_region, FLUSH_WHOLE_REGION);
                self.put(feth.to_be_bytes());
                self.put_reth(range);
                FLUSH
            }
        }
    }

    #[inline]
    fn send(&mut self, position: Position, trailer: Trailer) -> u8 {
        let [with_earlier, alone] = match trailer {
            _ if !position.last => [SEND_MIDDLE, SEND_FIRST],
            Trailer::None => [SEND_LAST, SEND_ONLY],
            Trailer::Immediate(data) => {
                self.put(data.to_be_bytes());
                [SEND_LAST_IMMEDIATE, SEND_ONLY_IMMEDIATE]
            }
            Trailer::Invalidate(rkey) => {
                self.put(rkey.0.to_be_bytes());
                [SEND_LAST_INVALIDATE, SEND_ONLY_INVALIDATE]
            }
        };
        if position.first {
            alone
        } else {
            with_earlier
        }
    }

    #[inline]
    fn rdma_write(&mut self, target: Option<Reth>, last: bool, immediate: Option<u32>) -> u8 {
        if let Some(target) = target {
            self.put_reth(target);
        }
        let [with_earlier, alone] = match immediate {
            _ if !last => [WRITE_MIDDLE, WRITE_FIRST],
            None => [WRITE_LAST, WRITE_ONLY],
            Some(data) => {
                self.put(data.to_be_bytes());
                [WRITE_LAST_IMMEDIATE, WRITE_ONLY_IMMEDIATE]
            }
        };
        target.map_or(with_earlier, |_| alone)
    }

    /// Appends the extended headers of `response` and returns its opcode.
    #[inline]
    fn response(&mut self, response: Response) -> u8 {
        match response {
            Response::Ack { msn } => {
                self.put_tagged(ACK_WITHOUT_CREDITS, msn);
                ACKNOWLEDGE
            }
            Response::Nak { msn, nak } => {
                let syndrome = match nak {
                    Nak::ReceiverNotReady(timer) => RNR_NAK | timer & SYNDROME_VALUE,
                    Nak::Sequence => NAK_SEQUENCE,
                    Nak::InvalidRequest => NAK_INVALID_REQUEST,
                    Nak::RemoteAccess => NAK_REMOTE_ACCESS,
                    Nak::RemoteOperation => NAK_REMOTE_OPERATION,
                };
                self.put_tagged(syndrome, msn);
                ACKNOWLEDGE
            }
            Response::Read { msn, position } => {
                let code = match position {
                    Position::MIDDLE => return READ_RESPONSE_MIDDLE,
                    Position::FIRST => READ_RESPONSE_FIRST,
                    Position::LAST => READ_RESPONSE_LAST,
                    Position::ONLY => READ_RESPONSE_ONLY,
                };
                self.put_tagged(ACK_WITHOUT_CREDITS, msn);
                code
            }
            Response::Atomic { msn, original } => {
                self.put_tagged(ACK_WITHOUT_CREDITS, msn);
                self.put(original.to_be_bytes());
                ATOMIC_ACKNOWLEDGE
            }
        }
    }

    fn congestion_notice(&mut self) -> u8 {
        self.headers[4] = BACKWARD_CONGESTION;
        self.put([0; CNP_RESERVED]);
        CNP
    }

    #[inline]
    fn put_reth(&mut self, reth: Reth) {
        self.put(reth.iova.0.to_be_bytes());
        self.put(reth.rkey.0.to_be_bytes());
        self.put(reth.length.to_be_bytes());
    }

    /// Appends one byte and a 24-bit number.
    #[inline]
    fn put_tagged(&mut self, tag: u8, number: u32) {
        let [_, high, middle, low] = number.to_be_bytes();
        self.put([tag, high, middle, low]);
    }

    #[inline]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        let free = self.headers.get_mut(self.headers_len..);
        if let Some(field) = free.and_then(<[u8]>::first_chunk_mut) {
            *field = bytes;
            self.headers_len = self.headers_len.wrapping_add(N);
        }
    }
}

/// Copies as much as both slices have.
#[inline]
pub(super) fn copy(to: &mut [u8], from: &[u8]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = *from;
    }
}
