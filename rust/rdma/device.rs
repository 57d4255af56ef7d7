// SPDX-License-Identifier: GPL-2.0

//! Devices: a RoCEv2 channel adapter with one port, on top of a network device.

mod attributes;
mod gids;
mod handle;
mod link;
mod ops;
mod port;
mod sysfs;

pub use attributes::{
    AtomicScope, Capabilities, Capability, DeviceAttributes, OdpCapabilities, OdpOperation,
    OdpOperations,
};
pub use handle::DeviceHandle;
pub use link::{NewLink, Registration};
pub use port::{Mad, MadOutcome, Mtu, PortAttributes};

use crate::{
    object::Object, AddressHandle, CompletionQueue, MemoryRegion, MemoryWindow, ProtectionDomain,
    QueuePair, SharedReceiveQueue,
};
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// The number of the only port.
pub(crate) const PORT: u32 = 1;

/// The identifiers by which user space chooses a provider library.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum DriverId {
    /// Soft-RoCE.
    Rxe = sys::RDMA_DRIVER_RXE,
}

/// What is the same for all devices of a driver.
pub struct Identity {
    /// Selects the provider library.
    pub driver_id: DriverId,
    /// The version of the interface to that library.
    pub abi_version: u32,
    /// The type in `rdma link add NAME type TYPE`.
    pub link_type: &'static CStr,
    /// The initial node description, cut to 63 bytes.
    pub node_description: &'static CStr,
    /// The firmware version in sysfs and `rdma dev`, cut to 31 bytes.
    pub firmware_version: &'static CStr,
    /// The size of the GID table.
    pub gid_table_len: u16,
    /// The P_Key table.
    pub pkeys: &'static [u16],
    /// The files in the port's `hw_counters`, in the order of [`Driver::counter`]'s index.
    pub counter_names: &'static [&'static CStr],
}

/// A driver, implemented on the data that it keeps for each device.
///
/// All of these methods may sleep, and may run concurrently.
pub trait Driver: Send + Sync + Sized + 'static {
    /// What is the same for all devices.
    const IDENTITY: Identity;

    /// What the driver's devices share, given to [`Registration::new`].
    type Shared: Send + Sync + 'static;
    /// The driver's protection domain.
    type Pd: ProtectionDomain<Self>;
    /// The driver's address handle.
    type Ah: AddressHandle<Self>;
    /// The driver's completion queue.
    type Cq: CompletionQueue<Self>;
    /// The driver's queue pair.
    type Qp: QueuePair<Self>;
    /// The driver's shared receive queue.
    type Srq: SharedReceiveQueue<Self>;
    /// The driver's memory region.
    type Mr: MemoryRegion<Self>;
    /// The driver's memory window.
    type Mw: MemoryWindow<Self>;

    /// Answers `rdma link add`, by refusing or by calling [`NewLink::register`].
    ///
    /// RTNL is not held, and nothing stops two calls for one network device from racing.
    fn new_link(shared: &Arc<Self::Shared>, link: NewLink<'_, Self>) -> Result;

    /// Tells the driver that the device and all its objects are gone, for whatever reason.
    ///
    /// Called exactly once for each [`NewLink::register`], from inside it if it fails. RTNL is not
    /// held.
    fn removed(this: Arc<Self>);

    /// Returns the limits and capabilities. The core keeps those it gets at registration.
    fn attributes(&self) -> DeviceAttributes;

    /// Returns what the network device does not tell about the port.
    fn port_attributes(&self) -> PortAttributes;

    /// Returns the value of the counter at `index` in [`Identity::counter_names`].
    fn counter(&self, index: usize) -> u64;

    /// Sees each management datagram before the core's agents do, those of the CM included, and
    /// the core's own queries for the port's `counters` in sysfs. `reply` starts as zeros.
    fn process_mad(&self, request: &Mad, reply: &mut Mad) -> MadOutcome;
}

/// What follows the core's `struct ib_device`.
struct State<D> {
    driver: Arc<D>,
    handle: DeviceHandle,
    /// The core keeps a pointer to these.
    counters: KVec<sys::rdma_stat_desc>,
    port_capabilities: Atomic<u32>,
}

type Device<D> = Object<sys::ib_device, State<D>>;

/// Returns the driver's data for a device.
///
/// # Safety
///
/// `device` must be one of `D`'s, and `'a` must lie within a callback of the core for it.
pub(crate) unsafe fn driver<'a, D: Driver>(device: *mut sys::ib_device) -> &'a Arc<D> {
    // SAFETY: The state is there from before the first callback until the last one.
    unsafe { &Device::<D>::get(device).driver }
}

/// Copies as much of `text` as fits before a terminator, and zeroes the rest of `buffer`.
fn copy_string(buffer: &mut [c_char], text: &CStr) {
    buffer.fill(0);
    if let Some((_terminator, room)) = buffer.split_last_mut() {
        for (to, from) in room.iter_mut().zip(text.to_bytes_with_nul()) {
            *to = *from;
        }
    }
}
