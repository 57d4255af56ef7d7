// SPDX-License-Identifier: GPL-2.0

//! A UDP port in one namespace.
//!
//! C header: [`include/net/udp_tunnel.h`](srctree/include/net/udp_tunnel.h)

#[cfg(CONFIG_NETFILTER)]
use crate::hook::Hooks;
use crate::{
    namespace::{Anchor, Binding},
    skb::Skb,
    Datagrams, Ingress, Namespace, NamespaceId, NetDevice,
};
use core::ptr;
use kernel::{error::to_result, prelude::*, sync::Arc};
use kext::Bh;

/// Takes what arrives at a [`Listener`].
pub trait Receiver: Send + Sync + 'static {
    /// Called in softirq context, on any number of CPUs at once, with at least one datagram.
    fn receive(&self, datagrams: Datagrams, bh: &Bh);
}

/// Receives on a UDP port, for every IPv4 and IPv6 address of one namespace.
///
/// A listener does not keep its namespace alive, but once the deletion of the namespace has
/// unregistered all devices it waits for the listener to be dropped. So drop it, at once or from a
/// work item, when the last device that it serves is unregistered.
///
/// Dropping sleeps, and returns when the receiver is no longer running. It takes neither RTNL nor
/// any lock that the deletion of a namespace holds.
pub struct Listener<R: Receiver> {
    // Dropped in this order: the ways in, a grace period, and then what they pointed at.
    sockets: [Option<TunnelSocket>; 2],
    #[cfg(CONFIG_NETFILTER)]
    hooks: Option<Hooks>,
    binding: Binding,
    endpoint: Arc<Endpoint<R>>,
}

/// What the sockets and the hooks point at.
pub(crate) struct Endpoint<R> {
    receiver: Arc<R>,
    pub(crate) port: u16,
}

impl<R: Receiver> Listener<R> {
    /// Opens `port` in the namespace that `device` is in. May sleep.
    ///
    /// Fails with `EADDRINUSE` if the port is taken, and with `ENODEV` if the namespace is being
    /// deleted. If IPv6 was turned off at boot, it listens on IPv4 alone.
    pub fn open(device: &NetDevice, port: u16, receiver: Arc<R>) -> Result<Self> {
        let endpoint = Arc::new(Endpoint { receiver, port }, GFP_KERNEL)?;
        Anchor::with(device, |anchor| {
            let mut listener = Self {
                sockets: [None, None],
                #[cfg(CONFIG_NETFILTER)]
                hooks: None,
                binding: Binding::new(anchor)?,
                endpoint,
            };
            let (anchor, endpoint) = (&listener.binding.anchor, &*listener.endpoint);
            for (socket, family) in listener
                .sockets
                .iter_mut()
                .zip([sys::AF_INET, sys::AF_INET6])
            {
                // SAFETY: By the order of our fields the anchor outlives the socket, and the
                // endpoint outlives it by a grace period.
                *socket = match unsafe { TunnelSocket::open(anchor, family, endpoint) } {
                    Err(error) if error.to_errno().unsigned_abs() == sys::EAFNOSUPPORT => None,
                    opened => Some(opened?),
                };
            }
            #[cfg(CONFIG_NETFILTER)]
            {
                // SAFETY: As for the sockets.
                listener.hooks = Some(unsafe { Hooks::register(anchor, endpoint) }?);
            }
            Ok(listener)
        })
    }

    /// Returns the receiver.
    pub fn receiver(&self) -> &Arc<R> {
        &self.endpoint.receiver
    }

    /// Returns the handle through which to send.
    pub fn namespace(&self) -> &Arc<Namespace> {
        &self.binding.namespace
    }

    /// Returns the identity of the namespace, to compare with that of a device.
    pub fn namespace_id(&self) -> NamespaceId {
        self.binding.anchor.loopback().namespace()
    }
}

impl<R: Receiver> Endpoint<R> {
    /// Hands a packet that has passed all checks to the receiver.
    ///
    /// # Safety
    ///
    /// The IP layer must be delivering `skb` locally, with bottom halves off and under the RCU read
    /// lock. Its IP and UDP headers must be marked, and be in the linear part.
    #[inline]
    pub(crate) unsafe fn deliver(&self, mut skb: Skb) {
        // SAFETY: The caller's promise is passed on.
        let Some(ingress) = (unsafe { Ingress::of(&skb) }) else {
            return;
        };
        skb.detach();
        let segment_len = skb.gso_size();
        // SAFETY: The caller vouches for the headers, and the buffer is detached.
        if let Some(datagrams) = unsafe { Datagrams::new(skb, segment_len, ingress) } {
            // SAFETY: The caller vouches for the context.
            self.receiver.receive(datagrams, unsafe { Bh::assume() });
        }
    }
}

/// A kernel socket whose packets skip its receive queue.
///
/// # Invariants
///
/// We own the socket, and its namespace is anchored.
struct TunnelSocket(*mut sys::sock);

// SAFETY: Any thread may release a socket.
unsafe impl Send for TunnelSocket {}

// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for TunnelSocket {}

impl TunnelSocket {
    /// # Safety
    ///
    /// `anchor` must outlive the result, and `endpoint` must outlive it by an RCU grace period.
    unsafe fn open<R: Receiver>(
        anchor: &Anchor,
        family: u32,
        endpoint: &Endpoint<R>,
    ) -> Result<Self> {
        // The defaults are the wildcard address, and accepting a zero checksum over IPv6.
        let mut port = sys::udp_port_cfg {
            family: family as u8,
            local_udp_port: endpoint.port.to_be(),
            ..Default::default()
        };
        port.set_ipv6_v6only(1);
        let mut socket = ptr::null_mut();
        // SAFETY: The namespace is anchored, and the other arguments are ours.
        to_result(unsafe { sys::rxe_shim_udp_sock_create(anchor.net(), &mut port, &mut socket) })?;

        let mut tunnel = sys::udp_tunnel_sock_cfg {
            sk_user_data: ptr::from_ref(endpoint).cast_mut().cast(),
            encap_type: 1,
            encap_rcv: Some(encap_rcv::<R>),
            ..Default::default()
        };
        // SAFETY: The socket is a new UDP socket, and the caller vouches for the endpoint.
        let sk = unsafe {
            let sk = (*socket).sk;
            sys::setup_udp_tunnel_sock(anchor.net(), sk, &mut tunnel);
            // Tunnels want a checksum to pass inwards. For us it would be a wasted pass over every
            // batch that the stack splits.
            sys::rxe_shim_inet_dec_convert_csum(sk);
            sk
        };
        // INVARIANT: The caller vouches for the anchor.
        Ok(Self(sk))
    }
}

impl Drop for TunnelSocket {
    fn drop(&mut self) {
        // SAFETY: We own the socket, and its namespace is valid, by the type invariant.
        unsafe { sys::udp_tunnel_sock_release(self.0) }
    }
}

/// # Safety
///
/// Only for UDP to call, on a socket from `TunnelSocket::open::<R>`.
unsafe extern "C" fn encap_rcv<R: Receiver>(sk: *mut sys::sock, skb: *mut sys::sk_buff) -> c_int {
    // SAFETY: Returning zero tells UDP that we have consumed the buffer.
    let skb = unsafe { Skb::from_raw(skb) };
    // SAFETY: The user data is null once the socket is released, and until then an endpoint that
    // outlives this RCU read section.
    let endpoint = unsafe {
        sys::rxe_shim_sk_user_data(sk)
            .cast::<Endpoint<R>>()
            .as_ref()
    };
    // UDP splits runs of datagrams. What it leaves whole is segmented by some inner protocol.
    if let Some(endpoint) = endpoint.filter(|_| skb.gso_size() == 0) {
        // SAFETY: UDP calls this from local delivery, having pulled its header.
        unsafe { endpoint.deliver(skb) };
    }
    0
}
