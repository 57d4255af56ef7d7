// SPDX-License-Identifier: GPL-2.0

//! RDMA READ: letting the peer read one region, and reading from the peer into another.

use super::{request, Completion, QueuePair, SILENT, SINK_DONE, SOURCE_DONE};
use crate::Region;
use kernel::prelude::*;

/// What a region is used for. A queue pair holds one for each at most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The peer reads it.
    Source,
    /// We read into it.
    Sink,
}

/// Memory as a READ names it.
#[derive(Clone, Copy)]
pub struct Remote {
    /// The address of the first byte.
    pub address: u64,
    /// The key that opens it.
    pub key: u32,
    /// The number of bytes.
    pub length: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The key opens nothing, and no request names the region.
    #[default]
    Idle,
    Registered,
    Invalidating,
}

#[derive(Default)]
pub(super) struct Slot {
    region: Option<Region>,
    key: u32,
    stage: Stage,
}

impl<H> QueuePair<H> {
    fn slot(&mut self, role: Role) -> &mut Slot {
        match role {
            Role::Source => &mut self.source,
            Role::Sink => &mut self.sink,
        }
    }

    /// Takes a region and gives it a new key. Returns the old key, the request that registers the
    /// new one, and how a READ would name the region.
    fn admit(
        &mut self,
        role: Role,
        region: &mut Option<Region>,
    ) -> Result<(u32, sys::ib_reg_wr, Remote)> {
        let filled = |region: &Region| region.filled(&self.domain, role == Role::Sink);
        let mr = region.as_ref().and_then(filled).ok_or(EINVAL)?;
        if self.has_failed || self.slot(role).region.is_some() {
            return Err(EBUSY);
        }
        // SAFETY: The region is valid, and nothing else is using it.
        let (address, length, old_key, key) = unsafe {
            let (length, old_key) = ((*mr).length.try_into()?, (*mr).rkey);
            sys::rxe_shim_ib_next_key(mr);
            ((*mr).iova, length, old_key, (*mr).rkey)
        };
        let slot = self.slot(role);
        (slot.region, slot.key, slot.stage) = (region.take(), key, Stage::Registered);
        let access = match role {
            Role::Source => sys::IB_ACCESS_REMOTE_READ,
            Role::Sink => sys::IB_ACCESS_LOCAL_WRITE,
        };
        let register = sys::ib_reg_wr {
            wr: request(sys::IB_WR_REG_MR, SILENT),
            mr,
            key,
            access: access as c_int,
        };
        let remote = Remote {
            address,
            key,
            length,
        };
        Ok((old_key, register, remote))
    }

    /// Posts a registration, and the requests that are chained to it.
    ///
    /// When the C Soft-RoCE driver retransmits, it repeats a registration that stands behind the
    /// lost packet, and fails. An invalidation waits there for all that is before it, so one of the
    /// old key goes first.
    ///
    /// # Safety
    ///
    /// The requests must be valid, and name only memory that the slots keep until they complete.
    unsafe fn register(&mut self, old_key: u32, register: &mut sys::ib_reg_wr) -> Result {
        let mut first = request(sys::IB_WR_LOCAL_INV, SILENT);
        first.ex.invalidate_rkey = old_key;
        first.next = core::ptr::from_mut(register).cast();
        // SAFETY: The queue pair is valid, and the caller vouches for the requests.
        self.posted(unsafe { sys::rxe_shim_ib_post_send(self.raw, &first) })
    }

    /// Returns the request whose completion releases a region.
    fn invalidation(&mut self, role: Role) -> sys::ib_send_wr {
        let id = match role {
            Role::Source => SOURCE_DONE,
            Role::Sink => SINK_DONE,
        };
        let mut invalidate = request(sys::IB_WR_LOCAL_INV, id);
        let slot = self.slot(role);
        invalidate.ex.invalidate_rkey = slot.key;
        slot.stage = Stage::Invalidating;
        invalidate
    }

    /// Takes a region of outgoing bytes, and lets the peer read it until [`revoke`](Self::revoke).
    ///
    /// A region that is not fit for that is left where it is, since dropping it would sleep.
    pub fn expose(&mut self, region: &mut Option<Region>) -> Result<Remote> {
        let (old_key, mut register, remote) = self.admit(Role::Source, region)?;
        // SAFETY: The slot keeps the region until it has been invalidated.
        unsafe { self.register(old_key, &mut register) }.map(|()| remote)
    }

    /// Starts to take the exposed region from the peer.
    pub fn revoke(&mut self) -> Result {
        if self.has_failed || self.source.stage != Stage::Registered {
            return Err(EINVAL);
        }
        let invalidate = self.invalidation(Role::Source);
        // SAFETY: The queue pair is valid, and the request names no memory.
        self.posted(unsafe { sys::rxe_shim_ib_post_send(self.raw, &invalidate) })
    }

    /// Takes a region of room for incoming bytes, and reads `from` into its start.
    ///
    /// A region that is not fit for that is left where it is, since dropping it would sleep.
    pub fn read(&mut self, region: &mut Option<Region>, from: Remote) -> Result {
        let (old_key, mut register, to) = self.admit(Role::Sink, region)?;
        let mut invalidate = self.invalidation(Role::Sink);
        invalidate.send_flags |= sys::IB_SEND_FENCE as c_int;
        let mut sge = sys::ib_sge {
            addr: to.address,
            length: from.length.min(to.length),
            // SAFETY: The region is valid, since we hold it.
            lkey: unsafe { (*register.mr).lkey },
        };
        let mut read = sys::ib_rdma_wr {
            wr: request(sys::IB_WR_RDMA_READ, SILENT),
            remote_addr: from.address,
            rkey: from.key,
        };
        (read.wr.sg_list, read.wr.num_sge, read.wr.next) = (&mut sge, 1, &mut invalidate);
        register.wr.next = (&raw mut read).cast();
        // SAFETY: The slot keeps the region until the last of the three has completed, and the
        // READ stays within it.
        unsafe { self.register(old_key, &mut register) }
    }

    pub(super) fn release(&mut self, role: Role) -> Completion {
        self.slot(role).stage = Stage::Idle;
        Completion::Released(role)
    }

    /// Gives a region back, once it has been [released](Completion::Released).
    pub fn take_region(&mut self, role: Role) -> Option<Region> {
        let slot = self.slot(role);
        slot.region.take_if(|_| slot.stage == Stage::Idle)
    }
}
