// SPDX-License-Identifier: GPL-2.0

//! Routes, and the hand-over of packets to the IP layer.

mod cache;
mod dst;

pub(crate) use cache::RouteCache;

use crate::{skb::Skb, Namespace};
use core::{marker::PhantomData, net::IpAddr, ptr};
use dst::Dst;
use kernel::{prelude::*, sync::rcu};
use kext::Bh;

/// Shorter packets skip the look at the neighbour: its queue holds hundreds of them.
const BULK_LEN: usize = 1024;

/// Everything that decides the route and the headers of a datagram.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flow {
    /// A local address.
    pub source: IpAddr,
    /// A unicast or multicast address of the same family.
    pub destination: IpAddr,
    /// The device to leave by, which may be a VLAN device. It also scopes a link-local address.
    pub ifindex: u32,
    /// The UDP source port.
    pub source_port: u16,
    /// The UDP destination port.
    pub destination_port: u16,
    /// The IPv6 traffic class or IPv4 type of service.
    pub traffic_class: u8,
    /// The IPv6 hop limit or IPv4 time to live.
    pub hop_limit: u8,
    /// The IPv6 flow label, in the low 20 bits.
    pub flow_label: u32,
}

impl Flow {
    /// Returns the first word of the IPv6 header, without the version.
    #[inline]
    pub(crate) fn ipv6_flow_info(&self) -> u32 {
        (u32::from(self.traffic_class) << 20) | (self.flow_label & 0xf_ffff)
    }
}

/// What became of a [`Batch`](crate::Batch) that was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// It is on its way, which is no promise that it arrives.
    Sent,
    /// A queue was full or memory was short, so some or all of it was dropped. Try again later.
    ///
    /// The stack reports a `tc` drop action, and a veth peer that refuses the packet, in the same
    /// way, so this can last for ever.
    Congested,
    /// There is no way to the destination.
    NoRoute,
    /// A firewall refused it.
    Firewall,
    /// It exceeds the MTU of the route.
    OverMtu,
}

/// The way to a destination.
///
/// # Invariants
///
/// Bottom halves are off for `'a`, and that keeps `net` and its output route `dst` valid. `ipv6`
/// is the family of the route.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    net: *mut sys::net,
    dst: *mut sys::dst_entry,
    mtu: u32,
    transformed: bool,
    ipv6: bool,
    _rcu: PhantomData<&'a Bh>,
}

impl<'a> Path<'a> {
    /// Looks up the route of `flow`, or takes it from this CPU's cache.
    #[inline]
    pub(crate) fn find(namespace: &'a Namespace, flow: &Flow, bh: &'a Bh) -> Option<Self> {
        let _rcu = rcu::read_lock();
        let net = namespace.live(bh)?;
        // SAFETY: The namespace is live for this RCU read section.
        let resolve = || unsafe { Dst::resolve(net, flow) };
        // A route is freed a grace period after its last reference is dropped, so the pointer
        // outlives an eviction from the cache, and needs no reference of its own.
        let dst = match namespace.routes.claim(bh) {
            Some(mut routes) => routes.get(flow, resolve)?.as_raw(),
            None => resolve()?.as_raw(),
        };
        // INVARIANT: `bh` extends the RCU read section over `'a`.
        Some(Self {
            net,
            dst,
            // SAFETY: The route is valid in this RCU read section.
            mtu: unsafe { sys::rxe_shim_dst_mtu(dst) },
            // SAFETY: As above.
            transformed: !unsafe { sys::rxe_shim_dst_xfrm(dst) }.is_null(),
            ipv6: flow.destination.is_ipv6(),
            _rcu: PhantomData,
        })
    }

    /// IPsec works on single packets.
    #[inline]
    pub(crate) fn takes_batches(&self) -> bool {
        !self.transformed
    }

    /// Returns whether an IP packet of `len` bytes is within the MTU.
    #[inline]
    pub(crate) fn fits(&self, len: usize) -> bool {
        len <= self.mtu as usize
    }

    /// Sends a packet.
    ///
    /// # Safety
    ///
    /// `skb` must be a complete IP packet of the route's family, with no route yet.
    pub(crate) unsafe fn transmit(&self, skb: Skb) -> Outcome {
        let _rcu = rcu::read_lock();
        // SAFETY: The caller vouches for the packet.
        if skb.len() >= BULK_LEN && unsafe { self.would_overflow_neighbour(&skb) } {
            return Outcome::Congested;
        }
        let skb = skb.into_raw();
        // SAFETY: The namespace and the route are valid by the type invariant, and the stack takes
        // a reference to the route if it keeps the packet. It consumes the buffer.
        let status = unsafe {
            sys::rxe_shim_skb_dst_set_noref(skb, self.dst);
            if self.ipv6 {
                sys::ip6_local_out(self.net, ptr::null_mut(), skb)
            } else {
                sys::ip_local_out(self.net, ptr::null_mut(), skb)
            }
        };
        match u32::try_from(status) {
            Ok(sys::NET_XMIT_SUCCESS | sys::NET_XMIT_CN) => Outcome::Sent,
            Ok(sys::NET_XMIT_DROP) => Outcome::Congested,
            _ => match status.unsigned_abs() {
                sys::ENOBUFS | sys::ENOMEM => Outcome::Congested,
                sys::EPERM => Outcome::Firewall,
                sys::EMSGSIZE => Outcome::OverMtu,
                _ => Outcome::NoRoute,
            },
        }
    }

    /// While the next hop is being resolved, its queue makes room by dropping the oldest packets
    /// in silence. Holding the newest back instead keeps a first burst from losing its start.
    ///
    /// # Safety
    ///
    /// As for [`Self::transmit`].
    unsafe fn would_overflow_neighbour(&self, skb: &Skb) -> bool {
        // SAFETY: The route is valid, and the packet has the IP header that the lookup reads.
        let neighbour = unsafe { sys::rxe_shim_dst_neigh_lookup_skb(self.dst, skb.as_raw()) };
        if neighbour.is_null() {
            return false;
        }
        // SAFETY: We hold a reference to the neighbour, and RCU protects its parameters. The
        // values are only a hint, so they are read without its lock.
        let overflows = unsafe {
            let state = (&raw const (*neighbour).nud_state).read_volatile();
            u32::from(state) == sys::NUD_INCOMPLETE && {
                let queued = (&raw const (*neighbour).arp_queue_len_bytes).read_volatile() as usize;
                let limits = (&raw const (*(*neighbour).parms).data).cast::<c_int>();
                let limit = limits.add(sys::NEIGH_VAR_QUEUE_LEN_BYTES as usize);
                queued > 0 && queued.saturating_add(skb.truesize()) > limit.read_volatile() as usize
            }
        };
        // SAFETY: This is the reference that the lookup took.
        unsafe { sys::rxe_shim_neigh_release(neighbour) };
        overflows
    }
}
