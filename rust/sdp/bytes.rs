// SPDX-License-Identifier: GPL-2.0

//! Cursors over the big-endian fields of a message.

use crate::Violation;
use core::mem;

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl Reader<'_> {
    pub(crate) fn take<const N: usize>(&mut self) -> Result<[u8; N], Violation> {
        let (field, rest) = self.0.split_first_chunk().ok_or(Violation::Length)?;
        self.0 = rest;
        Ok(*field)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Violation> {
        self.take().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Violation> {
        self.take().map(u32::from_be_bytes)
    }
}

/// Leaves out what does not fit.
pub(crate) struct Writer<'a>(pub(crate) &'a mut [u8]);

impl Writer<'_> {
    pub(crate) fn put<const N: usize>(&mut self, value: [u8; N]) -> &mut Self {
        if let Some((field, rest)) = mem::take(&mut self.0).split_first_chunk_mut() {
            *field = value;
            self.0 = rest;
        }
        self
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.put(value.to_be_bytes())
    }
}

/// The base header, with which every message starts.
pub(crate) struct Bsdh {
    pub(crate) id: u8,
    pub(crate) buffers: u16,
    pub(crate) length: u32,
    pub(crate) mseq: u32,
    pub(crate) mseq_ack: u32,
}

impl Bsdh {
    /// The flags are ignored, so urgent data is delivered in line.
    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        let [id, _flags] = reader.take()?;
        Ok(Self {
            id,
            buffers: reader.u16()?,
            length: reader.u32()?,
            mseq: reader.u32()?,
            mseq_ack: reader.u32()?,
        })
    }

    pub(crate) fn write<'a>(&self, bytes: &'a mut [u8]) -> Writer<'a> {
        let mut writer = Writer(bytes);
        writer.put([self.id, 0]).put(self.buffers.to_be_bytes());
        writer.u32(self.length).u32(self.mseq).u32(self.mseq_ack);
        writer
    }
}
