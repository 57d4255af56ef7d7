// SPDX-License-Identifier: GPL-2.0

//! Memory windows.
//!
//! A window's lock nests outside that of its region, but a direct copy opens a window while it holds
//! the region of its source. So whoever holds a window may lock a region only for reading.

use super::{index_of, is_backed, key_of, Grant, Keys};
use crate::device::PdId;
use kernel::{prelude::*, sync::atomic::Relaxed};
use kext::{new_bh_rwlock, Bh, BhReadGuard, BhWriteGuard};
use rdma::{
    mem::{Access, CopyLock},
    MwType,
};
use roce::Qpn;

#[pin_data]
pub(crate) struct Window {
    kind: MwType,
    pd: PdId,
    #[pin]
    state: CopyLock<State>,
}

pub(super) struct State {
    key: u32,
    pub(super) binding: Option<Binding>,
}

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub(super) grant: Grant,
    /// The region's index, which stays its own while a window is bound to it.
    pub(super) region: u32,
    /// Where in the region the window starts.
    pub(super) offset: u64,
    /// The one queue pair that a window of type 2 serves.
    qpn: Option<Qpn>,
}

impl Binding {
    pub(super) fn serves(&self, key: u32, pd: PdId, qpn: Qpn) -> bool {
        self.grant.key == key && self.grant.pd == pd && self.qpn.is_none_or(|own| own == qpn)
    }
}

/// A request to bind a window.
pub(super) struct Bind {
    /// The window's present key, and the region's.
    pub(super) window: u32,
    pub(super) region: u32,
    /// The consumer's byte of the new key.
    pub(super) key: u8,
    pub(super) access: Access,
    pub(super) addr: u64,
    pub(super) length: u64,
}

impl Window {
    pub(crate) fn new(kind: MwType, pd: PdId, key: u32) -> impl PinInit<Self> {
        pin_init!(Self {
            kind,
            pd,
            state <- CopyLock::new(new_bh_rwlock!(State { key, binding: None })),
        })
    }

    /// Holds the binding in place, unless a change is waiting.
    pub(super) fn try_hold<'a>(&'a self, bh: &'a Bh) -> Option<BhReadGuard<'a, State>> {
        self.state.try_hold(bh)
    }

    /// Locks the window for a change that `is_allowed`. One that is not disturbs no traffic.
    fn lock_if<'a>(
        &'a self,
        bh: &'a Bh,
        is_allowed: impl Fn(&State) -> bool,
    ) -> Result<BhWriteGuard<'a, State>> {
        let may_wait = is_allowed(&self.state.read(bh));
        let state = may_wait.then(|| self.state.write(bh));
        state.filter(|state| is_allowed(state)).ok_or(EINVAL)
    }

    /// Carries out a request of the queue pair `qpn` in `pd`.
    pub(super) fn bind(&self, keys: &Keys, bind: &Bind, pd: PdId, qpn: Qpn, bh: &Bh) -> Result {
        let is_zero_based = bind.access.contains(Access::ZERO_BASED);
        let mut state = self.lock_if(bh, |state| {
            let suits_kind = match self.kind {
                MwType::Type1 => !is_zero_based,
                MwType::Type2 => state.binding.is_none() && bind.length > 0,
            };
            suits_kind && self.pd == pd && state.key == bind.window
        })?;

        let key = key_of(index_of(state.key), bind.key);
        let mut binding = None;
        if bind.length > 0 {
            binding = Some(Binding {
                grant: Grant {
                    key,
                    pd,
                    access: bind.access,
                    iova: if is_zero_based { 0 } else { bind.addr },
                    length: bind.length,
                },
                region: index_of(bind.region),
                offset: hold_region(keys, bind, pd, bh).ok_or(EINVAL)?,
                qpn: (self.kind == MwType::Type2).then_some(qpn),
            });
        }
        state.unbind(keys, bh);
        *state = State { key, binding };
        Ok(())
    }

    /// Unbinds a window of type 2, for the queue pair `qpn` in `pd` or for its peer.
    pub(super) fn invalidate(&self, keys: &Keys, key: u32, pd: PdId, qpn: Qpn, bh: &Bh) -> Result {
        let mut state = self.lock_if(bh, |state| {
            let is_ours = match state.binding {
                Some(binding) => binding.serves(key, pd, qpn),
                None => self.pd == pd && state.key == key,
            };
            is_ours && self.kind == MwType::Type2
        })?;
        state.unbind(keys, bh);
        Ok(())
    }

    /// Unbinds the window for good, as it is destroyed.
    pub(crate) fn retire(&self, keys: &Keys, bh: &Bh) {
        let mut state = self.state.write(bh);
        state.unbind(keys, bh);
        // No window has this key, so a request that has found this one already cannot bind it.
        state.key = 0;
    }
}

impl State {
    fn unbind(&mut self, keys: &Keys, bh: &Bh) {
        let region = self.binding.take().map(|binding| binding.region);
        if let Some(region) = region.and_then(|index| keys.regions.get(index, bh)) {
            region.lock(bh).windows.fetch_sub(1, Relaxed);
        }
    }
}

/// Counts one more window on the region of `bind` if that allows it, and gives the offset in it.
fn hold_region(keys: &Keys, bind: &Bind, pd: PdId, bh: &Bh) -> Option<u64> {
    let region = keys.regions.get(index_of(bind.region), bh)?;
    let region = region.lock(bh);
    let grant = region.grant_for(bind.region, pd)?;
    let offset = grant.locate(bind.addr, bind.length)?;
    if !grant.access.contains(Access::WINDOW_BIND)
        || grant.access.contains(Access::ZERO_BASED)
        || !is_backed(bind.access, grant.access)
    {
        return None;
    }
    region.windows.add(1, Relaxed);
    Some(offset)
}
