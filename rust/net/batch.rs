// SPDX-License-Identifier: GPL-2.0

//! Datagrams on their way out.

use crate::{
    headers::{Headers, UDP_CHECKSUM_OFFSET},
    pages::PagePool,
    route::Path,
    skb::Skb,
    Datagrams, Flow, Ingress, Namespace, Outcome, MAX_PAYLOAD,
};
use core::slice;
use kext::{Bh, BhLockGuard};

/// Room for our headers, the link's, and those of a common tunnel. The stack makes more if needed.
const HEADROOM: u16 = 176;

/// A first payload up to this long goes into the buffer's own memory, and needs no page.
const MAX_LINEAR: usize = 512;

/// Keeps a whole frame under 64 KiB, above which devices have the kernel split it.
const MAX_BATCH_LEN: usize = (1 << 16) - HEADROOM as usize;

/// The most that every kernel takes from a virtual machine, and that GRO puts together again.
const MAX_DATAGRAMS: u16 = 64;

// A chunk is left only when it is nearly full, so each fragment but the first and the last holds
// more than `MAX_PAYLOAD` bytes.
kernel::static_assert!(MAX_BATCH_LEN / MAX_PAYLOAD + 2 < sys::MAX_SKB_FRAGS as usize);

/// Why [`Batch::push`] added nothing.
pub enum PushError<E> {
    /// Send the batch and push again. If it is empty, memory is short or the payload is longer
    /// than [`MAX_PAYLOAD`].
    NoRoom,
    /// The error of the function that was to fill the payload.
    Fill(E),
}

/// Datagrams of one flow that leave as one socket buffer.
///
/// The first sets the size. The others must be as long, except that a shorter one ends the batch.
/// A lone datagram leaves as a plain packet with no UDP checksum; several leave by UDP segmentation
/// offload, with one. IPv4 packets have DF set and IDs that count from zero in each batch.
///
/// A new batch allocates nothing, and sending empties it for further use. Dropping discards it.
///
/// A batch that holds a long payload, or several, has the use of this CPU's pages. Another that is
/// filled meanwhile takes one datagram at a time.
pub struct Batch<'a> {
    namespace: &'a Namespace,
    bh: &'a Bh,
    headers: Headers,
    path: Option<Path<'a>>,
    load: Option<Load>,
    /// Held from the first fragment of `load` on, so that its fragments follow one another.
    pages: Option<BhLockGuard<'a, PagePool>>,
}

/// # Invariants
///
/// `skb` is not cloned, has `HEADROOM` free, and holds `count` payloads and nothing else.
struct Load {
    skb: Skb,
    segment_len: usize,
    count: u16,
}

impl<'a> Batch<'a> {
    /// Starts an empty batch, or returns `None` if `namespace` has no route for `flow`.
    ///
    /// Routes are cached for each CPU, so this is meant to be called for every run of the sender.
    #[inline]
    pub fn routed(namespace: &'a Namespace, flow: &Flow, bh: &'a Bh) -> Option<Self> {
        Some(Self {
            path: Some(Path::find(namespace, flow, bh)?),
            ..Self::unrouted(namespace, flow, bh)?
        })
    }

    /// Starts an empty batch for [`Self::loop_back`], which needs no route.
    ///
    /// Returns `None` if the addresses are of different families.
    #[inline]
    pub fn unrouted(namespace: &'a Namespace, flow: &Flow, bh: &'a Bh) -> Option<Self> {
        Some(Self {
            namespace,
            bh,
            headers: Headers::new(flow)?,
            path: None,
            load: None,
            pages: None,
        })
    }

    /// Returns the number of datagrams.
    #[inline]
    pub fn len(&self) -> usize {
        self.load.as_ref().map_or(0, |load| load.count.into())
    }

    /// Returns whether there is nothing to send.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.load.is_none()
    }

    /// Returns the size of the datagrams together, each with its IP and UDP headers.
    #[inline]
    pub fn wire_len(&self) -> usize {
        let headers = self.len().wrapping_mul(self.headers.view().0.len());
        let payloads = self.load.as_ref().map_or(0, |load| load.skb.len());
        headers.wrapping_add(payloads)
    }

    /// Copies the start of payload `n`, if it has that many bytes, and gives its whole length.
    pub fn peek<const N: usize>(&self, n: usize) -> Option<([u8; N], usize)> {
        let load = self.load.as_ref()?;
        let offset = n.checked_mul(load.segment_len)?;
        let len = load.skb.len().checked_sub(offset)?.min(load.segment_len);
        let mut bytes = [0; N];
        load.skb.copy_out(offset, &mut bytes)?;
        (len >= N).then_some((bytes, len))
    }

    /// Returns whether a payload of `len` bytes may join. On an IPsec route only the first may.
    #[inline]
    pub fn accepts(&self, len: usize) -> bool {
        let Some(load) = &self.load else {
            return len <= MAX_PAYLOAD;
        };
        (1..=load.segment_len).contains(&len)
            && load.skb.len() == load.segment_len.wrapping_mul(load.count.into())
            && load.skb.len().wrapping_add(len) <= MAX_BATCH_LEN
            && load.count < MAX_DATAGRAMS
            && self.path.is_none_or(|path| path.takes_batches())
    }

    /// Returns how many more payloads may join at most, if they are as long as the first.
    #[inline]
    pub fn room(&self) -> usize {
        self.load.as_ref().map_or(0, |load| {
            let fitting = MAX_BATCH_LEN.checked_div(load.segment_len).unwrap_or(0);
            (fitting.min(MAX_DATAGRAMS.into())).saturating_sub(load.count.into())
        })
    }

    /// Adds a datagram with a payload of `len` bytes. On an error the batch stays as it was.
    ///
    /// `fill` gets the IP and UDP headers that the datagram will have, with both checksums zero,
    /// and the payload. It must write all of the payload, which may hold parts of earlier ones.
    #[inline]
    pub fn push<E>(
        &mut self,
        len: usize,
        fill: impl FnOnce(&[u8], &mut [u8]) -> Result<(), E>,
    ) -> Result<(), PushError<E>> {
        if !self.accepts(len) {
            return Err(PushError::NoRoom);
        }
        self.headers.describe(len, self.len() as u16);

        let mut room = None;
        if len > MAX_LINEAR || self.load.is_some() {
            if self.pages.is_none() {
                self.pages = self.namespace.pages.claim(self.bh);
            }
            room = self.pages.as_mut().and_then(|pages| pages.room(len));
        }

        let mut first = None;
        let load = match &mut self.load {
            Some(_) if room.is_none() => return Err(PushError::NoRoom),
            Some(load) => load,
            None => first.insert(Load::new(len, room.is_none()).ok_or(PushError::NoRoom)?),
        };
        let payload = match &mut room {
            Some(room) => room.bytes(),
            // SAFETY: The load is new, and was made with a linear payload.
            None => unsafe { slice::from_raw_parts_mut(load.skb.data(), len) },
        };
        fill(self.headers.view().0, payload).map_err(PushError::Fill)?;

        if let Some(room) = room {
            // SAFETY: The buffer is not cloned, `accepts` bounds its fragments, and we have held
            // the pool since the first of them.
            unsafe { room.append_to(&mut load.skb) };
        }
        load.count = load.count.wrapping_add(1);
        if first.is_some() {
            self.load = first;
        }
        Ok(())
    }

    /// Sends the datagrams, through the firewall and the queueing discipline.
    ///
    /// Nothing is received from within this call. What is sent to this host, and a copy of what is
    /// sent to a group that the device has joined, arrives once bottom halves are on again.
    pub fn send(&mut self) -> Outcome {
        let Some(Load {
            mut skb,
            segment_len,
            count,
        }) = self.take_load()
        else {
            return Outcome::Sent;
        };
        let longest = self.headers.view().0.len().wrapping_add(segment_len);
        let Some(path) = self.path else {
            return Outcome::NoRoute;
        };
        if !path.fits(longest) {
            return Outcome::OverMtu;
        }
        if count > 1 {
            self.headers.seed_udp_checksum();
        }
        // SAFETY: The buffer comes from a `Load`. With our headers it is a complete packet of the
        // route's family.
        unsafe {
            prepend(&mut skb, &self.headers);
            if count > 1 {
                request_segmentation(&mut skb, &self.headers, segment_len, count);
            }
            path.transmit(skb)
        }
    }

    /// Turns the datagrams into received ones without involving the network stack.
    ///
    /// Returns `None` if the batch is empty.
    pub fn loop_back(&mut self, ingress: Ingress) -> Option<Datagrams> {
        let mut load = self.take_load()?;
        self.headers.checksum_ip();
        // SAFETY: The buffer comes from a `Load`, and `prepend` marks both headers in its linear
        // part. It refers to no device, route or socket.
        unsafe {
            prepend(&mut load.skb, &self.headers);
            Datagrams::new(load.skb, load.segment_len, ingress)
        }
    }

    /// Empties the batch, and makes the headers describe all that was in it as one datagram.
    #[inline]
    fn take_load(&mut self) -> Option<Load> {
        self.pages = None;
        let load = self.load.take()?;
        self.headers.describe(load.skb.len(), 0);
        Some(load)
    }
}

impl Load {
    /// Allocates a buffer, with a first payload of zeros in it if `linear`.
    #[inline]
    fn new(segment_len: usize, linear: bool) -> Option<Self> {
        let linear_len = u16::try_from(if linear { segment_len } else { 0 }).ok()?;
        let skb = Skb::new(HEADROOM, linear_len)?;
        // SAFETY: The buffer has room for `linear_len` bytes.
        unsafe {
            let payload = sys::skb_put(skb.as_raw(), linear_len.into());
            payload.cast::<u8>().write_bytes(0, linear_len.into());
        }
        Some(Self {
            skb,
            segment_len,
            count: 0,
        })
    }
}

/// Puts the headers in front of the payloads.
///
/// # Safety
///
/// `skb` must come from a [`Load`].
#[inline]
unsafe fn prepend(skb: &mut Skb, headers: &Headers) {
    let view = headers.view();
    // SAFETY: The buffer is not cloned, and `HEADROOM` is more than any `Headers`.
    unsafe {
        let start = sys::skb_push(skb.as_raw(), view.0.len() as u32).cast::<u8>();
        start.copy_from_nonoverlapping(view.0.as_ptr(), view.0.len());
        sys::rxe_shim_skb_reset_network_header(skb.as_raw());
        sys::rxe_shim_skb_set_transport_header(skb.as_raw(), view.ip_len() as i32);
    }
}

/// Leaves the split, and the checksum of each segment, to the device or the kernel.
///
/// # Safety
///
/// `skb` must come from a [`Load`] of that geometry, and start with `headers`.
#[inline]
unsafe fn request_segmentation(skb: &mut Skb, headers: &Headers, segment_len: usize, count: u16) {
    let (udp, info) = (headers.view().ip_len() as u16, skb.shared_info());
    // SAFETY: The buffer is not cloned. The checksum field is in its linear part, which is all
    // that `skb_partial_csum_set` can fail on.
    unsafe {
        sys::skb_partial_csum_set(skb.as_raw(), udp, UDP_CHECKSUM_OFFSET as u16);
        (*info).gso_type = sys::SKB_GSO_UDP_L4 as u32;
        (*info).gso_size = segment_len as u16;
        (*info).gso_segs = count;
    }
}
