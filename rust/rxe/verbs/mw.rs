// SPDX-License-Identifier: GPL-2.0

//! The verbs of a memory window.

use super::pd::Pd;
use crate::{
    device::Device,
    memory::{self, Window},
};
use kernel::{prelude::*, sync::Arc};
use kext::BhGuard;
use rdma::MwType;

pub(crate) struct Mw {
    device: Arc<Device>,
    window: Arc<Window>,
    key: u32,
    _findable: kext::Entry<Window>,
}

impl rdma::MemoryWindow<Device> for Mw {
    fn create(device: &Arc<Device>, pd: &Pd, kind: MwType) -> Result<Self> {
        let place = (device.keys.windows.reserve(GFP_KERNEL_ACCOUNT)).map_err(super::exhausted)?;
        let key = memory::first_key(place.index());
        let window = Arc::pin_init(Window::new(kind, pd.id, key), GFP_KERNEL_ACCOUNT)?;
        Ok(Self {
            device: device.clone(),
            _findable: place.publish(window.clone()),
            window,
            key,
        })
    }

    fn rkey(&self) -> u32 {
        self.key
    }

    fn destroy(self) {
        self.window.retire(&self.device.keys, &BhGuard::new());
    }
}
