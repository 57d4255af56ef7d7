// SPDX-License-Identifier: GPL-2.0

//! Message numbers and credits. A credit is a receive buffer that the other end has posted.

use crate::{Body, Message, Offer, Violation};

/// The last credit is only for a message that grants more.
pub(crate) const FOR_UPDATE: u16 = 1;
/// What any other message without payload needs.
pub(crate) const FOR_CONTROL: u16 = 2;
/// What the protocol demands for payload.
const LEAST_FOR_PAYLOAD: u16 = 3;
/// What we wait for. A reader that has stopped is thus left with three buffers. With two, each
/// update would call for another, and two stopped readers would trade them for ever.
pub(crate) const FOR_PAYLOAD: u16 = 4;

/// With fewer receive buffers, no update is due to a peer that is one short of [`FOR_PAYLOAD`].
pub const MIN_BUFFERS: u16 = 5;

/// Returns whether message `a` came before message `b`.
pub(crate) fn precedes(a: u32, b: u32) -> bool {
    (a.wrapping_sub(b) as i32) < 0
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Credits {
    /// The last message that we have sent.
    sent: u32,
    /// The last of those that the peer has acknowledged.
    acknowledged: u32,
    /// The last message that we have received.
    received: u32,
    /// How many more we may send.
    ours: u16,
    /// How many more the peer may send, once it has all of ours.
    theirs: u16,
    /// The receive buffers that no message up to `received` has filled.
    posted: u16,
}

impl Credits {
    pub(crate) fn new(ours: &Offer, theirs: &Offer) -> Self {
        Self {
            sent: ours.mseq,
            acknowledged: ours.mseq,
            received: theirs.mseq,
            ours: theirs.buffers,
            theirs: ours.buffers,
            posted: ours.buffers,
        }
    }

    pub(crate) fn available(&self) -> u16 {
        self.ours
    }

    pub(crate) fn posted(&self) -> u16 {
        self.posted
    }

    pub(crate) fn repost(&mut self) {
        self.posted = self.posted.saturating_add(1);
    }

    /// Returns whether we have more than one and a half times the buffers that the peer knows of.
    pub(crate) fn is_update_due(&self) -> bool {
        self.posted.saturating_sub(self.theirs) > self.theirs / 2
    }

    pub(crate) fn receive(&mut self, message: &Message) -> Result<(), Violation> {
        let in_flight = self.sent.wrapping_sub(message.mseq_ack);
        if message.mseq != self.received.wrapping_add(1)
            || in_flight > self.sent.wrapping_sub(self.acknowledged)
        {
            return Err(Violation::Sequence);
        }
        let needed = match message.has_bytes() {
            true => LEAST_FOR_PAYLOAD,
            false => FOR_UPDATE,
        };
        if self.theirs < needed {
            return Err(Violation::Credit);
        }
        let ours = u32::from(message.buffers).checked_sub(in_flight);
        self.ours = ours.ok_or(Violation::Credit)? as u16;
        self.theirs = self.theirs.saturating_sub(1);
        self.posted = self.posted.saturating_sub(1);
        self.received = message.mseq;
        self.acknowledged = message.mseq_ack;
        Ok(())
    }

    /// Spends a credit on a message, which grants all that we can.
    pub(crate) fn spend(&mut self, body: Body, payload: u32) -> Message {
        self.sent = self.sent.wrapping_add(1);
        self.ours = self.ours.saturating_sub(1);
        self.theirs = self.posted;
        Message {
            body,
            payload,
            buffers: self.posted,
            mseq: self.sent,
            mseq_ack: self.received,
        }
    }
}
