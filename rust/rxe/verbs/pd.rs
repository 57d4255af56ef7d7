// SPDX-License-Identifier: GPL-2.0

//! Protection domains, and advice about the regions in them.

use crate::{
    device::{Device, PdId},
    memory::{self, Region},
    quota::Claim,
    stragglers::Stragglers,
};
use kernel::{prelude::*, sync::Arc};
use kext::BhGuard;
use rdma::{
    mem::{Access, FaultMode},
    work::Sge,
    Advice,
};

pub(crate) struct Pd {
    pub(super) id: PdId,
    /// A kernel user has none: it drains its queues, and destroys handles where it cannot sleep.
    pub(super) stragglers: Option<Arc<Stragglers>>,
    device: Arc<Device>,
    _counted: Claim,
}

impl Pd {
    /// The region that `range` lies in, and its offset there.
    fn find(&self, range: &Sge, write: bool) -> Result<(Arc<Region>, u64)> {
        let bh = BhGuard::new();
        let regions = &self.device.keys.regions;
        let region = regions
            .get(memory::index_of(range.lkey), &bh)
            .ok_or(ENOENT)?;
        let grant = *region
            .lock(&bh)
            .grant_for(range.lkey, self.id)
            .ok_or(ENOENT)?;
        if !grant.access.contains(Access::ON_DEMAND) {
            return Err(EINVAL);
        }
        if write && !grant.access.contains(Access::LOCAL_WRITE) {
            return Err(EPERM);
        }
        let offset = grant
            .locate(range.addr, range.length.into())
            .ok_or(EFAULT)?;
        Ok((region.into(), offset))
    }
}

impl rdma::ProtectionDomain<Device> for Pd {
    fn create(device: &Arc<Device>, kernel: bool) -> Result<Self> {
        Ok(Self {
            _counted: device.pd_quota.claim()?,
            id: device.new_pd(),
            stragglers: (!kernel).then(Stragglers::new).transpose()?,
            device: device.clone(),
        })
    }

    /// The work is the caller's either way, so that it is charged to it and ends with it.
    fn advise(&self, advice: Advice, wait: bool, ranges: &[Sge]) -> Result {
        let write = advice == Advice::PrefetchWrite;
        let mode = match advice {
            Advice::PrefetchNoFault => FaultMode::Snapshot,
            Advice::Prefetch | Advice::PrefetchWrite => FaultMode::Fault,
        };
        for range in ranges {
            let (region, offset) = self.find(range, write)?;
            let result = region.fault_in(offset, range.length as usize, write, mode);
            if wait {
                result?;
            }
        }
        Ok(())
    }
}
