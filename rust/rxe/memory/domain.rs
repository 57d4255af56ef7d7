// SPDX-License-Identifier: GPL-2.0

//! Checked access to memory, on behalf of one queue pair.

use super::{index_of, names_window, region, window, Grant, Keys, Paging, Registration};
use crate::device::PdId;
use kernel::{
    prelude::*,
    sync::{atomic::Full, barrier::smp_mb},
};
use kext::{Bh, BhReadGuard};
use rdma::{
    mem::{self, Access, ReadGuard, Span},
    work::{Buffers, Operation, Status},
};
use roce::{
    wire::{Flush, Reth},
    Fault, Iova, Qpn, Rkey,
};

/// A key that has been checked, with the locks that keep it valid.
struct Opened<'a> {
    grant: Grant,
    /// Where in the region the grant starts.
    offset: u64,
    pages: ReadGuard<'a, Registration>,
    window: Option<BhReadGuard<'a, window::State>>,
}

/// The memory of a protection domain, as one queue pair sees it during one run.
///
/// The last key stays open, so the packets of a batch share one lookup and one lock.
pub(crate) struct Domain<'a> {
    keys: &'a Keys,
    pd: PdId,
    qpn: Qpn,
    bh: &'a Bh,
    paging: &'a mut Paging,
    opened: Option<Opened<'a>>,
}

impl<'a> Domain<'a> {
    pub(crate) fn new(
        keys: &'a Keys,
        pd: PdId,
        qpn: Qpn,
        paging: &'a mut Paging,
        bh: &'a Bh,
    ) -> Self {
        Self {
            keys,
            pd,
            qpn,
            bh,
            paging,
            opened: None,
        }
    }

    /// Lets go of the last key. Whoever changes a key must have none open.
    pub(crate) fn close(&mut self) {
        self.opened = None;
    }

    /// A key that is waiting to be changed opens nothing any more.
    fn look_up(&self, key: u32, pd: PdId) -> Option<Opened<'a>> {
        let (keys, bh) = (self.keys, self.bh);
        let mut window = None;
        let mut binding = None;
        if names_window(key) {
            let state = window.insert(keys.windows.peek(index_of(key), bh)?.try_hold(bh)?);
            binding = Some((state.binding).filter(|bound| bound.serves(key, pd, self.qpn))?);
        }
        let index = binding.map_or(index_of(key), |binding| binding.region);
        let pages = keys.regions.peek(index, bh)?.try_hold(bh)?;
        let (grant, offset) = match binding {
            Some(binding) => (binding.grant, binding.offset),
            None => (*pages.grant_for(key, pd)?, 0),
        };
        Some(Opened {
            grant,
            offset,
            pages,
            window,
        })
    }

    /// Opens `key` for `access` to `length` bytes at `iova`, and gives their offset in the region.
    #[inline]
    fn authorise(
        &mut self,
        (key, pd): (u32, PdId),
        iova: u64,
        length: u64,
        access: Access,
    ) -> Result<u64, Fault> {
        if !matches!(&self.opened, Some(opened) if opened.grant.key == key && opened.grant.pd == pd)
        {
            self.close();
            self.opened = self.look_up(key, pd);
        }
        let opened = self.opened.as_ref().ok_or(Fault::Denied)?;
        // A window has no local key.
        let is_local = Access::LOCAL_WRITE.contains(access);
        if !opened.grant.access.contains(access) || is_local && opened.window.is_some() {
            return Err(Fault::Denied);
        }
        let offset = opened.grant.locate(iova, length);
        (offset.and_then(|offset| offset.checked_add(opened.offset))).ok_or(Fault::Denied)
    }

    /// The bytes at `iova`, of which `length` are needed now and `ahead` by the whole transfer.
    #[inline]
    fn span(
        &mut self,
        key: (u32, PdId),
        iova: u64,
        length: u32,
        ahead: u32,
        access: Access,
    ) -> Result<Span<'_>, Fault> {
        let offset = self.authorise(key, iova, length.into(), access)?;
        let opened = self.opened.as_ref().ok_or(Fault::Denied)?;
        let write =
            access.intersects(Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let length = length as usize;
        (opened.pages.span(offset, length, write)).map_err(|fault| match fault {
            mem::Fault::Absent => {
                let index = index_of(opened.pages.grant.key);
                (self.keys.regions.get(index, self.bh)).map_or(Fault::Denied, |region| {
                    self.paging
                        .missed(region, offset, length, ahead.into(), write)
                })
            }
            _ => Fault::Denied,
        })
    }

    /// Checks that the peer has `access` to `range`, which it is about to use.
    pub(crate) fn check_remote(&mut self, range: Reth, access: Access) -> Result<(), Fault> {
        self.paging.expect(range);
        (self.authorise(
            (range.rkey.0, self.pd),
            range.iova.0,
            range.length.into(),
            access,
        ))
        .map(drop)
    }

    /// The `length` bytes at `iova`, if the peer has `access` to them.
    #[inline]
    pub(crate) fn remote(
        &mut self,
        rkey: Rkey,
        iova: Iova,
        length: u32,
        access: Access,
    ) -> Result<Span<'_>, Fault> {
        self.span(
            (rkey.0, self.pd),
            iova.0,
            length,
            self.paging.ahead(rkey, iova),
            access,
        )
    }

    /// Carries out a FLUSH, for which the peer needs `access`.
    pub(crate) fn flush(&mut self, range: Reth, flush: Flush, access: Access) -> Result<(), Fault> {
        let Reth { rkey, iova, length } = range;
        let (mut iova, mut length) = (iova.0, u64::from(length));
        if flush.whole_region {
            Grant { iova, length, .. } = self.look_up(rkey.0, self.pd).ok_or(Fault::Denied)?.grant;
        }
        self.authorise((rkey.0, self.pd), iova, length, access)?;
        smp_mb(Full);
        if flush.persistent {
            let length = length.try_into().map_err(|_| Fault::Denied)?;
            let span = self.span((rkey.0, self.pd), iova, length, length, access)?;
            span.persist().map_err(|_| Fault::Denied)?;
        }
        Ok(())
    }

    /// Checks the local keys of `buffers`, without touching them.
    #[inline]
    pub(crate) fn check_local(&mut self, buffers: Buffers<'_>, write: bool) -> Result<(), Fault> {
        for sge in buffers.iter() {
            if sge.length > 0 && sge.kernel_span().is_none() {
                self.authorise(
                    (sge.lkey, self.pd),
                    sge.addr,
                    sge.length.into(),
                    local_access(write),
                )?;
            }
        }
        Ok(())
    }

    /// Visits the pieces of `length` bytes at `offset` in `buffers`, each with the number of bytes
    /// before it. The keys are those of `pd`, which for a shared receive need not be our own.
    #[inline]
    pub(crate) fn for_each_local(
        &mut self,
        pd: PdId,
        buffers: Buffers<'_>,
        mut offset: u32,
        length: u32,
        write: bool,
        mut visit: impl FnMut(Span<'_>, u32) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut done = 0;
        for sge in buffers.iter() {
            let ahead = sge.length.saturating_sub(offset);
            let size = ahead.min(length.wrapping_sub(done));
            if size > 0 {
                let span = match sge.kernel_span() {
                    Some(span) => span.slice(offset as usize, size as usize).ok(),
                    None => {
                        let iova = sge.addr.checked_add(offset.into()).ok_or(Fault::Denied)?;
                        Some(self.span((sge.lkey, pd), iova, size, ahead, local_access(write))?)
                    }
                };
                visit(span.ok_or(Fault::Denied)?, done)?;
                done = done.wrapping_add(size);
            }
            offset = offset.saturating_sub(sge.length);
        }
        (done == length).then_some(()).ok_or(Fault::Denied)
    }

    /// Invalidates `key`, for the queue pair or for its peer.
    pub(crate) fn invalidate(&mut self, key: u32) -> Result {
        self.close();
        let Self {
            keys, pd, qpn, bh, ..
        } = *self;
        if names_window(key) {
            let window = keys.windows.get(index_of(key), bh).ok_or(EINVAL)?;
            window.invalidate(keys, key, pd, qpn, bh)
        } else {
            let region = keys.regions.get(index_of(key), bh).ok_or(EINVAL)?;
            region::invalidate(&region, key, pd, bh)
        }
    }

    /// Carries out a send request that changes a key. Any other is left alone.
    #[inline]
    pub(crate) fn change_key(&mut self, operation: &Operation) -> Result<(), Status> {
        let Self {
            keys, pd, qpn, bh, ..
        } = *self;
        match *operation {
            Operation::LocalInvalidate { key } => {
                self.invalidate(key).map_err(|_| Status::LocalQpOperation)
            }
            Operation::RegisterMr {
                key,
                access,
                lkey,
                iova,
                length,
            } => {
                self.close();
                let grant = Grant {
                    key,
                    pd,
                    access,
                    iova,
                    length,
                };
                let region = keys.regions.get(index_of(lkey), bh).ok_or(EINVAL);
                (region.and_then(|region| region::register(&region, grant, bh)))
                    .map_err(|_| Status::LocalQpOperation)
            }
            Operation::BindWindow {
                window,
                region,
                key,
                access,
                addr,
                length,
            } => {
                self.close();
                let bind = window::Bind {
                    window,
                    region,
                    key,
                    access,
                    addr,
                    length,
                };
                let window = keys.windows.get(index_of(window), bh).ok_or(EINVAL);
                (window.and_then(|window| window.bind(keys, &bind, pd, qpn, bh)))
                    .map_err(|_| Status::WindowBind)
            }
            _ => Ok(()),
        }
    }
}

fn local_access(write: bool) -> Access {
    if write {
        Access::LOCAL_WRITE
    } else {
        Access::NONE
    }
}
