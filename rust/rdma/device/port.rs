// SPDX-License-Identifier: GPL-2.0

//! The port, whose state and speed are those of the network device.
//!
//! The core checks port numbers before it calls any of this.

use super::{driver, Device, Driver, PORT};
use crate::object::c_enum;
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::{aref::ARef, atomic::Relaxed},
};
use kext::netdev::NetDevice;

c_enum! {
    /// The most payload that one packet carries.
    #[derive(PartialOrd, Ord)]
    pub enum Mtu {
        /// 256 bytes.
        Bytes256 = IB_MTU_256,
        /// 512 bytes.
        Bytes512 = IB_MTU_512,
        /// 1024 bytes.
        Bytes1024 = IB_MTU_1024,
        /// 2048 bytes.
        Bytes2048 = IB_MTU_2048,
        /// 4096 bytes.
        Bytes4096 = IB_MTU_4096,
    }
}

impl Mtu {
    /// Returns the size in bytes.
    #[inline]
    pub fn bytes(self) -> u32 {
        128u32.wrapping_shl(self as u32)
    }

    /// Returns the largest MTU of at most `bytes`, or else the smallest there is.
    #[inline]
    pub fn at_most(bytes: u32) -> Self {
        match bytes {
            ..512 => Self::Bytes256,
            512..1024 => Self::Bytes512,
            1024..2048 => Self::Bytes1024,
            2048..4096 => Self::Bytes2048,
            4096.. => Self::Bytes4096,
        }
    }
}

/// What only the driver knows about the port.
#[derive(Clone, Copy)]
pub struct PortAttributes {
    /// The largest MTU that fits the network device's.
    pub active_mtu: Mtu,
    /// The bytes of one message.
    pub max_message_size: u32,
    /// The number of packets dropped for their P_Key.
    pub bad_pkeys: u32,
    /// The number of packets dropped for their Q_Key.
    pub bad_qkeys: u32,
}

/// A management datagram, from its common header on.
pub type Mad = [u8; MAD_SIZE];

const MAD_SIZE: usize = 256;

/// What became of a management datagram.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum MadOutcome {
    /// It goes on to the core's agents, or gets the core's "unsupported" if there is none.
    Pass = sys::IB_MAD_RESULT_SUCCESS,
    /// The reply is sent as it stands, so the driver has to fill in its header too.
    Reply = sys::IB_MAD_RESULT_SUCCESS | sys::IB_MAD_RESULT_REPLY,
}

/// Returns the port's network device, which is gone in the last moments of a removal.
///
/// # Safety
///
/// `device` must be valid.
pub(super) unsafe fn netdev(device: *mut sys::ib_device) -> Option<ARef<NetDevice>> {
    // SAFETY: Guaranteed by the caller.
    let netdev = NonNull::new(unsafe { sys::ib_device_get_netdev(device, PORT) })?;
    // SAFETY: The core has taken a reference for us, and `NetDevice` is transparent.
    Some(unsafe { ARef::from_raw(netdev.cast()) })
}

/// # Safety
///
/// `device` must stay registered during the call.
pub(super) unsafe fn report_state(device: *mut sys::ib_device) {
    // SAFETY: Guaranteed by the caller. Unregistration flushes the work that this queues.
    unsafe {
        if let Some(netdev) = netdev(device) {
            sys::ib_dispatch_port_state_event(device, netdev.as_raw());
        }
    }
}

/// Catches up with a change of the link that came too early for the core's notifier.
///
/// # Safety
///
/// Only for the core to call, as `ib_device_ops::enable_driver`.
pub(super) unsafe extern "C" fn enable(device: *mut sys::ib_device) -> c_int {
    // SAFETY: The core has just marked the device as registered, and holds a reference.
    unsafe { report_state(device) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_port`.
pub(super) unsafe extern "C" fn query<D: Driver>(
    device: *mut sys::ib_device,
    _port: u32,
    out: *mut sys::ib_port_attr,
) -> c_int {
    // SAFETY: This is a callback for the device, and the core passes a zeroed answer.
    let (state, netdev, out) = unsafe { (Device::<D>::get(device), netdev(device), &mut *out) };

    let attributes = state.driver.port_attributes();
    out.max_mtu = Mtu::Bytes4096 as u32;
    out.active_mtu = attributes.active_mtu as u32;
    out.max_msg_sz = attributes.max_message_size;
    out.bad_pkey_cntr = attributes.bad_pkeys;
    out.qkey_viol_cntr = attributes.bad_qkeys;
    out.gid_tbl_len = D::IDENTITY.gid_table_len.into();
    out.pkey_tbl_len = D::IDENTITY.pkeys.len() as u16;
    out.port_cap_flags = state.port_capabilities.load(Relaxed);
    out.max_vl_num = 1;
    out.set_ip_gids(1);

    let (logical, physical) = match netdev.filter(|netdev| netdev.is_running()) {
        Some(netdev) if netdev.has_carrier() => {
            (sys::IB_PORT_ACTIVE, sys::IB_PORT_PHYS_STATE_LINK_UP)
        }
        Some(_) => (sys::IB_PORT_DOWN, sys::IB_PORT_PHYS_STATE_POLLING),
        None => (sys::IB_PORT_DOWN, sys::IB_PORT_PHYS_STATE_DISABLED),
    };
    out.state = logical;
    out.phys_state = physical as u8;

    // These stand if the network device is being removed. The core still queries the port then,
    // and would log a failure.
    out.active_speed = sys::IB_SPEED_SDR as u16;
    out.active_width = sys::IB_WIDTH_1X as u8;
    // SAFETY: The pointers are valid, and nobody queries a port under RTNL, which this takes.
    unsafe { sys::ib_get_eth_speed(device, PORT, &mut out.active_speed, &mut out.active_width) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::modify_port`.
pub(super) unsafe extern "C" fn modify<D: Driver>(
    device: *mut sys::ib_device,
    _port: u32,
    mask: c_int,
    change: *mut sys::ib_port_modify,
) -> c_int {
    if mask != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: This is a callback for the device, and the request is valid during it.
    let (flags, change) = unsafe { (&Device::<D>::get(device).port_capabilities, &*change) };
    let changed = |old| (old | change.set_port_cap_mask) & !change.clr_port_cap_mask;
    let mut old = flags.load(Relaxed);
    while let Err(current) = flags.cmpxchg(old, changed(old), Relaxed) {
        old = current;
    }
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::get_port_immutable`.
pub(super) unsafe extern "C" fn immutable<D: Driver>(
    _: *mut sys::ib_device,
    _port: u32,
    out: *mut sys::ib_port_immutable,
) -> c_int {
    let immutable = sys::ib_port_immutable {
        pkey_tbl_len: D::IDENTITY.pkeys.len() as c_int,
        gid_tbl_len: D::IDENTITY.gid_table_len.into(),
        core_cap_flags: sys::RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
        max_mad_size: MAD_SIZE as u32,
    };
    // SAFETY: The core passes room for the answer.
    unsafe { out.write(immutable) };
    0
}

pub(super) extern "C" fn link_layer(_: *mut sys::ib_device, _port: u32) -> sys::rdma_link_layer {
    sys::IB_LINK_LAYER_ETHERNET
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_pkey`.
pub(super) unsafe extern "C" fn query_pkey<D: Driver>(
    _: *mut sys::ib_device,
    _port: u32,
    index: u16,
    out: *mut u16,
) -> c_int {
    let Some(&pkey) = D::IDENTITY.pkeys.get(usize::from(index)) else {
        return EINVAL.to_errno();
    };
    // SAFETY: The core passes room for the answer.
    unsafe { out.write(pkey) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::process_mad`.
pub(super) unsafe extern "C" fn process_mad<D: Driver>(
    device: *mut sys::ib_device,
    _flags: c_int,
    _port: u32,
    _: *const sys::ib_wc,
    _: *const sys::ib_grh,
    request: *const sys::ib_mad,
    reply: *mut sys::ib_mad,
    _reply_size: *mut usize,
    _reply_pkey_index: *mut u16,
) -> c_int {
    static_assert!(size_of::<sys::ib_mad>() == MAD_SIZE);
    let (request, reply) = (request.cast::<Mad>(), reply.cast::<Mad>());
    // SAFETY: This is a callback for the device, with two separate datagrams that are ours during
    // it. The reply is initialised before it is borrowed.
    let (driver, request, reply) = unsafe {
        reply.write_bytes(0, 1);
        (driver::<D>(device), &*request, &mut *reply)
    };
    driver.process_mad(request, reply) as c_int
}
