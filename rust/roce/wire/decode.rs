// SPDX-License-Identifier: GPL-2.0

//! From hostile bytes to a [`Header`].

use super::icrc::icrc;
use super::opcode::*;
use super::*;
use crate::Discard;

/// The queue pair that a packet is for, read before anything has been checked.
#[inline]
pub fn destination(bth: &[u8; BTH_LEN]) -> Qpn {
    Qpn::new(u32::from_be_bytes([0, bth[5], bth[6], bth[7]]))
}

/// What the start of a packet claims, with nothing checked. It is for traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Glimpse {
    pub opcode: u8,
    pub destination: Qpn,
    pub psn: Psn,
    pub ack_request: bool,
    /// The syndrome of a NAK, without the timer of an RNR NAK. Zero in any other packet.
    pub nak: u8,
}

impl Glimpse {
    /// How many bytes it takes. No valid packet is shorter.
    pub const LEN: usize = BTH_LEN + 4;

    /// Stands for a packet that is too short. No opcode has this number.
    pub const UNREADABLE: Self = Self {
        opcode: 0xff,
        destination: Qpn::new(0),
        psn: Psn::new(0),
        ack_request: false,
        nak: 0,
    };

    /// Reads the start of a UDP payload.
    pub fn of(start: [u8; Self::LEN]) -> Self {
        let [bth @ .., syndrome, _, _, _] = start;
        let [opcode, .., ack, _, _, _] = bth;
        Self {
            opcode,
            destination: destination(&bth),
            psn: sequence_number(&bth),
            ack_request: ack & ACK_REQUEST != 0,
            nak: match (opcode, syndrome) {
                (ACKNOWLEDGE, RNR_NAK..=RNR_NAK_LAST) => RNR_NAK,
                (ACKNOWLEDGE, NAK_SEQUENCE..) => syndrome,
                _ => 0,
            },
        }
    }
}

#[inline]
fn sequence_number(bth: &[u8; BTH_LEN]) -> Psn {
    Psn::new(u32::from_be_bytes([0, bth[9], bth[10], bth[11]]))
}

/// Checks the UDP payload `packet`, which came under the IP and UDP headers `network`, and splits
/// it into its transport headers and its own payload.
#[inline]
pub fn decode<'a, C: Crc32>(
    network: &[u8],
    packet: &'a [u8],
) -> Result<(Header, &'a [u8]), Discard> {
    let (covered, sent) = packet
        .split_last_chunk::<ICRC_LEN>()
        .ok_or(Discard::Malformed)?;
    if icrc::<C>(network, covered).ok_or(Discard::Malformed)? != u32::from_le_bytes(*sent) {
        return Err(Discard::BadIcrc);
    }
    Reader(covered).packet()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn packet(mut self) -> Result<(Header, &'a [u8]), Discard> {
        let bth = self.bytes::<BTH_LEN>()?;
        let [opcode, flags, pkey_high, pkey_low, .., ack, _, _, _] = bth;
        if flags & VERSION_MASK != 0 {
            return Err(Discard::Malformed);
        }
        // The top bit tells a full member from a limited one, and a full member takes both.
        if u16::from_be_bytes([pkey_high | 0x80, pkey_low]) != DEFAULT_PKEY {
            return Err(Discard::BadPkey);
        }

        let (service, body) = self.body(opcode)?;
        let pad = usize::from((flags >> PAD_SHIFT) & 3);
        let payload = (self.0.len().checked_sub(pad))
            .and_then(|length| self.0.get(..length))
            .filter(|_| self.0.len() % 4 == 0)
            .ok_or(Discard::Malformed)?;
        let header = Header {
            service,
            destination: destination(&bth),
            psn: sequence_number(&bth),
            solicited: flags & SOLICITED != 0,
            ack_request: ack & ACK_REQUEST != 0,
            body,
        };
        Ok((header, payload))
    }

    #[inline]
    fn body(&mut self, opcode: u8) -> Result<(Service, Body), Discard> {
        let code = opcode & !SERVICE_MASK;
        Ok(match (opcode & SERVICE_MASK, code) {
            (RC, READ_RESPONSE_FIRST..=ATOMIC_ACKNOWLEDGE) => {
                (Service::Rc, Body::Response(self.response(code)?))
            }
            (RC, _) => (Service::Rc, Body::Request(self.request(code)?)),
            (UC, ..=WRITE_ONLY_IMMEDIATE) => (Service::Uc, Body::Request(self.request(code)?)),
            (UD, SEND_ONLY | SEND_ONLY_IMMEDIATE) => {
                let datagram = Request::Datagram {
                    qkey: self.u32()?,
                    source: Qpn::new(self.u32()?),
                    immediate: self.immediate(code)?,
                };
                (Service::Ud, Body::Request(datagram))
            }
            _ if opcode == CNP => {
                self.bytes::<CNP_RESERVED>()?;
                (Service::Rc, Body::CongestionNotice)
            }
            _ => return Err(Discard::UnknownOpcode),
        })
    }

    #[inline]
    fn request(&mut self, code: u8) -> Result<Request, Discard> {
        Ok(match code {
            SEND_FIRST => self.send(Position::FIRST, code)?,
            SEND_MIDDLE => self.send(Position::MIDDLE, code)?,
            SEND_LAST | SEND_LAST_IMMEDIATE | SEND_LAST_INVALIDATE => {
                self.send(Position::LAST, code)?
            }
            SEND_ONLY | SEND_ONLY_IMMEDIATE | SEND_ONLY_INVALIDATE => {
                self.send(Position::ONLY, code)?
            }
            WRITE_FIRST..=WRITE_ONLY_IMMEDIATE => Request::Write {
                target: match code {
                    WRITE_FIRST | WRITE_ONLY | WRITE_ONLY_IMMEDIATE => Some(self.reth()?),
                    _ => None,
                },
                last: code >= WRITE_LAST,
                immediate: self.immediate(code)?,
            },
            READ_REQUEST => Request::Read(self.reth()?),
            COMPARE_SWAP | FETCH_ADD => {
                let (iova, rkey) = (Iova(self.u64()?), Rkey(self.u32()?));
                let (swap, compare) = (self.u64()?, self.u64()?);
                let atomic = match code {
                    COMPARE_SWAP => Atomic::CompareSwap { compare, swap },
                    _ => Atomic::FetchAdd(swap),
                };
                Request::Atomic { rkey, iova, atomic }
            }
            FLUSH => {
                let feth = self.u32()?;
                Request::Flush {
                    flush: Flush {
                        global: feth & FLUSH_GLOBAL != 0,
                        persistent: feth & FLUSH_PERSISTENT != 0,
                        whole_region: feth & FLUSH_WHOLE_REGION != 0,
                    },
                    range: self.reth()?,
                }
            }
            ATOMIC_WRITE => Request::AtomicWrite {
                target: self.reth()?,
                value: self.bytes()?,
            },
            _ => return Err(Discard::UnknownOpcode),
        })
    }

    #[inline]
    fn send(&mut self, position: Position, code: u8) -> Result<Request, Discard> {
        let trailer = match code {
            SEND_LAST_INVALIDATE | SEND_ONLY_INVALIDATE => Trailer::Invalidate(Rkey(self.u32()?)),
            _ => self.immediate(code)?.into(),
        };
        Ok(Request::Send { position, trailer })
    }

    #[inline]
    fn response(&mut self, code: u8) -> Result<Response, Discard> {
        let read = |msn, position| Response::Read { msn, position };
        if code == READ_RESPONSE_MIDDLE {
            return Ok(read(0, Position::MIDDLE));
        }

        let [syndrome, high, middle, low] = self.bytes()?;
        let msn = u32::from_be_bytes([0, high, middle, low]);
        let nak = |nak| Response::Nak { msn, nak };
        Ok(match (code, syndrome) {
            (READ_RESPONSE_FIRST, ..RNR_NAK) => read(msn, Position::FIRST),
            (READ_RESPONSE_LAST, ..RNR_NAK) => read(msn, Position::LAST),
            (READ_RESPONSE_ONLY, ..RNR_NAK) => read(msn, Position::ONLY),
            (ATOMIC_ACKNOWLEDGE, ..RNR_NAK) => Response::Atomic {
                msn,
                original: self.u64()?,
            },
            (_, ..RNR_NAK) => Response::Ack { msn },
            (_, RNR_NAK..=RNR_NAK_LAST) => nak(Nak::ReceiverNotReady(syndrome & SYNDROME_VALUE)),
            (_, NAK_SEQUENCE) => nak(Nak::Sequence),
            (_, NAK_INVALID_REQUEST) => nak(Nak::InvalidRequest),
            (_, NAK_REMOTE_ACCESS) => nak(Nak::RemoteAccess),
            (_, NAK_REMOTE_OPERATION) => nak(Nak::RemoteOperation),
            _ => return Err(Discard::Malformed),
        })
    }

    #[inline]
    fn immediate(&mut self, code: u8) -> Result<Option<u32>, Discard> {
        match code {
            SEND_LAST_IMMEDIATE | SEND_ONLY_IMMEDIATE | WRITE_LAST_IMMEDIATE
            | WRITE_ONLY_IMMEDIATE => self.u32().map(Some),
            _ => Ok(None),
        }
    }

    #[inline]
    fn reth(&mut self) -> Result<Reth, Discard> {
        Ok(Reth {
            iova: Iova(self.u64()?),
            rkey: Rkey(self.u32()?),
            length: self.u32()?,
        })
    }

    #[inline]
    fn u32(&mut self) -> Result<u32, Discard> {
        self.bytes().map(u32::from_be_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Result<u64, Discard> {
        self.bytes().map(u64::from_be_bytes)
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Discard> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Discard::Malformed)?;
        self.0 = rest;
        Ok(*bytes)
    }
}
