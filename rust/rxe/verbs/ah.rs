// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use crate::{
    abi,
    device::{Device, PdId},
    path::Path,
    stragglers::Stragglers,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{AddressVector, AhInit};

pub(crate) struct Ah {
    entry: kext::Entry<(PdId, Path)>,
    vector: AddressVector,
    stragglers: Option<Arc<Stragglers>>,
}

impl rdma::AddressHandle<Device> for Ah {
    fn create(device: &Arc<Device>, init: AhInit<'_, Device>) -> Result<Self> {
        let address = Arc::new((init.pd.id, Path::new(device, init.path)?), init.flags)?;
        let place = device
            .addresses
            .reserve(init.flags)
            .map_err(super::exhausted)?;
        if let Some(udata) = init.udata {
            // A provider that has no room for the number would put whole addresses in its
            // requests, and so choose its own source address.
            udata.respond(&abi::AhCreated {
                number: place.index(),
                reserved: 0,
            })?;
        }
        Ok(Self {
            entry: place.publish(address),
            vector: init.path,
            stragglers: init.pd.stragglers.clone(),
        })
    }

    fn number(&self) -> u32 {
        self.entry.index()
    }

    fn path(&self) -> AddressVector {
        self.vector
    }
}

impl Drop for Ah {
    fn drop(&mut self) {
        if let Some(stragglers) = &self.stragglers {
            stragglers.wait();
        }
    }
}
