// SPDX-License-Identifier: GPL-2.0

//! Datagrams that have arrived.

use crate::{trace, Address, Port, Tally};
use cm::{
    wire::{Kind, Mad},
    Inbound, Origin,
};
use kernel::{error::to_result, prelude::*};

/// The room for a global route header, which precedes every datagram.
type RouteHeader = [u8; 40];

/// A datagram in the MAD layer's buffer. It can be dropped in any context.
///
/// # Invariants
///
/// `raw` owns a buffer that was received on `port`, and that nobody writes.
pub struct Received {
    raw: *mut sys::ib_mad_recv_wc,
    port: Port,
}

// SAFETY: The buffer is plain memory.
unsafe impl Send for Received {}

/// Datagrams with equal keys can be answered at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SenderKey {
    /// Those of the sender and of the port. For IPv4 the second holds both.
    addresses: [u128; 2],
    network: Option<u8>,
    port: u32,
    lid: u32,
    vlan: Option<u16>,
    pkey_index: u16,
    service_level: u8,
    path_bits: u8,
}

impl Received {
    /// Counts the datagram, and drops it if it is cut short: the rest of its buffer is stale.
    ///
    /// # Safety
    ///
    /// The caller must own `raw`, which the MAD layer must have received on `port`.
    pub(crate) unsafe fn new(port: Port, raw: *mut sys::ib_mad_recv_wc) -> Option<Self> {
        let this = Self { raw, port };
        if (this.completion().byte_len as usize) < size_of::<(RouteHeader, Mad)>() {
            this.port.count(Tally::Dropped, None);
            return None;
        }
        (this.port.state.counters).add(Tally::Received, this.kind(), 1);
        trace::arrived(&this.port.device, this.mad());
        Some(this)
    }

    /// Returns where it has arrived.
    pub fn port(&self) -> &Port {
        &self.port
    }

    /// Returns what it claims to be.
    pub fn kind(&self) -> Option<Kind> {
        Kind::of(self.mad())
    }

    fn completion(&self) -> &sys::ib_wc {
        // SAFETY: The completion is a copy within the buffer.
        unsafe { &*(*self.raw).wc }
    }

    fn has(&self, flag: sys::ib_wc_flags) -> bool {
        self.completion().wc_flags as sys::ib_wc_flags & flag != 0
    }

    /// Returns the partition key of the packet that carried it.
    pub(crate) fn pkey(&self) -> u16 {
        self.port.pkey(self.completion().pkey_index).unwrap_or(0)
    }

    /// Returns all that [`Self::resolve_sender`] goes by, except flow label and traffic class.
    pub fn sender_key(&self) -> SenderKey {
        let completion = self.completion();
        let network = self.has(sys::IB_WC_WITH_NETWORK_HDR_TYPE);
        let network = network.then_some(completion.network_hdr_type);
        // SAFETY: The header lies within the buffer.
        let header = unsafe { &*(*self.raw).recv_buf.grh.cast::<RouteHeader>() };
        let gid = |start| {
            let bytes = header.get(start..).and_then(<[u8]>::first_chunk);
            bytes.copied().map_or(0, u128::from_be_bytes)
        };
        // An IPv4 header takes the last 20 bytes. The ID and the checksum in it keep changing.
        let ipv4 = match network {
            Some(network) => u32::from(network) == sys::RDMA_NETWORK_IPV4,
            None => matches!(header, [first, ..] if first >> 4 != 6),
        };
        SenderKey {
            addresses: match (self.has(sys::IB_WC_GRH), ipv4) {
                (false, _) => [0, 0],
                (true, true) => [0, (gid(24) as u64).into()],
                (true, false) => [gid(8), gid(24)],
            },
            network,
            port: self.port.number(),
            lid: completion.slid,
            vlan: self.has(sys::IB_WC_WITH_VLAN).then_some(completion.vlan_id),
            pkey_index: completion.pkey_index,
            service_level: completion.sl,
            path_bits: completion.dlid_path_bits,
        }
    }

    /// Returns the address of the sender. On RoCE, sleeps for up to a second to find a neighbour.
    pub fn resolve_sender(&self) -> Result<Address> {
        let mut attributes = sys::rdma_ah_attr::default();
        // SAFETY: The device and the buffer are valid, and `attributes` can be written.
        to_result(unsafe {
            sys::ib_init_ah_attr_from_wc(
                self.port.device.as_raw(),
                self.port.number(),
                self.completion(),
                (*self.raw).recv_buf.grh,
                &mut attributes,
            )
        })?;
        let pkey_index = self.completion().pkey_index;
        // SAFETY: The core has filled in the attributes for this port, with a reference for us.
        Ok(unsafe { Address::new(self.port.clone(), attributes, pkey_index) })
    }

    /// Describes how it has arrived from `sender`.
    pub fn origin(&self, sender: &Address) -> Origin {
        let completion = self.completion();
        Origin {
            fabric: sender.fabric(),
            lid: completion.slid,
            path_bits: completion.dlid_path_bits,
            service_level: completion.sl,
            hop_limit: sender.attributes().grh.hop_limit,
        }
    }
}

impl Inbound for Received {
    fn mad(&self) -> &Mad {
        // SAFETY: The buffer has room for a datagram, and is zeroed when it is allocated.
        unsafe { &*(*self.raw).recv_buf.__bindgen_anon_1.mad.cast() }
    }

    fn sender(&self) -> u64 {
        let key = self.sender_key();
        let [source, destination] = key.addresses;
        let folded = source ^ destination.rotate_left(8) ^ u128::from(key.lid);
        (folded >> 64) as u64 ^ folded as u64
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        // SAFETY: `raw` owns the buffer by the type invariant.
        unsafe { sys::ib_free_recv_mad(self.raw) };
    }
}
