// SPDX-License-Identifier: GPL-2.0

//! The steps of a transfer by RDMA READ. One caller at a time takes them for each direction.

use super::{Phase, Stream, INLINE};
use kernel::{prelude::*, sync::Arc};
use sdp::Advert;
use sock::Events;
use ulp::{Domain, Region, Remote, Role};

/// How far the caller who has a direction to itself has got.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Free,
    Claimed,
    /// The queue pair has the caller's pages.
    Lent,
    /// The queue pair is giving them up.
    Revoked,
    Released,
}

#[derive(Default)]
pub(crate) struct Transfer {
    stage: Stage,
    /// The bytes that READs have moved.
    pub(crate) bytes: u64,
}

impl Transfer {
    pub(crate) fn is_claimed(&self) -> bool {
        self.stage != Stage::Free
    }
}

impl Stream {
    fn transfer(&mut self, role: Role) -> &mut Transfer {
        match role {
            Role::Source => &mut self.source,
            Role::Sink => &mut self.sink,
        }
    }

    fn spare_region(&mut self, role: Role) -> Option<&mut Option<Region>> {
        let [source, sink] = &mut self.wire.as_mut()?.regions;
        Some(if role == Role::Source { source } else { sink })
    }

    /// Keeps other callers out of a direction. Gives the region for it, or the means to make one.
    pub(crate) fn claim(&mut self, role: Role) -> Option<(Arc<Domain>, Option<Region>)> {
        if self.phase != Phase::Open || self.transfer(role).is_claimed() {
            return None;
        }
        let domain = self.wire.as_ref()?.qp.domain().clone();
        self.transfer(role).stage = Stage::Claimed;
        Some((domain, self.spare_region(role)?.take()))
    }

    /// Ends a claim. The region is kept if it can be, since it cannot be dropped under the lock.
    pub(crate) fn unclaim(&mut self, role: Role, region: &mut Option<Region>) {
        self.transfer(role).stage = Stage::Free;
        if let Some(spare) = self.spare_region(role) {
            core::mem::swap(spare, region);
        }
        if role == Role::Sink && self.endpoint.readable() > 0 {
            self.news = self.news | Events::READABLE;
        }
    }

    pub(super) fn can_advertise(&self) -> bool {
        self.endpoint.can_advertise(self.queued())
            && (self.wire.as_ref()).is_some_and(|wire| wire.has_control_buffer())
    }

    /// Advertises a region that starts with `inline`. Gives `None` if that has to wait, and
    /// otherwise whether the queue pair has taken the region.
    pub(crate) fn advertise(&mut self, region: &mut Option<Region>, inline: &[u8]) -> Option<bool> {
        if !self.is_writing() || self.endpoint.is_offered() {
            return Some(false);
        }
        self.is_turn_wanted = !self.can_advertise();
        if self.is_turn_wanted {
            return None;
        }
        if self.try_advertise(region, inline).is_err() {
            self.sever(Some(ECONNABORTED));
        }
        Some(region.is_none())
    }

    fn try_advertise(&mut self, region: &mut Option<Region>, inline: &[u8]) -> Result {
        let queued = self.queued();
        let wire = self.wire.as_mut().ok_or(EINVAL)?;
        let exposed = wire.qp.expose(region)?;
        self.source.stage = Stage::Lent;
        let advert = Advert {
            length: exposed.length,
            rkey: exposed.key,
            address: exposed.address,
        };
        let room = self.outbox.limit.saturating_sub(sdp::ADVERT_HEAD);
        let inline = inline.get(..room).unwrap_or(inline);
        let message = self.endpoint.advertise(queued, advert, inline.len() as u32);
        wire.send_control(&message.ok_or(EINVAL)?, inline)
    }

    /// Takes the pages from the peer as soon as it is done with them.
    pub(super) fn revoke_if_answered(&mut self) {
        if self.source.stage == Stage::Lent && self.endpoint.outcome().is_some() {
            self.source.stage = Stage::Revoked;
            if (self.wire.as_mut()).is_none_or(|wire| wire.qp.revoke().is_err()) {
                self.sever(Some(ECONNABORTED));
            }
        }
    }

    /// Returns whether a sender has nothing more to wait for.
    pub(crate) fn has_returned(&self) -> bool {
        self.source.stage == Stage::Released || self.phase == Phase::Closed
    }

    /// Returns how many bytes of our advert the peer has said that it took.
    pub(crate) fn end_advert(&mut self) -> usize {
        let delivered = self.endpoint.outcome().unwrap_or(0);
        self.endpoint.end_advert();
        let read = u64::from(delivered).saturating_sub(INLINE as u64);
        self.source.bytes = self.source.bytes.wrapping_add(read);
        delivered as usize
    }

    /// Starts a READ into a region of `room` bytes, and returns its length.
    pub(crate) fn read(&mut self, region: &mut Option<Region>, room: usize) -> Option<usize> {
        // Another advert may have come since the caller looked, with bytes before it.
        let wire = self.wire.as_mut().filter(|_| self.unread == 0)?;
        let range = self.endpoint.start_read(room as u32)?;
        let from = Remote {
            address: range.address,
            key: range.rkey,
            length: range.length,
        };
        self.sink.stage = Stage::Lent;
        self.sink.bytes = self.sink.bytes.wrapping_add(range.length.into());
        if wire.qp.read(region, from).is_err() {
            self.sever(Some(ECONNABORTED));
        }
        Some(range.length as usize)
    }

    pub(super) fn released(&mut self, role: Role) {
        self.transfer(role).stage = Stage::Released;
        if role == Role::Sink {
            self.endpoint.finish_read();
        }
        let events = match role {
            Role::Source => Events::WRITABLE,
            Role::Sink => Events::READABLE,
        };
        self.news = self.news | events;
    }

    /// Gives `None` while the device may touch the pages, and then whether it has finished with
    /// them in good order. If not, only the end of the queue pair takes them from it.
    pub(crate) fn reclaim(&mut self, role: Role, region: &mut Option<Region>) -> Option<bool> {
        if self.transfer(role).stage != Stage::Released {
            return (self.phase == Phase::Closed).then_some(false);
        }
        *region = (self.wire.as_mut()).and_then(|wire| wire.qp.take_region(role));
        Some(true)
    }
}
