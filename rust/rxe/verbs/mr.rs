// SPDX-License-Identifier: GPL-2.0

//! The verbs of a memory region.

use super::pd::Pd;
use crate::{
    device::Device,
    limits::MAX_FAST_REG_PAGES,
    memory::{self, Grant, Kind, Region, Registration},
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};
use kext::BhGuard;
use rdma::{mem::Access, MrKind, MrRequest};

pub(crate) struct Mr {
    region: Arc<Region>,
    key: u32,
    _findable: kext::Entry<Region>,
}

impl Mr {
    fn wait_for_stragglers(&self) {
        let stragglers = self.region.lock(&BhGuard::new()).stragglers.clone();
        if let Some(stragglers) = stragglers {
            stragglers.wait();
        }
    }
}

impl rdma::MemoryRegion<Device> for Mr {
    type Value = Registration;

    fn create(device: &Arc<Device>, pd: &Pd, request: MrRequest<'_>) -> Result<Self> {
        let access = request.access();
        let (kind, iova, length) = match request.kind() {
            MrKind::User { length, .. } if access.contains(Access::ZERO_BASED) => {
                (Kind::Fixed, 0, length)
            }
            MrKind::User { length, iova, .. } if iova.checked_add(length).is_some() => {
                (Kind::Fixed, iova, length)
            }
            MrKind::Fast { max_pages } if max_pages <= MAX_FAST_REG_PAGES => {
                (Kind::Fast { is_valid: false }, 0, 0)
            }
            MrKind::Dma => (Kind::Fixed, 0, u64::MAX),
            _ => return Err(EINVAL),
        };

        let place = (device.keys.regions.reserve(GFP_KERNEL_ACCOUNT)).map_err(super::exhausted)?;
        let key = memory::first_key(place.index());
        let registration = Registration {
            grant: Grant {
                key,
                pd: pd.id,
                access,
                iova,
                length,
            },
            kind,
            stragglers: pd.stragglers.clone(),
            windows: Atomic::new(0),
        };
        let region = Region::new(request.into_memory()?, registration);
        let region = Arc::pin_init(region, GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            _findable: place.publish(region.clone()),
            region,
            key,
        })
    }

    fn lkey(&self) -> u32 {
        self.key
    }

    fn rkey(&self) -> u32 {
        self.key
    }

    fn region(&self) -> &Region {
        &self.region
    }

    fn modify(&self, pd: Option<&Pd>, access: Option<Access>) -> Result {
        self.wait_for_stragglers();
        let bh = BhGuard::new();
        let is_zero_based = |access: Access| access.contains(Access::ZERO_BASED);
        let mut region = memory::lock_if(&self.region, &bh, |region| {
            region.check_unbound()?;
            match access {
                Some(new) if is_zero_based(new) != is_zero_based(region.grant.access) => {
                    Err(EINVAL)
                }
                _ => Ok(()),
            }
        })?;
        region.grant.access = access.unwrap_or(region.grant.access);
        if let Some(pd) = pd {
            region.grant.pd = pd.id;
            region.stragglers = pd.stragglers.clone();
        }
        Ok(())
    }

    fn retire(&self) -> Result {
        self.wait_for_stragglers();
        let bh = BhGuard::new();
        memory::lock_if(&self.region, &bh, Registration::check_unbound)?.kind = Kind::Retired;
        Ok(())
    }
}
