// SPDX-License-Identifier: GPL-2.0

//! Receiving batches whole.
//!
//! UDP splits a batch before it calls a tunnel socket, whatever the socket's options. So batches
//! are taken one step earlier, at the end of netfilter's `LOCAL_IN` hook. Only the plain case is
//! taken. Anything else goes on to the socket, which is slower and otherwise the same.
//!
//! A batch that is taken is not shown to raw sockets, nor counted in the SNMP statistics of UDP.
//!
//! C header: [`include/linux/netfilter.h`](srctree/include/linux/netfilter.h)

use crate::{
    address::{be32, in6_addr},
    headers::{View, UDP_LEN},
    ingress::Interfaces,
    listener::Endpoint,
    namespace::{wait_for_packets, Anchor},
    skb::Skb,
    Receiver,
};
use core::{mem::ManuallyDrop, net::IpAddr, ptr};
use kernel::{error::to_result, prelude::*, types::Opaque};

/// What UDP allows a sender. It bounds the work that one hostile buffer can ask for.
const MAX_SEGMENTS: usize = 128;

/// The hooks of one listener, for IPv4 and IPv6. Dropping sleeps.
///
/// # Invariants
///
/// The first `registered` of `ops` are registered in `net`, which is anchored.
pub(crate) struct Hooks {
    net: *mut sys::net,
    ops: Pin<KBox<[Opaque<sys::nf_hook_ops>; 2]>>,
    registered: usize,
}

// SAFETY: Any thread may unregister a hook.
unsafe impl Send for Hooks {}

// SAFETY: There are no methods on a shared reference.
unsafe impl Sync for Hooks {}

impl Hooks {
    /// # Safety
    ///
    /// `anchor` and `endpoint` must outlive the result.
    pub(crate) unsafe fn register<R: Receiver>(
        anchor: &Anchor,
        endpoint: &Endpoint<R>,
    ) -> Result<Self> {
        let ops = |family: u32| {
            Opaque::new(sys::nf_hook_ops {
                hook: Some(local_in::<R>),
                priv_: ptr::from_ref(endpoint).cast_mut().cast(),
                pf: family as u8,
                hooknum: sys::NF_INET_LOCAL_IN,
                priority: sys::NF_IP_PRI_LAST,
                ..Default::default()
            })
        };
        let mut hooks = Self {
            net: anchor.net(),
            ops: KBox::pin([ops(sys::NFPROTO_IPV4), ops(sys::NFPROTO_IPV6)], GFP_KERNEL)?,
            registered: 0,
        };
        for ops in hooks.ops.iter() {
            // SAFETY: The namespace is anchored, and `drop` unregisters the pinned operations.
            to_result(unsafe { sys::nf_register_net_hook(hooks.net, ops.get()) })?;
            hooks.registered = hooks.registered.wrapping_add(1);
        }
        Ok(hooks)
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        for ops in self.ops.iter().take(self.registered) {
            // SAFETY: Registered by the type invariant.
            unsafe { sys::nf_unregister_net_hook(self.net, ops.get()) };
        }
        // Readers may still be using the operations.
        wait_for_packets();
    }
}

/// # Safety
///
/// Only for netfilter to call, as registered by `Hooks::register::<R>`.
unsafe extern "C" fn local_in<R: Receiver>(
    private: *mut c_void,
    raw: *mut sys::sk_buff,
    state: *const sys::nf_hook_state,
) -> c_uint {
    // SAFETY: The endpoint outlives the hook. The buffer is not shared, and is ours to use until
    // the verdict says who frees it.
    let (endpoint, state, mut skb) = unsafe {
        (
            &*private.cast::<Endpoint<R>>(),
            &*state,
            ManuallyDrop::new(Skb::from_raw(raw)),
        )
    };
    // SAFETY: This holds for all that follows. We are in local delivery, with bottom halves off
    // and under the RCU read lock, and `state` describes `skb`, which starts at its IP header.
    unsafe {
        if batch_headers(&skb, endpoint.port).is_none() {
            return sys::NF_ACCEPT;
        }
        match run_later_hooks(private, raw, state) {
            None => return sys::NF_ACCEPT,
            Some(false) => return sys::NF_STOLEN,
            Some(true) => {}
        }
        // Those hooks may have changed the packet.
        let socket = batch_headers(&skb, endpoint.port)
            .and_then(|headers| find_socket(&skb, headers, state))
            .filter(|&sk| sys::rxe_shim_sk_user_data(sk) == private);
        let Some(sk) = socket else {
            // Accepting would run the later hooks again.
            if let Some(deliver) = state.okfn {
                deliver(state.net, state.sk, raw);
                return sys::NF_STOLEN;
            }
            return sys::NF_DROP;
        };
        // Netfilter's numbers for the two IP families are the address families.
        if !sys::rxe_shim_xfrm_policy_check_in(sk, raw, state.pf.into()) || !skb.return_lent_pages()
        {
            return sys::NF_DROP;
        }
        endpoint.deliver(ManuallyDrop::into_inner(skb));
    }
    sys::NF_STOLEN
}

/// Returns the headers of `skb` if it is a well-formed, plain run of unicast datagrams for `port`.
///
/// # Safety
///
/// `skb` must start at its IP header and have its transport header set.
#[inline]
unsafe fn batch_headers(skb: &Skb, port: u16) -> Option<View<'_>> {
    // Any other bit means a tunnel, or a list of packets that UDP only has to unlink. A virtual
    // machine's buffers are dodgy: their count of segments is not to be trusted, and is not used.
    // SAFETY: A valid buffer has valid shared information.
    let gso_type = unsafe { (*skb.shared_info()).gso_type } as c_int;
    if gso_type & !sys::SKB_GSO_DODGY != sys::SKB_GSO_UDP_L4 {
        return None;
    }
    // SAFETY: The transport header is set.
    let ip_len = unsafe { sys::rxe_shim_skb_transport_offset(skb.as_raw()) };
    let headers_len = usize::try_from(ip_len).ok()?.wrapping_add(UDP_LEN);
    // Starting at the IP header, this can only be a slice of the linear part.
    let headers = View(skb.contiguous(0, headers_len)?);
    let payload_len = skb.len().wrapping_sub(headers_len);
    let segment_len = skb.gso_size();
    // A run that is too long for the length field has zero there.
    let udp_length = usize::from(headers.udp_length());

    let plain = headers.is_plain_udp()
        && headers.destination_port() == port
        && !headers.destination().is_multicast()
        && (udp_length == 0 || udp_length == payload_len.wrapping_add(UDP_LEN))
        && payload_len > segment_len
        && payload_len <= segment_len.wrapping_mul(MAX_SEGMENTS)
        // Either GRO has verified each datagram, or they have never been on a wire.
        // SAFETY: The buffer is valid.
        && unsafe { sys::rxe_shim_skb_csum_unnecessary(skb.as_raw()) };
    plain.then_some(headers)
}

/// Runs the hooks that come after ours, and returns whether they let the packet through. If not,
/// they have consumed it. Returns `None`, having done nothing, if our hook is being removed.
///
/// The last priority is shared, by connection tracking and by any firewall chain that asks for it,
/// and the hook that was registered first runs last.
///
/// # Safety
///
/// The arguments must be those of a running [`local_in`].
unsafe fn run_later_hooks(
    private: *mut c_void,
    skb: *mut sys::sk_buff,
    state: &sys::nf_hook_state,
) -> Option<bool> {
    // SAFETY: The namespace is valid, and RCU protects the table of hooks that it points at. Only
    // the function of an entry ever changes, and we do not read that.
    unsafe {
        let tables = if u32::from(state.pf) == sys::NFPROTO_IPV6 {
            &raw const (*state.net).nf.hooks_ipv6
        } else {
            &raw const (*state.net).nf.hooks_ipv4
        };
        let slot = tables
            .cast::<*const sys::nf_hook_entries>()
            .add(state.hook.into());
        let table = ptr::NonNull::new(slot.read_volatile().cast_mut())?.as_ptr();
        let entries = (&raw const (*table).hooks).cast::<sys::nf_hook_entry>();
        let count = u32::from((*table).num_hook_entries);
        let ours = (0..count).rfind(|&i| (*entries.add(i as usize)).priv_ == private)?;
        let state = ptr::from_ref(state).cast_mut();
        Some(sys::nf_hook_slow(skb, state, table, ours.wrapping_add(1)) == 1)
    }
}

/// Returns the socket that UDP would pick, unless one has been picked already, as by TPROXY.
///
/// # Safety
///
/// `skb` and `state` must be those of a running [`local_in`].
unsafe fn find_socket(
    skb: &Skb,
    headers: View<'_>,
    state: &sys::nf_hook_state,
) -> Option<*mut sys::sock> {
    let (net, raw) = (state.net, skb.as_raw());
    let (from_port, to_port) = (
        headers.source_port().to_be(),
        headers.destination_port().to_be(),
    );
    // SAFETY: We are in local delivery under the RCU read lock, which protects the result too.
    let sk = unsafe {
        if !(*raw).sk.is_null() {
            return None;
        }
        let Interfaces { routed, slave } = Interfaces::of(skb);
        match (headers.source(), headers.destination()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let (from, to) = (be32(from), be32(to));
                sys::__udp4_lib_lookup(net, from, from_port, to, to_port, routed, slave, raw)
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let (from, to) = (in6_addr(from), in6_addr(to));
                sys::__udp6_lib_lookup(net, &from, from_port, &to, to_port, routed, slave, raw)
            }
            _ => return None,
        }
    };
    (!sk.is_null()).then_some(sk)
}
