// SPDX-License-Identifier: GPL-2.0

//! Two endpoints, their programs and the wire, with an observer that judges each step.
//!
//! A byte is its position in the stream, and so is its address in an advert. The observer counts
//! credits and replies from the messages alone.

use sdp::{Advert, Body, Endpoint, Message, Offer, Queued};
use std::collections::VecDeque;

/// An advert has one byte in line, and two that can be read together or apart.
const ADVERT: u32 = 3;
/// Message numbers wrap around early in every run.
const FIRST_MSEQ: u32 = u32::MAX - 2;

/// What one end has, and what its program may send.
#[derive(Clone, Copy)]
pub struct Plan {
    pub buffers: u16,
    /// Writes of one byte.
    pub writes: u8,
    pub adverts: u8,
    /// Whether it ends its stream.
    pub closes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    // What happens by itself. A `Transmit` that is put off is an allocation that has failed.
    Transmit,
    Deliver,
    FinishRead,
    Return,
    // What a program that reads does.
    Consume,
    StartRead(u32),
    // What a program may or may not do.
    Write,
    Advertise,
    Interrupt,
    /// It peeks, closes, or cannot register its buffer.
    Decline,
    Shutdown,
}

impl Step {
    pub const AUTOMATIC: [Self; 4] = [
        Self::Transmit,
        Self::Deliver,
        Self::FinishRead,
        Self::Return,
    ];
    pub const READING: [Self; 3] = [Self::Consume, Self::StartRead(1), Self::StartRead(2)];
    pub const OPTIONAL: [Self; 5] = [
        Self::Write,
        Self::Advertise,
        Self::Interrupt,
        Self::Decline,
        Self::Shutdown,
    ];
}

/// What the observer can catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Refused,
    Overdrawn,
    WrongReport,
    ReplyOvertaken,
    ReserveSpent,
    ReadAfterAbort,
    WrongByte,
    WrongAdvert,
    ReadUnexposed,
}

/// The observer's record of an advert that has arrived.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Offered {
    number: u8,
    left: u32,
    pub unreported: u32,
    pub declined: bool,
    reading: Option<Advert>,
}

/// A send call that is waiting for its advert.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub mseq: u32,
    pub interrupted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Parcel {
    message: Message,
    first_byte: u32,
    /// The advert that it is about.
    advert: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct End<const RULE: bool> {
    pub endpoint: Endpoint<RULE>,
    writes: u8,
    adverts: u8,
    closes: bool,
    /// The bytes before this one have left, and `queued` more have been accepted.
    pub sent: u32,
    pub queued: u32,
    pub call: Option<Call>,
    pub is_shut: bool,
    /// The bytes before this one have arrived, and the last `held` are still in their buffers.
    pub arrived: u32,
    held: u16,
    pub offered: Option<Offered>,
    inbound: VecDeque<Parcel>,
    pub last_sent: u32,
    pub last_received: u32,
    pub credits: u32,
    granted_up_to: u32,
}

impl<const RULE: bool> End<RULE> {
    pub fn queue(&self) -> Queued {
        match self.queued {
            0 => Queued::Nothing,
            _ => Queued::Ready(1),
        }
    }

    pub fn messages(&self) -> u32 {
        self.last_sent.wrapping_sub(FIRST_MSEQ)
    }

    fn allows(&self, step: Step) -> bool {
        match step {
            Step::Transmit => self.endpoint.clone().transmit(self.queue()).is_some(),
            Step::Deliver => !self.inbound.is_empty(),
            Step::FinishRead => (self.offered.as_ref()).is_some_and(|open| open.reading.is_some()),
            Step::Return => self.endpoint.outcome().is_some(),
            Step::Consume => self.held > 0,
            Step::StartRead(room) => self.held == 0 && self.endpoint.readable() >= room,
            Step::Write => self.writes > 0 && self.call.is_none(),
            Step::Advertise => self.adverts > 0 && self.endpoint.can_advertise(self.queue()),
            Step::Interrupt => self.call.as_ref().is_some_and(|call| !call.interrupted),
            Step::Decline => self.offered.as_ref().is_some_and(|open| !open.declined),
            Step::Shutdown => self.closes && !self.is_shut && self.writes + self.adverts == 0,
        }
    }

    fn decline(&mut self) {
        if let Some(offered) = &mut self.offered {
            offered.declined = true;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World<const RULE: bool> {
    pub ends: [End<RULE>; 2],
    pub fault: Option<Fault>,
}

impl<const RULE: bool> World<RULE> {
    pub fn new(plans: [Plan; 2]) -> Self {
        let offers = plans.map(|plan| Offer {
            buffers: plan.buffers,
            buffer_size: 64,
            mseq: FIRST_MSEQ,
        });
        let ends = [0, 1].map(|side| End {
            endpoint: Endpoint::new(&offers[side], &offers[1 - side]),
            writes: plans[side].writes,
            adverts: plans[side].adverts,
            closes: plans[side].closes,
            sent: 0,
            queued: 0,
            call: None,
            is_shut: false,
            arrived: 0,
            held: 0,
            offered: None,
            inbound: VecDeque::new(),
            last_sent: FIRST_MSEQ,
            last_received: FIRST_MSEQ,
            credits: plans[1 - side].buffers.into(),
            granted_up_to: FIRST_MSEQ.wrapping_add(plans[side].buffers.into()),
        });
        Self { ends, fault: None }
    }

    /// Returns the world after a step at one end, if that step can be taken.
    pub fn after(&self, side: usize, step: Step) -> Option<Self> {
        let mut next = self.ends[side].allows(step).then(|| self.clone())?;
        let [first, second] = &mut next.ends;
        let (end, peer) = match side {
            0 => (first, second),
            _ => (second, first),
        };
        let fault = &mut next.fault;
        Turn { end, peer, fault }.take(step)?;
        Some(next)
    }

    pub fn each(&self, holds: impl Fn(&End<RULE>) -> bool) -> bool {
        self.ends.iter().all(holds)
    }

    /// Whether something holds at each end, or may yet come to hold with no program's help.
    pub fn settles(&self, holds: impl Fn(&End<RULE>) -> bool) -> bool {
        self.each(holds) || self.can_take(&Step::AUTOMATIC)
    }

    pub fn is_all_delivered(&self) -> bool {
        let [a, b] = &self.ends;
        [(a, b), (b, a)].iter().all(|(from, to)| {
            (from.queued == 0 && from.call.is_none() && from.sent == to.arrived)
                && from.is_shut == to.endpoint.has_peer_closed()
        })
    }

    pub fn can_take(&self, steps: &[Step]) -> bool {
        (steps.iter()).any(|&step| self.ends.iter().any(|end| end.allows(step)))
    }
}

struct Turn<'a, const RULE: bool> {
    end: &'a mut End<RULE>,
    peer: &'a mut End<RULE>,
    fault: &'a mut Option<Fault>,
}

impl<const RULE: bool> Turn<'_, RULE> {
    fn require(&mut self, holds: bool, fault: Fault) {
        if !holds {
            self.fault.get_or_insert(fault);
        }
    }

    fn take(&mut self, step: Step) -> Option<()> {
        let end = &mut *self.end;
        match step {
            Step::Transmit => {
                let message = end.endpoint.transmit(end.queue())?;
                end.queued -= message.payload;
                self.send(message);
            }
            Step::Deliver => {
                let parcel = end.inbound.pop_front()?;
                self.deliver(parcel);
            }
            Step::StartRead(room) => {
                let range = end.endpoint.start_read(room)?;
                let open = end.offered.as_mut().filter(|offered| !offered.declined);
                let is_first = open.is_some_and(|open| open.reading.replace(range).is_none());
                self.require(is_first, Fault::ReadAfterAbort);
            }
            Step::FinishRead => self.finish_read()?,
            Step::Return => {
                let delivered = end.endpoint.outcome()?;
                end.endpoint.end_advert();
                end.sent += delivered - 1;
                if !end.call.take()?.interrupted && !end.is_shut {
                    end.queued = ADVERT - delivered;
                }
            }
            Step::Consume => {
                end.held -= 1;
                end.endpoint.repost();
            }
            Step::Write => {
                end.writes -= 1;
                end.queued += 1;
            }
            Step::Advertise => {
                end.adverts -= 1;
                let advert = Advert {
                    length: ADVERT,
                    rkey: end.adverts.into(),
                    address: end.sent.into(),
                };
                let message = end.endpoint.advertise(end.queue(), advert, 1)?;
                end.call = Some(Call {
                    mseq: message.mseq,
                    interrupted: false,
                });
                self.send(message);
            }
            Step::Interrupt => {
                end.call.as_mut()?.interrupted = true;
                end.endpoint.cancel();
            }
            Step::Decline => {
                end.decline();
                end.endpoint.decline();
            }
            Step::Shutdown => {
                end.is_shut = true;
                end.endpoint.close();
            }
        }
        Some(())
    }

    fn send(&mut self, message: Message) {
        let limit = message.mseq_ack.wrapping_add(message.buffers.into());
        let grants_more = std::mem::replace(&mut self.end.granted_up_to, limit) != limit;
        let needed = match message.body {
            _ if message.payload > 0 => 3,
            Body::Data if grants_more => 1,
            _ => 2,
        };
        self.require(self.end.credits >= needed, Fault::Overdrawn);
        self.end.credits = self.end.credits.saturating_sub(1);
        self.end.last_sent = message.mseq;

        let advert = match (message.body, &self.end.offered) {
            (Body::RdmaRdCompl(_) | Body::SendSm, Some(offered)) => offered.number,
            _ => self.end.adverts,
        };
        self.judge_as_sink(&message);
        self.peer.inbound.push_back(Parcel {
            message,
            first_byte: self.end.sent,
            advert,
        });
        self.end.sent += message.payload;
    }

    fn judge_as_sink(&mut self, message: &Message) {
        let Some(mut offered) = self.end.offered.take() else {
            let is_reply = matches!(message.body, Body::RdmaRdCompl(_) | Body::SendSm);
            return self.require(!is_reply, Fault::WrongReport);
        };
        match message.body {
            Body::RdmaRdCompl(length) => {
                let owed = std::mem::take(&mut offered.unreported);
                self.require(length == owed, Fault::WrongReport);
                if offered.left == 0 {
                    return;
                }
            }
            Body::SendSm => {
                self.require(offered.unreported == 0, Fault::ReplyOvertaken);
                return self.require(offered.reading.is_none(), Fault::ReadAfterAbort);
            }
            _ if message.payload > 0 && RULE => {
                let owes_send_sm = offered.declined && offered.reading.is_none();
                let owes = offered.unreported > 0 || owes_send_sm;
                self.require(!owes, Fault::ReplyOvertaken);
                // Two, above the three that Data always leaves.
                self.require(self.end.credits >= 3 + 2, Fault::ReserveSpent);
            }
            _ => {}
        }
        self.end.offered = Some(offered);
    }

    fn deliver(&mut self, parcel: Parcel) {
        let message = parcel.message;
        let accepted = self.end.endpoint.receive(&message).is_ok();
        self.require(accepted, Fault::Refused);
        let end = &mut *self.end;
        end.last_received = message.mseq;
        end.credits = u32::from(message.buffers) - end.last_sent.wrapping_sub(message.mseq_ack);
        match message.payload {
            0 => end.endpoint.repost(),
            _ => end.held += 1,
        }
        match message.body {
            Body::SrcAvail(advert) => {
                end.offered = Some(Offered {
                    number: parcel.advert,
                    left: advert.length - message.payload,
                    unreported: 0,
                    declined: end.call.is_some(),
                    reading: None,
                });
            }
            Body::SrcAvailCancel => {
                end.decline();
                let fits = (end.offered.as_ref()).is_none_or(|open| open.number == parcel.advert);
                self.require(fits, Fault::WrongAdvert);
            }
            Body::RdmaRdCompl(_) | Body::SendSm => {
                let fits = end.call.is_some() && end.adverts == parcel.advert;
                self.require(fits, Fault::WrongAdvert);
            }
            _ => {}
        }
        if message.payload > 0 || message.body == Body::DisConn {
            self.arrive(parcel.first_byte, message.payload);
        }
    }

    fn finish_read(&mut self) -> Option<()> {
        let offered = self.end.offered.as_mut()?;
        let range = offered.reading.take()?;
        offered.left -= range.length;
        offered.unreported += range.length;
        self.end.endpoint.finish_read();

        let source = &self.peer;
        let is_exposed = source.call.is_some()
            && source.endpoint.outcome().is_none()
            && range.rkey == u32::from(source.adverts)
            && range.address as u32 + range.length < source.sent + ADVERT;
        self.require(is_exposed, Fault::ReadUnexposed);
        self.arrive(range.address as u32, range.length);
        Some(())
    }

    fn arrive(&mut self, first_byte: u32, length: u32) {
        self.require(first_byte == self.end.arrived, Fault::WrongByte);
        self.end.arrived += length;
    }
}
