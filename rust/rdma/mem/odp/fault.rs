// SPDX-License-Identifier: GPL-2.0

//! Filling a mirror from the process's page table.

use super::{
    notifier::Subscription,
    page_numbers,
    table::{self, Entry, Leaf, Spare, EVERY_PAGE, LEAF_PAGES},
    width, Mirror,
};
use crate::mem::{charged, span::Traits, FaultMode};
use core::ops::Range;
use kernel::{
    error::to_result,
    mm::MmWithUser,
    page::{PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    time::msecs_to_jiffies,
};
use kext::BhGuard;

/// How long HMM keeps trying while the address space changes under it.
const WALK_TIMEOUT_MS: u32 = 1000;

/// How many walks may be overtaken by an invalidation before their result is stored.
const MAX_WALKS: usize = 1000;

/// Charges this thread's allocations to another address space, for as long as it lives.
struct ChargeTo {
    memcg: *mut sys::mem_cgroup,
    previous: *mut sys::mem_cgroup,
}

impl ChargeTo {
    fn new(mm: &MmWithUser) -> Self {
        // SAFETY: `mm` is valid.
        let memcg = unsafe { sys::rxe_shim_get_memcg(mm.as_raw()) };
        // SAFETY: We hold the cgroup until it is inactive again.
        let previous = unsafe { sys::rxe_shim_set_active_memcg(memcg) };
        Self { memcg, previous }
    }
}

impl Drop for ChargeTo {
    fn drop(&mut self) {
        // SAFETY: This undoes `new`, on the same thread.
        unsafe {
            sys::rxe_shim_set_active_memcg(self.previous);
            sys::rxe_shim_put_memcg(self.memcg);
        }
    }
}

/// One call of [`Mirror::fault_in`], which goes a leaf at a time.
struct Walker<'a> {
    mirror: &'a Mirror,
    subscription: &'a Subscription,
    _live: &'a MmWithUser,
    write: bool,
    mode: FaultMode,
    pfns: KBox<[c_ulong; LEAF_PAGES]>,
    entries: KBox<Leaf>,
    spare: Option<Spare>,
}

impl Mirror {
    /// See [`Region::fault_in`](crate::mem::Region::fault_in).
    pub(in crate::mem) fn fault_in(
        &self,
        offset: u64,
        len: usize,
        write: bool,
        mode: FaultMode,
    ) -> Result {
        let start = self.locate(offset, len, write)?;
        let subscription = self.editor.lock().subscription.clone().ok_or(EFAULT)?;
        let live = subscription.mm.mmget_not_zero().ok_or(EFAULT)?;
        // If the process exits meanwhile, this thread must not be the one that closes its files:
        // destroying its QPs waits for other work of the same queue.
        let live = MmWithUser::into_mmput_async(live);
        let _charge = ChargeTo::new(&live);
        let mut walker = Walker {
            mirror: self,
            subscription: &subscription,
            _live: &live,
            write,
            mode,
            pfns: KBox::init(pin_init::init_zeroed(), charged())?,
            entries: table::new_leaf()?,
            spare: None,
        };
        table::parts(page_numbers(start, len)).try_for_each(|part| walker.mirror_part(part))
    }
}

impl Walker<'_> {
    fn mirror_part(&mut self, part: Range<usize>) -> Result {
        // An edit turns readers away and so sends them here. Needless ones would never stop.
        if self.is_mirrored(part.clone()) {
            return Ok(());
        }
        if self.spare.is_none() {
            self.spare = Some(Spare::new()?);
        }
        for _ in 0..MAX_WALKS {
            let sequence = self.walk(part.clone())?;
            let mut editor = self.mirror.editor.lock();
            if editor.subscription.is_none() {
                return Err(EFAULT);
            }
            // SAFETY: The notifier is inserted, and its callback takes the lock that we hold.
            if unsafe { sys::rxe_shim_interval_read_retry(self.subscription.as_raw(), sequence) } {
                continue;
            }
            // The table is only a cache: starting afresh bounds it and fails nobody.
            if self.mirror.table.read(&BhGuard::new()).is_full() {
                self.mirror.withdraw(&mut editor, EVERY_PAGE);
            }
            self.mirror.edit(&mut editor, |table, _| {
                table.add(part, &self.entries, &mut self.spare);
            });
            return Ok(());
        }
        Err(EBUSY)
    }

    fn is_mirrored(&self, part: Range<usize>) -> bool {
        let traits = self.mirror.table.read(&BhGuard::new()).common_traits(part);
        traits.is_some_and(|traits| traits.writable || !self.write)
    }

    /// Fills `entries` for `part`, and returns the sequence number for which they hold.
    fn walk(&mut self, part: Range<usize>) -> Result<c_ulong> {
        let default_flags = match (self.mode, self.write) {
            (FaultMode::Snapshot, _) => 0,
            (FaultMode::Fault, false) => sys::HMM_PFN_REQ_FAULT,
            (FaultMode::Fault, true) => sys::HMM_PFN_REQ_FAULT | sys::HMM_PFN_REQ_WRITE,
        };
        let pfns = self.pfns.get_mut(..width(&part)).ok_or(EINVAL)?;
        let mut range = sys::hmm_range {
            notifier: self.subscription.as_raw(),
            start: part.start << PAGE_SHIFT,
            end: part.end << PAGE_SHIFT,
            hmm_pfns: pfns.as_mut_ptr(),
            default_flags: default_flags as c_ulong,
            ..Default::default()
        };
        let timeout = msecs_to_jiffies(WALK_TIMEOUT_MS);
        // SAFETY: The notifier covers the range, its address space has a user, and there is a
        // word for each page.
        to_result(unsafe { sys::hmm_range_fault_unlocked_timeout(&mut range, timeout) })?;

        let wanted = Traits {
            writable: self.write,
            persistent: self.mirror.traits.persistent,
        };
        for (entry, &pfn) in self.entries.iter_mut().zip(&*pfns) {
            *entry = match (entry_for(pfn, wanted), self.mode) {
                (None, FaultMode::Fault) => return Err(EFAULT),
                (found, _) => found.unwrap_or_default(),
            };
        }
        Ok(range.notifier_seq)
    }
}

/// The entry for a word of HMM's output, with those of the `wanted` traits that the page has.
fn entry_for(pfn: c_ulong, wanted: Traits) -> Option<Entry> {
    if pfn & sys::HMM_PFN_VALID as c_ulong == 0 {
        return None;
    }
    // SAFETY: A valid word names a page.
    let addr = unsafe { sys::rxe_shim_hmm_pfn_address(pfn) };
    // Unlike pinning, HMM returns pages that were taken out of the linear map (`memfd_secret`).
    let mut probe = 0u8;
    // SAFETY: The destination is valid, and the source need not be.
    if unsafe { sys::copy_from_kernel_nofault((&raw mut probe).cast(), addr, 1) } != 0 {
        return None;
    }
    let traits = Traits {
        writable: wanted.writable && pfn & sys::HMM_PFN_WRITE as c_ulong != 0,
        // SAFETY: The page is in the linear map.
        persistent: wanted.persistent && unsafe { sys::rxe_shim_is_pmem(addr, PAGE_SIZE) },
    };
    Some(Entry::new(addr as usize, traits))
}
