// SPDX-License-Identifier: GPL-2.0

//! A device, and those of its ports that need a connection manager.

use crate::{
    counters::{Counters, Tally},
    trace,
};
use cm::{wire::Kind, Gid, Identity};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{atomic::Atomic, new_spinlock_irq, Arc, SpinLockIrq},
};

/// An RDMA device. It can outlive its removal, after which nothing can be sent.
///
/// # Invariants
///
/// `raw` holds a reference to the memory of a device that has been registered. That includes its
/// port data and its caches of GIDs and partition keys.
pub struct Device {
    raw: *mut sys::ib_device,
    ports: KVec<Arc<PortState>>,
}

// SAFETY: The core's functions on a device synchronise themselves.
unsafe impl Send for Device {}

// SAFETY: As above.
unsafe impl Sync for Device {}

/// The two agents of a port.
///
/// # Invariants
///
/// Both are registered.
pub(crate) struct Agents {
    pub(crate) main: *mut sys::ib_mad_agent,
    pub(crate) reply: *mut sys::ib_mad_agent,
}

// SAFETY: An agent belongs to no thread.
unsafe impl Send for Agents {}

#[pin_data]
pub(crate) struct PortState {
    number: u32,
    pub(crate) counters: Counters,
    /// The datagrams that are sent only once, and that the MAD layer has not finished with.
    pub(crate) in_flight: Atomic<u32>,
    #[pin]
    pub(crate) agents: SpinLockIrq<Option<Agents>>,
}

impl Device {
    /// # Safety
    ///
    /// `raw` must be a device that the core is adding to a client.
    pub(crate) unsafe fn new(raw: *mut sys::ib_device) -> Result<Arc<Self>> {
        // SAFETY: The device is valid, and this field is constant.
        let count = unsafe { (*raw).phys_port_cnt };
        let mut ports = KVec::with_capacity(count as usize, GFP_KERNEL)?;
        for index in 0..count {
            let number = index.saturating_add(1);
            // SAFETY: The device has data for this port.
            if unsafe { sys::rxe_shim_rdma_cap_ib_cm(raw, number) } {
                let state = try_pin_init!(PortState {
                    number,
                    counters: Counters::new()?,
                    in_flight: Atomic::new(0),
                    agents <- new_spinlock_irq!(None),
                });
                ports.push_within_capacity(Arc::pin_init(state, GFP_KERNEL)?)?;
            }
        }
        if ports.is_empty() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The device is valid.
        unsafe { sys::rxe_shim_get_ib_device(raw) };
        Ok(Arc::new(Self { raw, ports }, GFP_KERNEL)?)
    }

    pub(crate) fn as_raw(&self) -> *mut sys::ib_device {
        self.raw
    }

    /// Returns what messages say about the device.
    pub fn identity(&self) -> Identity {
        // SAFETY: The device is valid, and these fields are constant.
        unsafe {
            Identity {
                guid: u64::from_be((*self.raw).node_guid),
                ack_delay: (*self.raw).attrs.local_ca_ack_delay,
            }
        }
    }

    pub(crate) fn can_flush(&self) -> bool {
        // SAFETY: The device is valid, and this field is constant.
        let capabilities = unsafe { (*self.raw).attrs.device_cap_flags };
        capabilities & (sys::IB_DEVICE_FLUSH_GLOBAL | sys::IB_DEVICE_FLUSH_PERSISTENT) as u64 != 0
    }

    pub(crate) fn ports(this: &Arc<Self>) -> impl ExactSizeIterator<Item = Port> + '_ {
        this.ports.iter().map(|state| Port {
            device: this.clone(),
            state: state.clone(),
        })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: `raw` holds a reference by the type invariant.
        unsafe { sys::rxe_shim_put_ib_device(self.raw) };
    }
}

/// A port of a [`Device`].
#[derive(Clone)]
pub struct Port {
    pub(crate) device: Arc<Device>,
    pub(crate) state: Arc<PortState>,
}

impl Port {
    pub(crate) fn number(&self) -> u32 {
        self.state.number
    }

    pub(crate) fn is_omni_path(&self) -> bool {
        // SAFETY: The device has data for this port.
        unsafe { sys::rxe_shim_rdma_cap_opa_ah(self.device.raw, self.number()) }
    }

    /// Counts one message that is out of the ordinary.
    pub fn count(&self, tally: Tally, kind: Option<Kind>) {
        self.state.counters.add(tally, kind, 1);
        trace::counted(&self.device, tally, kind);
    }

    /// Returns the port's first GID.
    pub fn gid(&self) -> Option<Gid> {
        let mut gid = sys::ib_gid { raw: [0; 16] };
        // SAFETY: The device is valid, and `gid` can be written.
        let status = unsafe { sys::rdma_query_gid(self.device.raw, self.number(), 0, &mut gid) };
        // SAFETY: The union holds 16 bytes, whichever way it was written.
        (status == 0).then_some(unsafe { gid.raw })
    }

    pub(crate) fn pkey(&self, index: u16) -> Option<u16> {
        let (device, mut pkey) = (self.device.raw, 0);
        // SAFETY: The device is valid, and `pkey` can be written. The index is checked.
        let status =
            unsafe { sys::ib_get_cached_pkey(device, self.number(), index.into(), &mut pkey) };
        (status == 0).then_some(pkey)
    }

    pub(crate) fn pkey_index(&self, pkey: u16) -> Result<u16> {
        let (device, mut index) = (self.device.raw, 0);
        // SAFETY: The device is valid, and `index` can be written.
        to_result(unsafe { sys::ib_find_cached_pkey(device, self.number(), pkey, &mut index) })?;
        Ok(index)
    }
}
