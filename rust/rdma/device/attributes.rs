// SPDX-License-Identifier: GPL-2.0

//! The limits and capabilities of a device.

use super::{copy_string, driver, Driver};
use crate::{mem::ON_DEMAND_PAGING, object::errno};
use kernel::{error::to_result, impl_flags, prelude::*};

impl_flags!(
    /// A set of [`Capability`].
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Capabilities(u64);

    /// An optional feature of a device.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Capability {
        /// Counts packets with a bad P_Key.
        BadPkeyCounter = sys::IB_DEVICE_BAD_PKEY_CNTR as u64,
        /// Counts packets with a bad Q_Key.
        BadQkeyCounter = sys::IB_DEVICE_BAD_QKEY_CNTR as u64,
        /// Checks the port of a UD address vector.
        UdPortEnforce = sys::IB_DEVICE_UD_AV_PORT_ENFORCE as u64,
        /// Raises an event when the port becomes active.
        PortActiveEvent = sys::IB_DEVICE_PORT_ACTIVE_EVENT as u64,
        /// Has a system image GUID.
        SystemImageGuid = sys::IB_DEVICE_SYS_IMAGE_GUID as u64,
        /// Sends RNR NAKs.
        RnrNak = sys::IB_DEVICE_RC_RNR_NAK_GEN as u64,
        /// Can resize a shared receive queue.
        SrqResize = sys::IB_DEVICE_SRQ_RESIZE as u64,
        /// Has fast registration, and local and remote invalidation.
        MemoryExtensions = sys::IB_DEVICE_MEM_MGT_EXTENSIONS as u64,
        /// Has memory windows of type 1.
        MemoryWindow = sys::IB_DEVICE_MEM_WINDOW as u64,
        /// Has memory windows of type 2B.
        MemoryWindowType2B = sys::IB_DEVICE_MEM_WINDOW_TYPE_2B as u64,
        /// Can flush to global visibility.
        FlushGlobal = sys::IB_DEVICE_FLUSH_GLOBAL as u64,
        /// Can flush to persistence.
        FlushPersistent = sys::IB_DEVICE_FLUSH_PERSISTENT as u64,
        /// Has ATOMIC_WRITE.
        AtomicWrite = sys::IB_DEVICE_ATOMIC_WRITE as u64,
    }
);

impl_flags!(
    /// A set of [`OdpOperation`].
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct OdpOperations(u32);

    /// An operation that works on a region that is paged on demand.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum OdpOperation {
        /// Sending.
        Send = sys::IB_ODP_SUPPORT_SEND,
        /// Receiving through the queue pair's own queue.
        Receive = sys::IB_ODP_SUPPORT_RECV,
        /// Receiving through a shared queue.
        SrqReceive = sys::IB_ODP_SUPPORT_SRQ_RECV,
        /// RDMA WRITE.
        Write = sys::IB_ODP_SUPPORT_WRITE,
        /// RDMA READ.
        Read = sys::IB_ODP_SUPPORT_READ,
        /// CMP_SWAP and FETCH_ADD.
        Atomic = sys::IB_ODP_SUPPORT_ATOMIC,
        /// FLUSH.
        Flush = sys::IB_ODP_SUPPORT_FLUSH,
        /// ATOMIC_WRITE.
        AtomicWrite = sys::IB_ODP_SUPPORT_ATOMIC_WRITE,
    }
);

/// What a device can do with on-demand paging.
#[derive(Clone, Copy)]
pub struct OdpCapabilities {
    /// Whether one region can cover the whole address space.
    pub implicit: bool,
    /// The operations on RC queue pairs.
    pub rc: OdpOperations,
    /// The operations on UC queue pairs.
    pub uc: OdpOperations,
    /// The operations on UD queue pairs.
    pub ud: OdpOperations,
}

/// With respect to whom atomic operations are atomic.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum AtomicScope {
    /// The queue pairs of this device.
    Device = sys::IB_ATOMIC_HCA,
    /// CPUs and other devices too.
    Global = sys::IB_ATOMIC_GLOB,
}

/// The limits and capabilities of a device. The core enforces none of the limits.
#[derive(Clone, Copy)]
pub struct DeviceAttributes {
    /// The firmware version. `ibv_devinfo` shows bits 47:32, 31:16 and 15:0 as `a.b.c`.
    pub firmware_version: u64,
    /// The vendor's OUI.
    pub vendor_id: u32,
    /// The vendor's part number.
    pub vendor_part_id: u32,
    /// The optional features.
    pub capabilities: Capabilities,
    /// The scope of atomic operations.
    pub atomic_scope: AtomicScope,
    /// On-demand paging. Ignored if the kernel was built without it.
    pub on_demand_paging: Option<OdpCapabilities>,
    /// The longest delay of an acknowledgement, as the exponent in 4.096 µs × 2ⁿ.
    pub ack_delay: u8,
    /// The number of protection domains.
    pub max_pd: u32,
    /// The number of address handles.
    pub max_ah: u32,
    /// The number of completion queues.
    pub max_cq: u32,
    /// The entries of one completion queue.
    pub max_cqe: u32,
    /// The number of queue pairs.
    pub max_qp: u32,
    /// The entries of one send or receive queue.
    pub max_qp_wr: u32,
    /// The scatter/gather elements of one send, READ or receive.
    pub max_sge: u32,
    /// The outstanding READs and atomics of one queue pair, in each direction.
    pub max_qp_rd_atomic: u32,
    /// The outstanding READs and atomics that the whole device answers.
    pub max_total_rd_atomic: u32,
    /// The number of shared receive queues.
    pub max_srq: u32,
    /// The entries of one shared receive queue.
    pub max_srq_wr: u32,
    /// The scatter elements of one shared receive.
    pub max_srq_sge: u32,
    /// The number of memory regions.
    pub max_mr: u32,
    /// The bytes of one memory region.
    pub max_mr_size: u64,
    /// The page sizes that a fast registration can use, as a mask.
    pub page_sizes: u64,
    /// The pages of one fast registration.
    pub max_fast_reg_pages: u32,
    /// The number of memory windows.
    pub max_mw: u32,
    /// The number of multicast groups.
    pub max_multicast_groups: u32,
    /// The queue pairs in one multicast group.
    pub max_multicast_members: u32,
}

impl DeviceAttributes {
    fn to_raw(self, guid: u64, pkeys: usize) -> sys::ib_device_attr {
        let mut raw = sys::ib_device_attr {
            fw_ver: self.firmware_version,
            sys_image_guid: guid,
            vendor_id: self.vendor_id,
            vendor_part_id: self.vendor_part_id,
            device_cap_flags: self.capabilities.into(),
            kernel_cap_flags: sys::IBK_ALLOW_USER_UNREG.into(),
            atomic_cap: self.atomic_scope as u32,
            local_ca_ack_delay: self.ack_delay,
            max_pkeys: pkeys as u16,
            max_pd: self.max_pd,
            max_ah: self.max_ah,
            max_cq: self.max_cq,
            max_cqe: self.max_cqe,
            max_qp: self.max_qp,
            max_qp_wr: self.max_qp_wr,
            max_send_sge: self.max_sge,
            max_recv_sge: self.max_sge,
            max_sge_rd: self.max_sge,
            max_qp_rd_atom: self.max_qp_rd_atomic,
            max_qp_init_rd_atom: self.max_qp_rd_atomic,
            max_res_rd_atom: self.max_total_rd_atomic,
            max_srq: self.max_srq,
            max_srq_wr: self.max_srq_wr,
            max_srq_sge: self.max_srq_sge,
            max_mr: self.max_mr,
            max_mr_size: self.max_mr_size,
            page_size_cap: self.page_sizes,
            max_fast_reg_page_list_len: self.max_fast_reg_pages,
            max_mw: self.max_mw,
            max_mcast_grp: self.max_multicast_groups,
            max_mcast_qp_attach: self.max_multicast_members,
            max_total_mcast_qp_attach: self
                .max_multicast_groups
                .saturating_mul(self.max_multicast_members),
            ..Default::default()
        };

        if let Some(odp) = self.on_demand_paging.filter(|_| ON_DEMAND_PAGING) {
            raw.kernel_cap_flags |= u64::from(sys::IBK_ON_DEMAND_PAGING);
            raw.odp_caps.general_caps = sys::IB_ODP_SUPPORT.into();
            if odp.implicit {
                raw.odp_caps.general_caps |= u64::from(sys::IB_ODP_SUPPORT_IMPLICIT);
            }
            let transports = &mut raw.odp_caps.per_transport_caps;
            transports.rc_odp_caps = odp.rc.into();
            transports.uc_odp_caps = odp.uc.into();
            transports.ud_odp_caps = odp.ud.into();
        }
        raw
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_device`.
pub(super) unsafe extern "C" fn query<D: Driver>(
    device: *mut sys::ib_device,
    out: *mut sys::ib_device_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: `udata` is null or belongs to the current system call.
        to_result(unsafe { sys::rxe_shim_ib_no_udata_io(udata) })?;
        // SAFETY: This is a callback for the device, whose GUID never changes.
        let (driver, guid) = unsafe { (driver::<D>(device), (*device).node_guid) };
        let attributes = driver.attributes().to_raw(guid, D::IDENTITY.pkeys.len());
        // SAFETY: The core passes room for the answer.
        unsafe { out.write(attributes) };
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::modify_device`.
pub(super) unsafe extern "C" fn modify(
    device: *mut sys::ib_device,
    mask: c_int,
    change: *mut sys::ib_device_modify,
) -> c_int {
    if mask as u32 != sys::IB_DEVICE_MODIFY_NODE_DESC {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: Both are valid during the call. The description has no lock: its readers bound the
    // length and put up with a torn one.
    unsafe { (&raw mut (*device).node_desc).write_volatile((*change).node_desc) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::get_dev_fw_str`.
pub(super) unsafe extern "C" fn firmware_version<D: Driver>(
    _: *mut sys::ib_device,
    out: *mut c_char,
) {
    let mut text = [0; sys::ETHTOOL_FWVERS_LEN as usize];
    copy_string(&mut text, D::IDENTITY.firmware_version);
    // SAFETY: The core passes room for `IB_FW_VERSION_NAME_MAX` bytes, which is the same number.
    unsafe { out.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
}
