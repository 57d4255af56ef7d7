// SPDX-License-Identifier: GPL-2.0

//! The verbs of a shared receive queue.

use crate::{
    abi,
    device::{Device, PdId},
    quota::Claim,
    receives::Receives,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{ReceiveList, SrqAttributes, SrqChanges, SrqInit, Udata};

pub(crate) struct Srq {
    pub(super) receives: Arc<Receives>,
    pub(super) pd: PdId,
    _counted: Claim,
}

impl rdma::SharedReceiveQueue<Device> for Srq {
    fn create(device: &Arc<Device>, init: SrqInit<'_, Device>) -> Result<Self> {
        let SrqAttributes {
            max_wr,
            max_sge,
            limit,
        } = init.attributes;
        if max_wr == 0 {
            return Err(EINVAL);
        }
        let counted = device.srq_quota.claim()?;
        let udata = init.udata.as_ref();
        let receives = Receives::new(udata, max_wr, max_sge.max(1), Some(init.events))?;
        receives.set_limit(limit);
        if let Some(udata) = udata {
            udata.respond(&abi::SrqCreated {
                ring: receives.mmap_info(),
                ..Default::default()
            })?;
        }
        Ok(Self {
            receives,
            pd: init.pd.id,
            _counted: counted,
        })
    }

    fn attributes(&self) -> SrqAttributes {
        SrqAttributes {
            max_wr: self.receives.capacity(),
            max_sge: self.receives.max_sge(),
            limit: self.receives.limit(),
        }
    }

    fn modify(&self, changes: SrqChanges, udata: Option<Udata<'_>>) -> Result {
        let depth = changes.max_wr.unwrap_or(self.receives.capacity());
        if changes.limit.unwrap_or(self.receives.limit()) > depth {
            return Err(EINVAL);
        }
        if let Some(depth) = changes.max_wr {
            self.receives.resize(depth, udata)?;
        }
        if let Some(limit) = changes.limit {
            self.receives.set_limit(limit);
        }
        Ok(())
    }

    fn post_receive(&self, list: ReceiveList<'_>) -> Result {
        self.receives.post(list)
    }
}
