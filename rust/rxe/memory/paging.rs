// SPDX-License-Identifier: GPL-2.0

//! The pages that a queue pair is waiting for.
//!
//! The data path cannot sleep. It notes what it missed and stalls; a worker faults the pages in and
//! runs the queue pair again, which then simply repeats what it tried.

use super::Region;
use kernel::sync::{Arc, ArcBorrow};
use rdma::mem::FaultMode;
use roce::{wire::Reth, Fault, Iova, Rkey};

/// The most that is faulted in at once. The rest of a transfer is sure to be wanted next.
const MAX_AHEAD: u64 = 1 << 20;

/// Bytes of a region that were absent.
#[derive(Clone)]
pub(crate) struct Miss {
    region: Arc<Region>,
    offset: u64,
    length: usize,
    /// How many bytes from `offset` on the transfer is known to use.
    ahead: u64,
    write: bool,
}

impl Miss {
    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.region, &other.region)
            && (self.offset, self.write) == (other.offset, other.write)
    }

    /// Faults the pages in, and tells whether the process has them. Sleeps.
    pub(crate) fn resolve(&self) -> bool {
        let fault_in = |length| {
            let result = (self.region).fault_in(self.offset, length, self.write, FaultMode::Fault);
            result.is_ok()
        };
        let generous = self.ahead.min(MAX_AHEAD) as usize;
        generous > self.length && fault_in(generous) || fault_in(self.length)
    }
}

#[derive(Default)]
pub(crate) struct Paging {
    wanted: Option<Miss>,
    /// What the process turned out not to have, until the data path has tried it again.
    refused: Option<Miss>,
    /// The range of the peer's latest READ or WRITE.
    expected: Reth,
}

impl Paging {
    pub(super) fn expect(&mut self, range: Reth) {
        self.expected = range;
    }

    /// How many bytes from `iova` on the peer is known to want.
    pub(super) fn ahead(&self, rkey: Rkey, iova: Iova) -> u32 {
        match u32::try_from(iova.0.wrapping_sub(self.expected.iova.0)) {
            Ok(done) if rkey == self.expected.rkey => self.expected.skip(done).length,
            _ => 0,
        }
    }

    /// Notes that `length` bytes at `offset` are absent, and tells what becomes of the access.
    #[cold]
    pub(super) fn missed(
        &mut self,
        region: ArcBorrow<'_, Region>,
        offset: u64,
        length: usize,
        ahead: u64,
        write: bool,
    ) -> Fault {
        let miss = Miss {
            region: region.into(),
            offset,
            length,
            ahead,
            write,
        };
        if self.refused.take_if(|old| old.is_same(&miss)).is_some() {
            return Fault::Denied;
        }
        self.wanted.get_or_insert(miss);
        Fault::Pending
    }

    pub(crate) fn wanted(&self) -> Option<&Miss> {
        self.wanted.as_ref()
    }

    /// The worker is done with `miss`, and `found` it or did not. After a reset, another may be
    /// [`wanted`](Self::wanted) by now.
    pub(crate) fn resolved(&mut self, miss: &Miss, found: bool) {
        let done = self.wanted.take_if(|wanted| wanted.is_same(miss));
        self.refused = done.filter(|_| !found);
    }
}
