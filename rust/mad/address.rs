// SPDX-License-Identifier: GPL-2.0

//! Destinations, and the path records from which they are made.

use crate::{Device, Port};
use cm::{Fabric, PathRecord, Route};
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};

/// A port, and a destination that it can reach. It can be cloned and dropped in any context.
///
/// # Invariants
///
/// The core has filled in `attributes` for `port`. They own a reference to their GID, if any.
pub struct Address {
    port: Port,
    attributes: sys::rdma_ah_attr,
    pkey_index: u16,
    data_lid: Option<u16>,
}

// SAFETY: A reference to a GID belongs to no thread, and the rest is plain data.
unsafe impl Send for Address {}

impl Address {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    pub(crate) unsafe fn new(port: Port, attributes: sys::rdma_ah_attr, pkey_index: u16) -> Self {
        Self {
            port,
            attributes,
            pkey_index,
            data_lid: None,
        }
    }

    /// Resolves a path from `gid`, or else from the GID that it names. Looks up a route, and may
    /// sleep, but waits for no neighbour.
    ///
    /// # Safety
    ///
    /// `gid` must be null or valid.
    pub(crate) unsafe fn resolve(
        device: &Arc<Device>,
        record: &mut sys::sa_path_rec,
        gid: *const sys::ib_gid_attr,
    ) -> Result<Route<Self>> {
        let path = from_c(record);
        // SAFETY: The caller vouches for `gid`.
        let number = match unsafe { gid.as_ref() } {
            Some(gid) if gid.device == device.as_raw() => gid.port_num,
            Some(_) => return Err(EINVAL),
            None => port_with(device, &path)?,
        };
        let port = Device::ports(device).find(|port| port.number() == number);
        let port = port.ok_or(EINVAL)?;
        let pkey_index = port.pkey_index(path.pkey)?;
        let mut attributes = sys::rdma_ah_attr::default();
        // SAFETY: The device has this port, to which any `gid` belongs.
        to_result(unsafe {
            sys::ib_init_ah_attr_from_path(device.as_raw(), number, record, &mut attributes, gid)
        })?;
        // SAFETY: The core has filled in the attributes for this port, with a reference for us.
        let address = unsafe { Self::new(port, attributes, pkey_index) };
        Ok(Route::new(address, path))
    }

    /// Resolves the path that this sender has described, from the GID that it sent to. May sleep.
    pub fn along(&self, path: &PathRecord) -> Result<Route<Self>> {
        let mut record = self.record(path, false);
        // SAFETY: `self` keeps its GID valid.
        unsafe { Self::resolve(&self.port.device, &mut record, self.gid()) }
    }

    /// Resolves another path that this sender has described, from any port. May sleep.
    pub fn beside(&self, path: &PathRecord) -> Result<Route<Self>> {
        let mut record = self.record(path, false);
        // SAFETY: The GID is null.
        unsafe { Self::resolve(&self.port.device, &mut record, ptr::null()) }
    }

    /// Has the queue pair send to another InfiniBand LID than the datagrams go to.
    pub fn set_data_lid(&mut self, lid: u16) {
        let usable = self.attributes.type_ == sys::RDMA_AH_ATTR_TYPE_IB;
        self.data_lid = (usable && lid != 0 && lid != u16::MAX).then_some(lid);
    }

    /// Returns the port from which it is reached.
    pub fn port(&self) -> &Port {
        &self.port
    }

    pub(crate) fn pkey_index(&self) -> u16 {
        self.pkey_index
    }

    /// Returns the source GID, which may be null and lasts as long as `self`.
    pub(crate) fn gid(&self) -> *const sys::ib_gid_attr {
        self.attributes.grh.sgid_attr
    }

    /// Returns the attributes for a datagram, which borrow the GID.
    pub(crate) fn attributes(&self) -> sys::rdma_ah_attr {
        self.attributes
    }

    /// Returns the attributes for a queue pair, which borrow the GID.
    pub(crate) fn data_attributes(&self) -> sys::rdma_ah_attr {
        let mut attributes = self.attributes;
        if let Some(lid) = self.data_lid {
            attributes.__bindgen_anon_1.ib.dlid = lid;
        }
        attributes
    }

    /// Returns the kind of network.
    pub fn fabric(&self) -> Fabric {
        // SAFETY: `self` keeps its GID valid.
        let gid_type = unsafe { self.gid().as_ref() }.map(|gid| gid.gid_type);
        match (self.attributes.type_, gid_type) {
            (sys::RDMA_AH_ATTR_TYPE_ROCE, Some(sys::IB_GID_TYPE_ROCE_UDP_ENCAP)) => Fabric::RoceV2,
            (sys::RDMA_AH_ATTR_TYPE_ROCE, _) => Fabric::RoceV1,
            (sys::RDMA_AH_ATTR_TYPE_OPA, _) => Fabric::OmniPath,
            _ => Fabric::InfiniBand,
        }
    }

    /// Returns the C form of a path to this destination, whose route may have been `resolved`.
    pub(crate) fn record(&self, path: &PathRecord, resolved: bool) -> sys::sa_path_rec {
        let exactly = sys::IB_SA_EQ as u8;
        let mut record = sys::sa_path_rec {
            dgid: sys::ib_gid {
                raw: path.destination_gid,
            },
            sgid: sys::ib_gid {
                raw: path.source_gid,
            },
            flow_label: path.flow_label.to_be(),
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
            reversible: 1,
            pkey: path.pkey.to_be(),
            sl: path.service_level,
            mtu_selector: exactly,
            mtu: path.mtu,
            rate_selector: exactly,
            rate: path.rate,
            packet_life_time_selector: exactly,
            packet_life_time: path.life_time,
            rec_type: match path.fabric {
                Fabric::InfiniBand => sys::SA_PATH_REC_TYPE_IB,
                Fabric::OmniPath => sys::SA_PATH_REC_TYPE_OPA,
                Fabric::RoceV1 => sys::SA_PATH_REC_TYPE_ROCE_V1,
                Fabric::RoceV2 => sys::SA_PATH_REC_TYPE_ROCE_V2,
            },
            ..Default::default()
        };
        let link = &mut record.__bindgen_anon_1;
        match path.fabric {
            Fabric::InfiniBand => {
                link.ib.slid = (path.source_lid as u16).to_be();
                link.ib.dlid = (path.destination_lid as u16).to_be();
            }
            Fabric::OmniPath => {
                link.opa.slid = path.source_lid.to_be();
                link.opa.dlid = path.destination_lid.to_be();
            }
            Fabric::RoceV1 | Fabric::RoceV2 => {
                link.roce.route_resolved = resolved;
                // SAFETY: The core zeroes the attributes first, and any bytes make a MAC address.
                link.roce.dmac = unsafe { self.attributes.__bindgen_anon_1.roce.dmac };
            }
        }
        record
    }
}

impl Clone for Address {
    fn clone(&self) -> Self {
        let mut attributes = sys::rdma_ah_attr::default();
        // SAFETY: `self` keeps its GID valid, so the copy can take a reference of its own.
        unsafe { sys::rdma_copy_ah_attr(&mut attributes, &self.attributes) };
        Self {
            port: self.port.clone(),
            attributes,
            ..*self
        }
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        // SAFETY: The attributes own their reference by the type invariant.
        unsafe { sys::rdma_destroy_ah_attr(&mut self.attributes) };
    }
}

/// Returns the number of the port that has the source GID of a path.
fn port_with(device: &Device, path: &PathRecord) -> Result<u32> {
    let gid = sys::ib_gid {
        raw: path.source_gid,
    };
    let gid_type = match path.fabric {
        Fabric::RoceV1 => sys::IB_GID_TYPE_ROCE,
        Fabric::RoceV2 => sys::IB_GID_TYPE_ROCE_UDP_ENCAP,
        Fabric::InfiniBand | Fabric::OmniPath => sys::IB_GID_TYPE_IB,
    };
    // SAFETY: The device is valid.
    let found = unsafe { sys::rdma_find_gid(device.as_raw(), &gid, gid_type, ptr::null_mut()) };
    let found = from_err_ptr(found.cast_mut()).map_err(|_| EINVAL)?;
    // SAFETY: The search has given us a reference.
    unsafe {
        let number = (*found).port_num;
        sys::rdma_put_gid_attr(found);
        Ok(number)
    }
}

fn from_c(record: &sys::sa_path_rec) -> PathRecord {
    let link = &record.__bindgen_anon_1;
    // SAFETY: The type of the record says which member of the union is in use.
    let (fabric, [source_lid, destination_lid]) = unsafe {
        match record.rec_type {
            sys::SA_PATH_REC_TYPE_ROCE_V1 => (Fabric::RoceV1, [0, 0]),
            sys::SA_PATH_REC_TYPE_ROCE_V2 => (Fabric::RoceV2, [0, 0]),
            sys::SA_PATH_REC_TYPE_OPA => {
                let lids = [u32::from_be(link.opa.slid), u32::from_be(link.opa.dlid)];
                (Fabric::OmniPath, lids)
            }
            _ => {
                let (source, destination) =
                    (u16::from_be(link.ib.slid), u16::from_be(link.ib.dlid));
                (Fabric::InfiniBand, [source.into(), destination.into()])
            }
        }
    };
    // SAFETY: The unions hold 16 bytes, whichever way they were written.
    let (source_gid, destination_gid) = unsafe { (record.sgid.raw, record.dgid.raw) };
    PathRecord {
        fabric,
        source_gid,
        destination_gid,
        source_lid,
        destination_lid,
        flow_label: u32::from_be(record.flow_label),
        hop_limit: record.hop_limit,
        traffic_class: record.traffic_class,
        service_level: record.sl,
        rate: record.rate,
        mtu: record.mtu,
        pkey: u16::from_be(record.pkey),
        life_time: record.packet_life_time,
    }
}
