// SPDX-License-Identifier: GPL-2.0

//! The control path: what the RDMA core asks of the device, one file for each kind of object.

mod ah;
mod cq;
mod mr;
mod mw;
mod pd;
mod qp;
mod srq;

use crate::{
    abi,
    counters::{self, Counter},
    device::Device,
    limits::{self, count},
    links::Links,
    pma,
};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    AtomicScope, Capability, DeviceAttributes, DriverId, Identity, Mad, MadOutcome, NewLink,
    OdpCapabilities, OdpOperation, PortAttributes,
};

const VERSION: &CStr = kernel::c_str!(env!("RDMA_RXE_VERSION"));

/// The version `a.b.c` as `ibv_devinfo` shows firmware, in 16 bits each.
const FIRMWARE_VERSION: u64 = {
    let (mut text, mut done, mut part) = (VERSION.to_bytes(), 0, 0);
    while let [byte, rest @ ..] = text {
        (done, part) = match byte {
            b'.' => ((done | part) << 16, 0),
            digit => (done, part * 10 + (*digit - b'0') as u64),
        };
        text = rest;
    }
    done | part
};

impl rdma::Driver for Device {
    const IDENTITY: Identity = Identity {
        driver_id: DriverId::Rxe,
        abi_version: abi::VERSION,
        link_type: c"rxe",
        node_description: c"rxe",
        firmware_version: VERSION,
        gid_table_len: limits::GID_TABLE_LEN,
        pkeys: &[roce::wire::DEFAULT_PKEY],
        counter_names: counters::NAMES,
    };

    type Shared = Links;
    type Pd = pd::Pd;
    type Ah = ah::Ah;
    type Cq = cq::CqHandle;
    type Qp = qp::QpHandle;
    type Srq = srq::Srq;
    type Mr = mr::Mr;
    type Mw = mw::Mw;

    fn new_link(links: &Arc<Links>, link: NewLink<'_, Self>) -> Result {
        let device = Links::add(links, link.netdev(), link.handle())?;
        let mac = link.netdev().mac_address().unwrap_or_else(random_mac);
        link.register(eui64(mac), device.clone())?;
        device.catch_up();
        Ok(())
    }

    fn removed(this: Arc<Self>) {
        this.groups.leave_all();
        this.links.remove(&this);
    }

    fn attributes(&self) -> DeviceAttributes {
        let datagram = OdpOperation::Send | OdpOperation::Receive | OdpOperation::SrqReceive;
        let unreliable = datagram | OdpOperation::Write;
        DeviceAttributes {
            firmware_version: FIRMWARE_VERSION,
            vendor_id: 0xff_ffff,
            vendor_part_id: 0,
            capabilities: Capability::BadPkeyCounter
                | Capability::BadQkeyCounter
                | Capability::UdPortEnforce
                | Capability::PortActiveEvent
                | Capability::SystemImageGuid
                | Capability::RnrNak
                | Capability::SrqResize
                | Capability::MemoryExtensions
                | Capability::MemoryWindow
                | Capability::MemoryWindowType2B
                | Capability::FlushGlobal
                | Capability::FlushPersistent
                | Capability::AtomicWrite,
            atomic_scope: AtomicScope::Device,
            on_demand_paging: Some(OdpCapabilities {
                implicit: true,
                rc: unreliable
                    | OdpOperation::Read
                    | OdpOperation::Atomic
                    | OdpOperation::Flush
                    | OdpOperation::AtomicWrite,
                uc: unreliable,
                ud: datagram,
            }),
            ack_delay: 15,
            max_pd: limits::MAX_OBJECTS,
            max_ah: count(limits::AH_NUMBERS),
            max_cq: limits::MAX_OBJECTS,
            max_cqe: limits::MAX_CQE,
            max_qp: count(limits::QP_NUMBERS),
            max_qp_wr: limits::MAX_WR,
            max_sge: limits::MAX_SGE,
            max_qp_rd_atomic: limits::MAX_RD_ATOMIC.into(),
            max_total_rd_atomic: count(limits::QP_NUMBERS)
                .saturating_mul(limits::MAX_RD_ATOMIC.into()),
            max_srq: limits::MAX_OBJECTS,
            max_srq_wr: limits::MAX_WR,
            max_srq_sge: limits::MAX_SGE,
            max_mr: count(limits::REGION_INDICES),
            max_mr_size: u64::MAX,
            page_sizes: 0xffff_f000,
            max_fast_reg_pages: limits::MAX_FAST_REG_PAGES,
            max_mw: count(limits::WINDOW_INDICES),
            max_multicast_groups: limits::MAX_MULTICAST_GROUPS,
            max_multicast_members: limits::MAX_MULTICAST_MEMBERS,
        }
    }

    fn port_attributes(&self) -> PortAttributes {
        let saturated = |counter| self.counters.get(counter).min(u16::MAX.into()) as u32;
        PortAttributes {
            active_mtu: rdma::Mtu::at_most(self.active_mtu().bytes()),
            max_message_size: roce::MAX_MESSAGE,
            bad_pkeys: saturated(Counter::BadPkey),
            bad_qkeys: saturated(Counter::BadQkey),
        }
    }

    fn counter(&self, index: usize) -> u64 {
        self.counters.at(index)
    }

    fn process_mad(&self, request: &Mad, reply: &mut Mad) -> MadOutcome {
        pma::answer(&self.counters, request, reply)
    }
}

/// A locally administered unicast address, for a network device that has none.
fn random_mac() -> [u8; 6] {
    let mut mac: [u8; 6] = kext::random_bytes();
    mac[0] = (mac[0] & !1) | 2;
    mac
}

fn eui64([a, b, c, d, e, f]: [u8; 6]) -> [u8; 8] {
    [a ^ 2, b, c, 0xff, 0xfe, d, e, f]
}

/// A table is full when the device has as many objects as it can.
fn exhausted(error: Error) -> Error {
    if error == EBUSY {
        ENOMEM
    } else {
        error
    }
}
