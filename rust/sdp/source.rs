// SPDX-License-Identifier: GPL-2.0

//! The sending end of an advert.

use crate::{credits::precedes, Body, Message, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Open,
    CancelOwed,
    Cancelled,
    /// The sink will not read again.
    Ended,
}

/// An advert of ours, from its sending until the owner has taken the outcome.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    mseq: u32,
    length: u32,
    /// What went in line, and what the sink has reported.
    delivered: u32,
    stage: Stage,
}

impl Source {
    pub(crate) fn new(src_avail: &Message, length: u32) -> Self {
        Self {
            mseq: src_avail.mseq,
            length,
            delivered: src_avail.payload,
            stage: Stage::Open,
        }
    }

    /// Returns how many bytes the sink has, once it will take no more.
    pub(crate) fn outcome(&self) -> Option<u32> {
        (self.stage == Stage::Ended).then_some(self.delivered)
    }

    pub(crate) fn cancel(&mut self) {
        if self.stage == Stage::Open {
            self.stage = Stage::CancelOwed;
        }
    }

    pub(crate) fn take_cancel(&mut self) -> Option<Body> {
        (self.stage == Stage::CancelOwed).then(|| {
            self.stage = Stage::Cancelled;
            Body::SrcAvailCancel
        })
    }

    /// Takes an RdmaRdCompl or a SendSM.
    pub(crate) fn reply(&mut self, reply: &Message) -> Result<(), Violation> {
        // What was sent before this advert arrived is about an earlier one.
        if self.stage == Stage::Ended || precedes(reply.mseq_ack, self.mseq) {
            return Ok(());
        }
        if let Body::RdmaRdCompl(length) = reply.body {
            let delivered = self.delivered.checked_add(length);
            self.delivered =
                (delivered.filter(|&sum| sum <= self.length)).ok_or(Violation::Range)?;
        }
        if reply.body == Body::SendSm || self.delivered == self.length {
            self.stage = Stage::Ended;
        }
        Ok(())
    }
}
