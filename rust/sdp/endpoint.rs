// SPDX-License-Identifier: GPL-2.0

//! One end of a connection, and the order in which it spends its credits.

use crate::{
    credits::{Credits, FOR_CONTROL, FOR_PAYLOAD, FOR_UPDATE},
    sink::Sink,
    source::Source,
    Advert, Body, Message, Offer, Violation, MIN_BUFFERS,
};
use core::mem;

/// The credits that giving up an advert can take: one for RdmaRdCompl, and one for SendSM.
const FOR_REPLIES: u16 = 2;

/// The bytes that the owner has accepted for sending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queued {
    /// There are none.
    Nothing,
    /// There are some, which the owner is holding back.
    Held,
    /// The next Data message would have this many.
    Ready(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Outbound {
    Open,
    DisConnOwed,
    Closed,
}

/// One end of a connection.
///
/// A sink that is also sending could spend all its credits on Data, and leave the source waiting
/// for a reply for ever. The rule against that has three parts: replies go before Data; Data
/// leaves two credits for them while an advert is open; and an advert for which they cannot be
/// kept is given up. Without `RULE`, replies wait behind Data. That is for tests, which must hang.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint<const RULE: bool = true> {
    credits: Credits,
    buffer_size: u32,
    source: Option<Source>,
    sink: Option<Sink>,
    outbound: Outbound,
    has_peer_closed: bool,
    is_halted: bool,
    owes_size: bool,
    owes_probe: bool,
}

impl<const RULE: bool> Endpoint<RULE> {
    /// Starts a connection. All the buffers of our offer must be posted.
    pub fn new(ours: &Offer, theirs: &Offer) -> Self {
        Self {
            credits: Credits::new(ours, theirs),
            buffer_size: ours.buffer_size,
            source: None,
            sink: None,
            outbound: Outbound::Open,
            has_peer_closed: false,
            is_halted: false,
            owes_size: false,
            owes_probe: false,
        }
    }

    /// Takes the next message. If it is accepted, its payload is the next bytes of the stream.
    ///
    /// A buffer without payload must be [reposted](Self::repost) at once. After an error, the
    /// owner must [`abort`](Self::abort).
    pub fn receive(&mut self, message: &Message) -> Result<(), Violation> {
        self.credits.receive(message)?;
        let moves_stream = message.has_bytes() || message.body == Body::DisConn;
        if moves_stream && (self.has_peer_closed || self.sink.is_some()) {
            return Err(Violation::Order);
        }
        match message.body {
            Body::SrcAvail(advert) => {
                self.sink = Some(Sink::new(advert, message.payload)?);
                // Adverts have crossed, and each sender may be waiting for the other to read.
                if self.source.is_some() {
                    self.decline();
                }
            }
            // Messages arrive in order, so an advert that is open is an earlier one.
            Body::SrcAvailCancel => self.decline(),
            Body::RdmaRdCompl(_) | Body::SendSm => {
                if let Some(source) = &mut self.source {
                    source.reply(message)?;
                }
            }
            Body::ChRcvBuf(_) => self.owes_size = true,
            Body::DisConn => self.has_peer_closed = true,
            Body::AbortConn => self.halt(),
            Body::Data | Body::ChRcvBufAck(_) => {}
        }
        Ok(())
    }

    /// Takes note that a receive buffer has been posted again.
    pub fn repost(&mut self) {
        self.credits.repost();
    }

    /// Returns whether the peer may be unable to send until the owner has emptied a buffer.
    pub fn is_full(&self) -> bool {
        self.credits.posted() < MIN_BUFFERS
    }

    /// Returns the next message, which the owner must send. Call it only when that cannot fail for
    /// want of memory: what is owed stays owed until then.
    pub fn transmit(&mut self, queued: Queued) -> Option<Message> {
        if self.is_halted || self.is_finished() {
            return None;
        }
        let credits = self.credits.available();
        let for_data = match RULE && self.sink.is_some() {
            true => FOR_PAYLOAD + FOR_REPLIES,
            false => FOR_PAYLOAD,
        };
        let is_data_stuck = matches!(queued, Queued::Ready(_)) && credits < for_data;
        if RULE && (is_data_stuck || credits < FOR_UPDATE + FOR_REPLIES) {
            self.decline();
        }

        if let Some(body) = self.take_control(queued) {
            return Some(self.credits.spend(body, 0));
        }
        let payload = match queued {
            Queued::Ready(length) if !is_data_stuck && self.is_stream_free() => length,
            _ if credits >= FOR_UPDATE && self.credits.is_update_due() => 0,
            _ => return None,
        };
        Some(self.credits.spend(Body::Data, payload))
    }

    fn take_control(&mut self, queued: Queued) -> Option<Body> {
        if self.credits.available() < FOR_CONTROL {
            return None;
        }
        if RULE || queued == Queued::Nothing {
            if let Some((reply, is_last)) = self.sink.as_mut().and_then(Sink::take_reply) {
                self.sink.take_if(|_| is_last);
                return Some(reply);
            }
        }
        if let Some(source) = &mut self.source {
            if let Some(cancel) = source.take_cancel() {
                return Some(cancel);
            }
        } else if self.outbound == Outbound::DisConnOwed && queued == Queued::Nothing {
            self.outbound = Outbound::Closed;
            return Some(Body::DisConn);
        }
        if mem::take(&mut self.owes_size) {
            return Some(Body::ChRcvBufAck(self.buffer_size));
        }
        mem::take(&mut self.owes_probe).then_some(Body::Data)
    }

    fn is_stream_free(&self) -> bool {
        self.source.is_none() && self.outbound != Outbound::Closed
    }

    /// Returns whether [`advertise`](Self::advertise) would succeed.
    pub fn can_advertise(&self, queued: Queued) -> bool {
        queued == Queued::Nothing
            && !self.is_halted
            && self.outbound == Outbound::Open
            && self.source.is_none()
            && self.sink.is_none()
            && self.credits.available() >= FOR_PAYLOAD
    }

    /// Returns the SrcAvail for the next bytes of the stream, with the first `inline` as payload.
    pub fn advertise(&mut self, queued: Queued, advert: Advert, inline: u32) -> Option<Message> {
        (self.can_advertise(queued) && inline < advert.length).then(|| {
            let message = self.credits.spend(Body::SrcAvail(advert), inline);
            self.source = Some(Source::new(&message, advert.length));
            message
        })
    }

    /// Returns whether the stream is waiting for an advert of ours. The owner must queue nothing.
    pub fn is_advertising(&self) -> bool {
        self.source.is_some()
    }

    /// Asks the peer to stop reading our advert. The outcome follows whether or not it reads.
    pub fn cancel(&mut self) {
        if let Some(source) = &mut self.source {
            source.cancel();
        }
    }

    /// Returns how many bytes of our advert the peer has, once it will read no more.
    pub fn outcome(&self) -> Option<u32> {
        self.source.as_ref()?.outcome()
    }

    /// Lets the stream go on from the byte that the [`outcome`](Self::outcome) names.
    pub fn end_advert(&mut self) {
        self.source.take_if(|source| source.outcome().is_some());
    }

    /// Returns whether the peer is waiting for us to answer an advert.
    pub fn is_offered(&self) -> bool {
        self.sink.is_some()
    }

    /// Returns how many bytes a READ could fetch now. They follow all the payload so far.
    pub fn readable(&self) -> u32 {
        self.sink.as_ref().map_or(0, Sink::readable)
    }

    /// Returns what to READ, which is `room` bytes at most.
    pub fn start_read(&mut self, room: u32) -> Option<Advert> {
        self.sink.as_mut()?.start_read(room)
    }

    /// Takes note that the READ has completed.
    pub fn finish_read(&mut self) {
        if let Some(sink) = &mut self.sink {
            sink.finish_read();
        }
    }

    /// Gives up the peer's advert, if there is one. What has not been read arrives as Data.
    pub fn decline(&mut self) {
        if let Some(sink) = &mut self.sink {
            sink.decline();
        }
    }

    /// Makes an empty message owed, which the transport will report if it cannot deliver.
    pub fn probe(&mut self) {
        self.owes_probe = true;
    }

    /// Ends our stream after what is queued.
    pub fn close(&mut self) {
        if self.outbound == Outbound::Open {
            self.outbound = Outbound::DisConnOwed;
        }
    }

    /// Returns whether our DisConn has been sent.
    pub fn has_closed(&self) -> bool {
        self.outbound == Outbound::Closed
    }

    /// Returns whether the peer's stream has ended in good order.
    pub fn has_peer_closed(&self) -> bool {
        self.has_peer_closed
    }

    /// Returns whether both streams have.
    pub fn is_finished(&self) -> bool {
        self.has_closed() && self.has_peer_closed
    }

    /// Halts, and returns the AbortConn if there is credit for it.
    pub fn abort(&mut self) -> Option<Message> {
        let can_send = !self.is_halted && self.credits.available() >= FOR_CONTROL;
        self.halt();
        can_send.then(|| self.credits.spend(Body::AbortConn, 0))
    }

    /// Sends and reads nothing more, as when the queue pair has gone.
    pub fn halt(&mut self) {
        self.is_halted = true;
        self.sink = None;
    }
}
