// SPDX-License-Identifier: GPL-2.0

//! Memory and the driver's record of it, under one lock.

#[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
use super::odp;
use super::{
    memory::{Backing, Mirror},
    pages::PageList,
    span::Traits,
    Access, CopyLock, Fault, FaultMode, Memory, Scatterlist, Span,
};
use core::{
    mem,
    ops::{Deref, DerefMut},
};
use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use kext::{Bh, BhGuard, BhReadGuard, BhWriteGuard};

struct State<T> {
    value: T,
    backing: Backing,
}

/// Registered memory, with a driver value `T` (keys, rights) that changes in step with it.
///
/// Dropping a region of user memory sleeps, unless it has been [released](Self::release).
#[pin_data]
pub struct Region<T> {
    #[pin]
    state: CopyLock<State<T>>,
    /// Has a lock of its own, because a ULP maps from any context, and while the previous pages
    /// are still in use.
    #[pin]
    staged: SpinLockIrq<PageList>,
    traits: Traits,
    mirror: Option<Mirror>,
}

impl<T> Region<T> {
    /// Joins `memory` and `value`.
    pub fn new(memory: Memory, value: T) -> impl PinInit<Self> {
        let Memory {
            backing,
            staged,
            traits,
            mirror,
        } = memory;
        let state = kext::new_bh_rwlock!(State { value, backing }, "rdma::Region::state");
        pin_init!(Self {
            state <- CopyLock::new(state),
            staged <- new_spinlock_irq!(staged, "rdma::Region::staged"),
            traits,
            mirror,
        })
    }

    /// Holds the memory in place, unless a change is waiting. Guards may nest, even those of one
    /// region.
    #[inline]
    pub fn try_hold<'a>(&'a self, bh: &'a Bh) -> Option<ReadGuard<'a, T>> {
        Some(ReadGuard {
            state: self.state.try_hold(bh)?,
            #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
            present: self.mirror.as_ref().and_then(|mirror| mirror.lock(bh)),
        })
    }

    /// Gives a brief look at the value, and none at the memory.
    #[inline]
    pub fn lock<'a>(&'a self, bh: &'a Bh) -> impl Deref<Target = T> + 'a {
        ReadGuard {
            state: self.state.read(bh),
            #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
            present: None,
        }
    }

    /// Waits for the copies in flight, and makes new ones fail meanwhile. So make sure with
    /// [`lock`](Self::lock) first that the change is allowed.
    ///
    /// The caller must hold no guard of any region, or two CPUs can wait for each other.
    pub fn lock_mut<'a>(&'a self, bh: &'a Bh) -> WriteGuard<'a, T> {
        WriteGuard {
            state: self.state.write(bh),
            staged: &self.staged,
        }
    }

    /// Whether the memory, as it was registered, can back the rights in `access`.
    pub fn supports(&self, access: Access) -> bool {
        let needed = Traits::from(access);
        (self.traits.writable || !needed.writable) && (self.traits.persistent || !needed.persistent)
    }

    /// Stages `list` for [`WriteGuard::activate`], from any context, and returns how many of its
    /// entries were taken. Only a fast-registration region has room for any.
    pub fn stage(&self, list: Scatterlist<'_>) -> Result<u32> {
        list.collect_into(&mut self.staged.lock())
    }

    /// Makes the pages of `len` bytes at `offset` present, for writing too if `write`. Sleeps.
    ///
    /// They can be gone again by the time the region is locked. Fails with `EINVAL` unless the
    /// region is paged on demand, and usually with `EFAULT` where the process has no such memory.
    #[cfg_attr(not(CONFIG_INFINIBAND_ON_DEMAND_PAGING), expect(unused_variables))]
    pub fn fault_in(&self, offset: u64, len: usize, write: bool, mode: FaultMode) -> Result {
        match &self.mirror {
            #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
            Some(mirror) => mirror.fault_in(offset, len, write, mode),
            _ => Err(EINVAL),
        }
    }

    /// Waits for the copies in flight and gives the memory back, dirtied, for good. Sleeps.
    pub fn release(&self) {
        let backing = {
            let bh = BhGuard::new();
            let mut state = self.state.write(&bh);
            mem::replace(&mut state.backing, Backing::Released)
        };
        drop(backing);
    }
}

/// Shared access to a [`Region`] and its value.
pub struct ReadGuard<'a, T> {
    state: BhReadGuard<'a, State<T>>,
    #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
    present: Option<odp::Present<'a>>,
}

impl<T> ReadGuard<'_, T> {
    /// The `len` bytes at `offset` from the region's first byte, writable if and only if `write`.
    ///
    /// This checks the memory alone: keys and rights are the driver's.
    #[inline]
    pub fn span(&self, offset: u64, len: usize, write: bool) -> Result<Span<'_>, Fault> {
        match &self.state.backing {
            #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
            Backing::OnDemand(_) => {
                let present = self.present.as_ref().ok_or(Fault::Absent)?;
                present.span(offset, len, write)
            }
            backing => backing.span(offset, len)?.restrict(write),
        }
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.state.value
    }
}

/// Exclusive access to a [`Region`] and its value.
pub struct WriteGuard<'a, T> {
    state: BhWriteGuard<'a, State<T>>,
    staged: &'a SpinLockIrq<PageList>,
}

impl<T> WriteGuard<'_, T> {
    /// Puts the staged pages in use, for a registration request.
    ///
    /// Fails with `EINVAL` unless this is a fast-registration region.
    pub fn activate(&mut self) -> Result {
        let Backing::Fast { pages, active } = &mut self.state.backing else {
            return Err(EINVAL);
        };
        pages.copy_from(&self.staged.lock())?;
        *active = true;
        Ok(())
    }

    /// Takes the pages out of use.
    ///
    /// Fails with `EINVAL` unless this is a fast-registration region.
    pub fn invalidate(&mut self) -> Result {
        let Backing::Fast { active, .. } = &mut self.state.backing else {
            return Err(EINVAL);
        };
        *active = false;
        Ok(())
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state.value
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state.value
    }
}
