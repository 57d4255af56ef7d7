// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use super::{index_of, is_backed, Grant};
use crate::{device::PdId, stragglers::Stragglers};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::Bh;
use rdma::mem::{self, Access, WriteGuard};

pub(crate) type Region = mem::Region<Registration>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Valid from its registration to its end.
    Fixed,
    /// Made valid by a work request, and invalid by another.
    Fast { is_valid: bool },
    /// Being destroyed.
    Retired,
}

/// Our record of a region, which changes under the same lock as its pages.
pub(crate) struct Registration {
    pub(crate) grant: Grant,
    pub(crate) kind: Kind,
    /// Those of the protection domain in `grant`.
    pub(crate) stragglers: Option<Arc<Stragglers>>,
    /// How many windows are bound to it. While any is, it can neither change nor go. Unlike the rest,
    /// this changes under the read lock.
    pub(crate) windows: Atomic<u32>,
}

impl Registration {
    /// What `key` opens for a queue pair of `pd`.
    pub(crate) fn grant_for(&self, key: u32, pd: PdId) -> Option<&Grant> {
        let is_valid = matches!(self.kind, Kind::Fixed | Kind::Fast { is_valid: true });
        (is_valid && self.grant.key == key && self.grant.pd == pd).then_some(&self.grant)
    }

    /// Fails with `EBUSY` while a window is bound to the region.
    pub(crate) fn check_unbound(&self) -> Result {
        (self.windows.load(Relaxed) == 0).then_some(()).ok_or(EBUSY)
    }
}

/// Locks `region` for a change that `check` allows. One that it refuses disturbs no traffic.
pub(crate) fn lock_if<'a>(
    region: &'a Region,
    bh: &'a Bh,
    check: impl Fn(&Registration) -> Result,
) -> Result<WriteGuard<'a, Registration>> {
    check(&region.lock(bh))?;
    let region = region.lock_mut(bh);
    check(&region).map(|()| region)
}

/// Makes a fast-registration region answer to `grant`, with the pages that were staged in it.
pub(super) fn register(region: &Region, grant: Grant, bh: &Bh) -> Result {
    let mut region = lock_if(region, bh, |region| {
        let is_allowed = region.kind == (Kind::Fast { is_valid: false })
            && region.grant.pd == grant.pd
            && index_of(region.grant.key) == index_of(grant.key)
            && is_backed(grant.access, grant.access);
        is_allowed.then_some(()).ok_or(EINVAL)
    })?;
    region.activate()?;
    region.kind = Kind::Fast { is_valid: true };
    region.grant = grant;
    if grant.access.contains(Access::ZERO_BASED) {
        region.grant.iova = 0;
    }
    Ok(())
}

/// Ends a fast registration. A region that has none is left as it is, whatever its key was.
pub(super) fn invalidate(region: &Region, key: u32, pd: PdId, bh: &Bh) -> Result {
    let mut region = lock_if(region, bh, |region| match region.kind {
        Kind::Fast { is_valid }
            if region.grant.pd == pd && (!is_valid || region.grant.key == key) =>
        {
            Ok(())
        }
        _ => Err(EINVAL),
    })?;
    region.invalidate()?;
    region.kind = Kind::Fast { is_valid: false };
    Ok(())
}
