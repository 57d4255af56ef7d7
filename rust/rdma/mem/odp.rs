// SPDX-License-Identifier: GPL-2.0

//! On-demand paging.
//!
//! A [`Mirror`] is a sparse copy of the process's page table over the region, which HMM fills and
//! one interval notifier empties. Softirqs read it under a spinning lock. An explicit region and
//! an implicit one differ only in their range, and huge pages appear as their base pages.
//!
//! The core's `ib_umem_odp` is not used: its flat list is charged to nobody, is filled outside the
//! lock that guards it, and never dirties pages for a device that has no DMA device.

mod fault;
mod notifier;
mod table;

pub(super) use table::Table;

use super::{
    charged, locate,
    span::{Map, Traits},
    CopyLock, Fault, Span,
};
use core::ops::Range;
use kernel::{
    new_mutex,
    page::{page_align, PAGE_MASK, PAGE_SHIFT},
    prelude::*,
    sync::{Arc, Mutex},
};
use kext::{Bh, BhGuard, BhReadGuard};
use notifier::Subscription;
use table::Leaf;

/// The numbers of the pages that `len` bytes at `addr` touch.
#[inline]
fn page_numbers(addr: usize, len: usize) -> Range<usize> {
    let first = addr >> PAGE_SHIFT;
    match len.checked_sub(1) {
        Some(rest) => first..(addr.saturating_add(rest) >> PAGE_SHIFT).wrapping_add(1),
        None => first..first,
    }
}

/// `range.len()`, without its assertion.
fn width(range: &Range<usize>) -> usize {
    range.end.saturating_sub(range.start)
}

/// What changing the table takes.
struct Editor {
    /// `None` once the region is released, after which the table stays empty.
    subscription: Option<Arc<Subscription>>,
    /// Entries between leaving the table and being dirtied.
    withdrawn: KBox<Leaf>,
}

/// The pages of an on-demand region that are present.
///
/// # Invariants
///
/// `addr + length` can be rounded up to a page. Each entry of `table` is a page that the process
/// has mapped there, with the traits that the entry says.
#[pin_data]
pub(super) struct Mirror {
    addr: usize,
    length: usize,
    traits: Traits,
    #[pin]
    table: CopyLock<Table>,
    /// Reclaim takes this lock, so nothing allocates under it.
    #[pin]
    editor: Mutex<Editor>,
}

impl Mirror {
    /// Holds the present pages in place, unless a change is waiting.
    #[inline]
    pub(super) fn lock<'a>(&'a self, bh: &'a Bh) -> Option<Present<'a>> {
        Some(Present {
            mirror: self,
            table: self.table.try_hold(bh)?,
        })
    }

    /// Changes the table once the copies in flight are done.
    fn edit(&self, editor: &mut Editor, change: impl FnOnce(&mut Table, &mut Leaf)) {
        change(
            &mut self.table.write(&BhGuard::new()),
            &mut editor.withdrawn,
        );
    }

    /// The user's address of `len` bytes at `offset`, if the region allows the access.
    fn locate(&self, offset: u64, len: usize, write: bool) -> Result<usize, Fault> {
        if write && !self.traits.writable {
            return Err(Fault::ReadOnly);
        }
        locate(self.addr, self.length, offset, len)
    }

    /// Forgets the pages with these numbers, and dirties those that were open to writes.
    fn withdraw(&self, editor: &mut Editor, mut pages: Range<usize>) {
        loop {
            // Most changes to an address space concern no page that the device has used.
            let next = self.table.read(&BhGuard::new()).next_part(pages.clone());
            let Some(part) = next else { break };
            pages.start = part.end;
            let count = width(&part);
            self.edit(editor, |table, withdrawn| table.take(part, withdrawn));
            // Dirtying takes locks that are not safe against softirqs, so it cannot happen under
            // the table's. The pages stay mapped, since every invalidation waits for the editor.
            for entry in editor.withdrawn.get(..count).unwrap_or_default() {
                if entry.traits().writable {
                    // SAFETY: The address is that of a mapped page.
                    unsafe { sys::rxe_shim_set_address_dirty(entry.addr() as *const c_void) };
                }
            }
        }
    }
}

/// A locked [`Mirror`].
pub(super) struct Present<'a> {
    mirror: &'a Mirror,
    table: BhReadGuard<'a, Table>,
}

impl Present<'_> {
    /// The `len` bytes at `offset`, writable if and only if `write`.
    pub(super) fn span(&self, offset: u64, len: usize, write: bool) -> Result<Span<'_>, Fault> {
        let start = self.mirror.locate(offset, len, write)?;
        let traits = self.table.common_traits(page_numbers(start, len));
        let traits = traits.ok_or(Fault::Absent)?;
        // SAFETY: Every page is in the table with these traits, and the guard keeps it there.
        let span = unsafe { Span::new(Map::OnDemand(&self.table), start, len, traits) };
        span.restrict(write).map_err(|_| Fault::Absent)
    }
}

/// Keeps a [`Mirror`] subscribed to its address space. Dropping it sleeps.
pub(super) struct Registration(Arc<Mirror>);

impl Registration {
    /// Mirrors `length` bytes at `addr` in the calling process.
    pub(super) fn new(addr: usize, length: usize, traits: Traits) -> Result<Self> {
        let length = match (addr, length) {
            (_, 0) => return Err(EINVAL),
            // Implicit: everything but the last page, which no process has.
            (0, usize::MAX) => PAGE_MASK,
            _ => length,
        };
        let end = addr
            .checked_add(length)
            .and_then(page_align)
            .ok_or(EINVAL)?;
        let editor = Editor {
            subscription: None,
            withdrawn: table::new_leaf()?,
        };
        let mirror = pin_init!(Mirror {
            addr,
            length,
            traits,
            table <- CopyLock::new(kext::new_bh_rwlock!(Table::new(), "rdma::Mirror::table")),
            editor <- new_mutex!(editor, "rdma::Mirror::editor"),
        });
        let mirror = Arc::pin_init(mirror, charged())?;
        let subscription = Subscription::new(mirror.clone(), addr & PAGE_MASK..end)?;
        mirror.editor.lock().subscription = Some(subscription);
        Ok(Self(mirror))
    }

    pub(super) fn mirror(&self) -> Arc<Mirror> {
        self.0.clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let subscription = {
            let mut editor = self.0.editor.lock();
            self.0.withdraw(&mut editor, table::EVERY_PAGE);
            editor.subscription.take()
        };
        // Unsubscribing waits for invalidations, which need the editor.
        drop(subscription);
    }
}
