// SPDX-License-Identifier: GPL-2.0

//! The receiving end of an advert.

use crate::{Advert, Body, Violation};

/// An advert of the peer's, from its arrival until our last reply to it has left.
///
/// The replies are not queued anywhere. They follow from these fields, whenever one can be sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sink {
    /// What has neither come in line nor been read.
    rest: Advert,
    /// The length of the READ in flight, or zero.
    reading: u32,
    /// What has been read and not yet reported.
    unreported: u32,
    /// Whether we have given up the rest.
    declined: bool,
}

impl Sink {
    pub(crate) fn new(advert: Advert, inline: u32) -> Result<Self, Violation> {
        if inline >= advert.length || advert.address.checked_add(advert.length.into()).is_none() {
            return Err(Violation::Range);
        }
        let mut sink = Self {
            rest: advert,
            reading: 0,
            unreported: 0,
            declined: false,
        };
        sink.skip(inline);
        Ok(sink)
    }

    fn skip(&mut self, length: u32) {
        self.rest.length = self.rest.length.saturating_sub(length);
        self.rest.address = self.rest.address.saturating_add(length.into());
    }

    /// Returns how much a READ could fetch now.
    pub(crate) fn readable(&self) -> u32 {
        match self.declined || self.is_reading() {
            true => 0,
            false => self.rest.length,
        }
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.reading > 0
    }

    pub(crate) fn start_read(&mut self, room: u32) -> Option<Advert> {
        let length = self.readable().min(room);
        (length > 0).then(|| {
            self.reading = length;
            Advert {
                length,
                ..self.rest
            }
        })
    }

    pub(crate) fn finish_read(&mut self) {
        let length = core::mem::take(&mut self.reading);
        self.skip(length);
        self.unreported = self.unreported.saturating_add(length);
    }

    pub(crate) fn decline(&mut self) {
        self.declined = true;
    }

    /// Takes the next reply that is owed, and tells whether it is the last.
    ///
    /// SendSM makes the source send all that has not been reported, so it waits for the READ in
    /// flight and for the report.
    pub(crate) fn take_reply(&mut self) -> Option<(Body, bool)> {
        match core::mem::take(&mut self.unreported) {
            0 if self.declined && !self.is_reading() => Some((Body::SendSm, true)),
            0 => None,
            length => Some((Body::RdmaRdCompl(length), self.rest.length == 0)),
        }
    }
}
