// SPDX-License-Identifier: GPL-2.0

//! The messages of an open connection. Each fills one SEND.

use crate::{
    bytes::{Bsdh, Reader},
    Violation,
};

/// The bytes before the payload of a Data message.
pub const DATA_HEAD: usize = 16;
/// The bytes before the payload of a SrcAvail. No message has more.
pub const ADVERT_HEAD: usize = 32;
const NUMBER_HEAD: usize = 20;

const DIS_CONN: u8 = 0x02;
const ABORT_CONN: u8 = 0x03;
const SEND_SM: u8 = 0x04;
const RDMA_RD_COMPL: u8 = 0x06;
const SRC_AVAIL_CANCEL: u8 = 0x08;
const CH_RCV_BUF: u8 = 0x0b;
const CH_RCV_BUF_ACK: u8 = 0x0c;
const SRC_AVAIL: u8 = 0xfe;
const DATA: u8 = 0xff;

/// Memory of the source's that the sink may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Advert {
    /// The number of bytes.
    pub length: u32,
    /// The key that opens them.
    pub rkey: u32,
    /// The address of the first.
    pub address: u64,
}

/// What a message says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Body {
    /// Bytes of the stream. With none, it only grants credit.
    Data,
    /// The next bytes of the stream can be read. The first of them are the payload.
    SrcAvail(Advert),
    /// The source wants its advert back.
    SrcAvailCancel,
    /// The sink has read so many more bytes.
    RdmaRdCompl(u32),
    /// The sink will read no more of the advert.
    SendSm,
    /// The sender would like receive buffers of this size.
    ChRcvBuf(u32),
    /// The size that the receive buffers have.
    ChRcvBufAck(u32),
    /// The end of the sender's stream.
    DisConn,
    /// A reset.
    AbortConn,
}

impl Body {
    /// Returns the number of bytes before the payload.
    #[inline]
    pub fn head(&self) -> usize {
        match self {
            Self::SrcAvail(_) => ADVERT_HEAD,
            Self::RdmaRdCompl(_) | Self::ChRcvBuf(_) | Self::ChRcvBufAck(_) => NUMBER_HEAD,
            _ => DATA_HEAD,
        }
    }

    fn id(&self) -> u8 {
        match self {
            Self::Data => DATA,
            Self::SrcAvail(_) => SRC_AVAIL,
            Self::SrcAvailCancel => SRC_AVAIL_CANCEL,
            Self::RdmaRdCompl(_) => RDMA_RD_COMPL,
            Self::SendSm => SEND_SM,
            Self::ChRcvBuf(_) => CH_RCV_BUF,
            Self::ChRcvBufAck(_) => CH_RCV_BUF_ACK,
            Self::DisConn => DIS_CONN,
            Self::AbortConn => ABORT_CONN,
        }
    }

    fn read(id: u8, reader: &mut Reader<'_>) -> Result<Self, Violation> {
        Ok(match id {
            DATA => Self::Data,
            SRC_AVAIL => Self::SrcAvail(Advert {
                length: reader.u32()?,
                rkey: reader.u32()?,
                address: u64::from_be_bytes(reader.take()?),
            }),
            SRC_AVAIL_CANCEL => Self::SrcAvailCancel,
            RDMA_RD_COMPL => Self::RdmaRdCompl(reader.u32()?),
            SEND_SM => Self::SendSm,
            CH_RCV_BUF => Self::ChRcvBuf(reader.u32()?),
            CH_RCV_BUF_ACK => Self::ChRcvBufAck(reader.u32()?),
            DIS_CONN => Self::DisConn,
            ABORT_CONN => Self::AbortConn,
            _ => return Err(Violation::Unsupported),
        })
    }
}

/// A message, without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    /// What it says.
    pub body: Body,
    /// The length of the payload.
    pub payload: u32,
    /// How many receive buffers the sender has for the messages after `mseq_ack`.
    pub buffers: u16,
    /// Its number.
    pub mseq: u32,
    /// The number of the last message that the sender has received.
    pub mseq_ack: u32,
}

impl Message {
    /// Reads all that one SEND has brought.
    pub fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        let bsdh = Bsdh::read(&mut reader)?;
        let body = Body::read(bsdh.id, &mut reader)?;
        let may_have_payload = matches!(body, Body::Data | Body::SrcAvail(_));
        if bsdh.length as usize != bytes.len() || !(may_have_payload || reader.0.is_empty()) {
            return Err(Violation::Length);
        }
        Ok(Self {
            body,
            payload: reader.0.len() as u32,
            buffers: bsdh.buffers,
            mseq: bsdh.mseq,
            mseq_ack: bsdh.mseq_ack,
        })
    }

    /// Writes the [head](Body::head) at the start of `bytes`, and returns the whole length.
    pub fn write(&self, bytes: &mut [u8]) -> usize {
        let length = self.payload.saturating_add(self.body.head() as u32);
        let bsdh = Bsdh {
            id: self.body.id(),
            buffers: self.buffers,
            length,
            mseq: self.mseq,
            mseq_ack: self.mseq_ack,
        };
        let mut writer = bsdh.write(bytes);
        match self.body {
            Body::SrcAvail(advert) => {
                writer.u32(advert.length).u32(advert.rkey);
                writer.put(advert.address.to_be_bytes());
            }
            Body::RdmaRdCompl(number) | Body::ChRcvBuf(number) | Body::ChRcvBufAck(number) => {
                writer.u32(number);
            }
            _ => {}
        }
        length as usize
    }

    /// Returns whether it carries or announces bytes of the stream.
    pub(crate) fn has_bytes(&self) -> bool {
        self.payload > 0 || matches!(self.body, Body::SrcAvail(_))
    }
}
