// SPDX-License-Identifier: GPL-2.0

//! A stream's queue pair, and the messages that go through it.

use super::{Phase, Segment, Stream};
use crate::{connection::Connection, sizes::Sizes};
use kernel::{prelude::*, sync::Arc};
use kext::Fifo;
use sdp::{Body, Message, Queued, ADVERT_HEAD};
use sock::Events;
use ulp::{Buffer, Completion, Device, QueuePair, Region};

/// The most that a SrcAvail carries in line.
pub(crate) const INLINE: usize = 64;
/// A buffer for any message but Data with a payload.
const CONTROL_SIZE: usize = ADVERT_HEAD + INLINE;
const CONTROL_BUFFERS: u16 = 8;
/// Every so many sends, one asks for a completion. Both kinds of buffer must outnumber them.
const SIGNAL_INTERVAL: u8 = 4;
/// The completions that are taken before the softirq is given back.
const BUDGET: usize = 64;

/// What a stream has of its device. Making or dropping it sleeps.
pub(crate) struct Wire {
    pub(crate) qp: QueuePair<Connection>,
    control: Fifo<Buffer>,
    /// Regions between uses.
    pub(super) regions: [Option<Region>; 2],
    since_signalled: u8,
    /// The signalled sends that have not completed.
    awaited: u16,
}

impl Wire {
    pub(crate) fn new(
        device: Arc<Device>,
        sizes: &Sizes,
        owner: Arc<Connection>,
    ) -> Result<KBox<Self>> {
        let mut control = Fifo::new(CONTROL_BUFFERS.into())?;
        for _ in 0..CONTROL_BUFFERS {
            control.push(Buffer::new(CONTROL_SIZE)?)?;
        }
        let sends = sizes.sends.saturating_add(CONTROL_BUFFERS);
        let this = Self {
            qp: QueuePair::new(device, sends, sizes.receives, owner)?,
            control,
            regions: [None, None],
            since_signalled: 0,
            awaited: 0,
        };
        Ok(KBox::new(this, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn post_receives(&mut self, sizes: &Sizes) -> Result {
        (0..sizes.receives).try_for_each(|_| self.qp.post_receive(Buffer::new(sizes.message)?))
    }

    /// Returns whether a completion is certain to come.
    pub(super) fn is_busy(&self) -> bool {
        self.awaited > 0
    }

    pub(super) fn has_control_buffer(&self) -> bool {
        self.control.front().is_some()
    }

    /// Sends a message whose payload is in place.
    fn send(&mut self, message: &Message, mut buffer: Buffer) -> Result {
        let length = message.write(&mut buffer);
        self.since_signalled = self.since_signalled.saturating_add(1);
        let is_last = matches!(message.body, Body::DisConn | Body::AbortConn);
        let signalled = is_last || self.since_signalled >= SIGNAL_INTERVAL;
        if signalled {
            self.since_signalled = 0;
            self.awaited = self.awaited.saturating_add(1);
        }
        self.qp.post_send(buffer, length, signalled)
    }

    pub(super) fn send_control(&mut self, message: &Message, payload: &[u8]) -> Result {
        let mut buffer = self.control.pop().ok_or(ENOBUFS)?;
        let room = buffer.get_mut(message.body.head()..).unwrap_or_default();
        room.iter_mut()
            .zip(payload)
            .for_each(|(to, from)| *to = *from);
        self.send(message, buffer)
    }
}

impl Stream {
    /// Sends what the protocol allows, and returns whether it has stopped short of that.
    pub(super) fn transmit(&mut self) -> bool {
        let has_more = self.phase == Phase::Open
            && self.try_transmit().unwrap_or_else(|_| {
                self.sever(Some(ECONNABORTED));
                false
            });
        if self.phase == Phase::Open && self.endpoint.is_finished() {
            self.close(None);
        }
        has_more
    }

    fn try_transmit(&mut self) -> Result<bool> {
        loop {
            let queued = self.queued();
            let Some(wire) = self.wire.as_mut().filter(|wire| wire.has_control_buffer()) else {
                return Ok(false);
            };
            match self.endpoint.transmit(queued) {
                None => return Ok(false),
                Some(message) if message.payload == 0 => wire.send_control(&message, &[])?,
                Some(message) => {
                    wire.send(&message, self.outbox.pop().ok_or(EINVAL)?)?;
                    self.has_progressed = true;
                    // A software device does its work in the post, and the packets go no further
                    // until bottom halves are on again.
                    if self.outbox.has_backlog() {
                        return Ok(true);
                    }
                }
            }
        }
    }

    pub(super) fn queued(&self) -> Queued {
        let is_urgent =
            self.options.no_delay != 0 || self.is_write_shut || self.source.is_claimed();
        self.outbox.queued(is_urgent)
    }

    /// Takes completions, and returns whether there may be more of which no handler will tell.
    pub(crate) fn poll(&mut self) -> bool {
        for _ in 0..BUDGET {
            let Some(wire) = &mut self.wire else {
                return false;
            };
            match wire.qp.poll() {
                Some(Completion::Received(buffer, length)) => self.arrive(buffer, length),
                Some(Completion::Sent(buffer, signalled)) => {
                    wire.awaited = wire.awaited.saturating_sub(signalled.into());
                    match buffer.len() {
                        CONTROL_SIZE => drop(wire.control.push(buffer)),
                        _ => self.outbox.recycle(buffer),
                    }
                }
                Some(Completion::Released(role)) => self.released(role),
                Some(Completion::Failed(error)) => self.sever(Some(error)),
                None if wire.qp.arm() => {}
                None => return false,
            }
        }
        true
    }

    fn arrive(&mut self, buffer: Buffer, length: usize) {
        if self.phase == Phase::Closed {
            return;
        }
        let accepted = Message::parse(buffer.get(..length).unwrap_or_default())
            .and_then(|message| self.endpoint.receive(&message).map(|()| message));
        let Ok(message) = accepted else {
            return self.abort(ECONNRESET);
        };
        match message.body {
            Body::AbortConn => return self.sever(Some(ECONNRESET)),
            Body::DisConn => self.news = self.news | Events::ALL,
            Body::SrcAvail(_) if self.is_read_shut => self.endpoint.decline(),
            Body::SrcAvail(_) => self.news = self.news | Events::READABLE,
            _ => {}
        }
        if message.payload == 0 {
            return self.repost(buffer);
        }
        if self.is_orphan {
            return self.abort(ECONNRESET);
        }
        self.unread = self.unread.saturating_add(message.payload as usize);
        self.news = self.news | Events::READABLE;
        let range = message.body.head()..length;
        let freed = self.inbox.append(Segment { buffer, range });
        self.repost_freed(freed);
    }

    /// Takes the result of [`Inbox::append`](super::Inbox::append).
    pub(super) fn repost_freed(&mut self, freed: Result<Option<Buffer>>) {
        match freed {
            Ok(Some(buffer)) => self.repost(buffer),
            Ok(None) => {}
            Err(_) => self.abort(ECONNABORTED),
        }
    }

    pub(crate) fn repost(&mut self, buffer: Buffer) {
        if let Some(wire) = self.wire.as_mut().filter(|_| self.phase != Phase::Closed) {
            match wire.qp.post_receive(buffer) {
                Ok(()) => self.endpoint.repost(),
                Err(_) => self.sever(Some(ECONNABORTED)),
            }
        }
    }
}
