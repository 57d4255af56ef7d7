// SPDX-License-Identifier: GPL-2.0

//! Hello and HelloAck, which are the private data of the connection manager's REQ and REP.

use crate::{
    bytes::{Bsdh, Reader, Writer},
    Violation, ADVERT_HEAD, MIN_BUFFERS,
};
use core::net::IpAddr;

const HELLO: u8 = 0x00;
const HELLO_ACK: u8 = 0x01;
const VERSION: u8 = 0x22;
const MAX_ADVERTS: u8 = 1;

/// Returns the connection manager's name for a port.
pub fn service_id(port: u16) -> u64 {
    0x1_0000 | u64::from(port)
}

/// What one end says of itself. On its own, it is a HelloAck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// How many receive buffers it has, which is the first grant of credit.
    pub buffers: u16,
    /// The length of each, and so of the longest message that it takes.
    pub buffer_size: u32,
    /// The number before that of its first message. It is zero by custom.
    pub mseq: u32,
}

impl Offer {
    /// Reads a HelloAck.
    pub fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        let (bsdh, _) = read_start(&mut reader, HELLO_ACK)?;
        Self::checked(&bsdh, reader.u32()?)
    }

    /// Returns the HelloAck.
    pub fn to_bytes(&self) -> [u8; 196] {
        let mut bytes = [0; 196];
        self.write_start(&mut bytes, HELLO_ACK, 0)
            .u32(self.buffer_size);
        bytes
    }

    fn checked(bsdh: &Bsdh, buffer_size: u32) -> Result<Self, Violation> {
        if bsdh.buffers < MIN_BUFFERS || buffer_size as usize <= ADVERT_HEAD {
            return Err(Violation::Unsupported);
        }
        Ok(Self {
            buffers: bsdh.buffers,
            buffer_size,
            mseq: bsdh.mseq,
        })
    }

    fn write_start<'a>(&self, bytes: &'a mut [u8], id: u8, ip_version: u8) -> Writer<'a> {
        let bsdh = Bsdh {
            id,
            buffers: self.buffers,
            length: bytes.len() as u32,
            mseq: self.mseq,
            mseq_ack: 0,
        };
        let mut writer = bsdh.write(bytes);
        writer.put([VERSION, ip_version << 4, 0, MAX_ADVERTS]);
        writer
    }
}

/// Reads what the two messages have in common, and returns the header and the IP version.
fn read_start(reader: &mut Reader<'_>, id: u8) -> Result<(Bsdh, u8), Violation> {
    let bsdh = Bsdh::read(reader)?;
    let [version, ip_version, _, max_adverts] = reader.take()?;
    if bsdh.id != id || version >> 4 != VERSION >> 4 || max_adverts == 0 {
        return Err(Violation::Unsupported);
    }
    Ok((bsdh, ip_version >> 4))
}

/// A request for a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    /// The caller's receive buffers.
    pub offer: Offer,
    /// The caller's port.
    pub port: u16,
    /// The caller's address.
    pub source: IpAddr,
    /// The address that it calls, which is of the same family.
    pub destination: IpAddr,
}

impl Hello {
    /// Reads the private data of a REQ.
    pub fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        let mut reader = Reader(bytes);
        let (bsdh, ip_version) = read_start(&mut reader, HELLO)?;
        let _desired_size = reader.u32()?;
        let offer = Offer::checked(&bsdh, reader.u32()?)?;
        let port = reader.u16()?;
        let _reserved = reader.u16()?;
        let mut address = || match (ip_version, reader.take::<16>()?) {
            (4, [.., a, b, c, d]) => Ok(IpAddr::from([a, b, c, d])),
            (6, octets) => Ok(IpAddr::from(octets)),
            _ => Err(Violation::Unsupported),
        };
        Ok(Self {
            offer,
            port,
            source: address()?,
            destination: address()?,
        })
    }

    /// Returns the private data of a REQ.
    pub fn to_bytes(&self) -> [u8; 92] {
        let mut bytes = [0; 92];
        let ip_version = if self.source.is_ipv4() { 4 } else { 6 };
        let size = self.offer.buffer_size;
        let mut writer = self.offer.write_start(&mut bytes, HELLO, ip_version);
        writer.u32(size).u32(size);
        writer.put(self.port.to_be_bytes()).put([0; 2]);
        for address in [&self.source, &self.destination] {
            match address {
                IpAddr::V4(address) => writer.put([0; 12]).put(address.octets()),
                IpAddr::V6(address) => writer.put(address.octets()),
            };
        }
        bytes
    }
}
