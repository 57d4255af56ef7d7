// SPDX-License-Identifier: GPL-2.0

//! Datagrams that have been received.

use crate::{
    headers::{Headers, View, UDP_LEN},
    skb::Skb,
    Ingress, Namespace, MAX_PAYLOAD,
};
use core::{net::IpAddr, slice};
use kext::{Bh, BhLockGuard};

/// One datagram, borrowed from [`Datagrams`].
pub struct Datagram<'a> {
    /// The IP header with any options or extension headers, then the UDP header, as they were or
    /// would have been on the wire. The IPv4 checksum is valid; the UDP checksum may be anything.
    pub headers: &'a [u8],
    /// The UDP payload.
    pub payload: &'a [u8],
}

/// A run of datagrams of one flow, all of one size but for a shorter last one.
///
/// Their UDP checksums have been dealt with. They refer to no device, route or socket, so they may
/// be kept for any time, and dropped in any context.
///
/// # Invariants
///
/// The control block of the buffer holds a [`Cursor`] whose headers lie in the linear part.
pub struct Datagrams(Skb);

/// Where the headers are, and which datagrams are left. Offsets count from `skb->data`.
struct Cursor {
    headers_offset: i32,
    headers_len: u16,
    payload_offset: u32,
    segment_len: u32,
    /// The number in the buffer of the first datagram left.
    index: u16,
    remaining: u16,
    /// The headers in the buffer describe a whole run, and so none of its datagrams.
    batch: bool,
    fixed_ids: bool,
    ingress: Ingress,
}

kernel::static_assert!(size_of::<Cursor>() <= 48 && align_of::<Cursor>() <= 8);

impl Datagrams {
    /// Wraps a packet whose UDP payload is cut every `segment_len` bytes, or nowhere if zero.
    ///
    /// # Safety
    ///
    /// The network and transport headers of `skb` must mark an IP and a UDP header in its linear
    /// part, and it must refer to no device, route or socket.
    #[inline]
    pub(crate) unsafe fn new(skb: Skb, segment_len: usize, ingress: Ingress) -> Option<Self> {
        // SAFETY: Both headers are set.
        let (network, transport) = unsafe {
            (
                sys::rxe_shim_skb_network_offset(skb.as_raw()),
                sys::rxe_shim_skb_transport_offset(skb.as_raw()),
            )
        };
        let payload_offset = transport.checked_add(UDP_LEN as i32)?;
        let len = skb.len().checked_sub(payload_offset.try_into().ok()?)?;
        let batch = (1..len).contains(&segment_len);
        let cursor = Cursor {
            headers_offset: network,
            headers_len: payload_offset.checked_sub(network)?.try_into().ok()?,
            payload_offset: payload_offset as u32,
            segment_len: if batch { segment_len } else { len } as u32,
            index: 0,
            remaining: match len.wrapping_sub(1).checked_div(segment_len) {
                Some(last) if batch => last.wrapping_add(1).try_into().ok()?,
                _ => 1,
            },
            batch,
            fixed_ids: false,
            ingress,
        };
        // SAFETY: The control block belongs to the owner of the buffer, and a cursor fits in it.
        unsafe { Self::cursor_of(&skb).write(cursor) };
        // INVARIANT: Just written, and the caller vouches for the headers.
        Some(Self(skb))
    }

    #[inline]
    pub(crate) fn into_skb(self) -> Skb {
        self.0
    }

    /// # Safety
    ///
    /// `skb` must come from [`Self::into_skb`].
    #[inline]
    pub(crate) unsafe fn from_skb(skb: Skb) -> Self {
        Self(skb)
    }

    #[inline]
    pub(crate) fn truesize(&self) -> usize {
        self.0.truesize()
    }

    #[inline]
    fn cursor_of(skb: &Skb) -> *mut Cursor {
        // SAFETY: The buffer is valid.
        unsafe { &raw mut (*skb.as_raw()).cb }.cast()
    }

    #[inline]
    fn cursor(&self) -> &Cursor {
        // SAFETY: It is there by the type invariant.
        unsafe { &*Self::cursor_of(&self.0) }
    }

    #[inline]
    fn cursor_mut(&mut self) -> &mut Cursor {
        // SAFETY: It is there by the type invariant, and clones have their own.
        unsafe { &mut *Self::cursor_of(&self.0) }
    }

    #[inline]
    fn headers(&self) -> View<'_> {
        let cursor = self.cursor();
        // SAFETY: By the type invariant the headers are in the linear part, which holders of
        // clones copy before they write to it.
        View(unsafe {
            let start = self.0.data().offset(cursor.headers_offset as isize);
            slice::from_raw_parts(start, cursor.headers_len.into())
        })
    }

    /// Returns the offset and the length of the payload that is `n` from the front.
    #[inline]
    fn locate(&self, n: usize) -> Option<(usize, usize)> {
        if n >= self.len() {
            return None;
        }
        let cursor = self.cursor();
        let segment_len = cursor.segment_len as usize;
        let before = n
            .wrapping_add(cursor.index.into())
            .wrapping_mul(segment_len);
        let offset = before.wrapping_add(cursor.payload_offset as usize);
        Some((offset, self.0.len().checked_sub(offset)?.min(segment_len)))
    }

    /// Returns the source address.
    #[inline]
    pub fn source(&self) -> IpAddr {
        self.headers().source()
    }

    /// Returns the destination address, which may be multicast or broadcast.
    #[inline]
    pub fn destination(&self) -> IpAddr {
        self.headers().destination()
    }

    /// Returns the IPv6 traffic class or IPv4 type of service.
    #[inline]
    pub fn traffic_class(&self) -> u8 {
        self.headers().traffic_class()
    }

    /// Returns where the datagrams came in.
    #[inline]
    pub fn ingress(&self) -> &Ingress {
        &self.cursor().ingress
    }

    /// Returns the number of datagrams left.
    #[inline]
    pub fn len(&self) -> usize {
        self.cursor().remaining.into()
    }

    /// Returns the length of each payload, but for a shorter last one.
    #[inline]
    pub fn segment_len(&self) -> usize {
        self.cursor().segment_len as usize
    }

    /// Returns the length of the payload that is `n` from the front, or zero if there is none.
    pub fn payload_len(&self, n: usize) -> usize {
        self.locate(n).map_or(0, |(_, len)| len)
    }

    /// Returns whether none is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns whether several datagrams arrived together, however many of them are left.
    #[inline]
    pub fn is_batch(&self) -> bool {
        self.cursor().batch
    }

    /// Copies the start of the payload that is `n` from the front, if it has that many bytes.
    ///
    /// A local sender may still be able to change its pages, so [`Self::front`] can disagree.
    #[inline]
    pub fn peek<const N: usize>(&self, n: usize) -> Option<[u8; N]> {
        let (offset, _) = self.locate(n).filter(|&(_, len)| len >= N)?;
        if let Some(bytes) = self.0.contiguous(offset, N) {
            return bytes.first_chunk().copied();
        }
        let mut bytes = [0; N];
        self.0.copy_out(offset, &mut bytes)?;
        Some(bytes)
    }

    /// Borrows the first datagram. Its payload is copied only if it is in pieces, or in pages that
    /// somebody else can write to.
    ///
    /// Returns `None` if none is left, or if it cannot be read: it is in device memory, or needs a
    /// copy and either exceeds [`MAX_PAYLOAD`] or finds another [`Scratch`] in use on this CPU.
    #[inline]
    pub fn front<'a>(&'a self, scratch: &'a mut Scratch<'_>) -> Option<Datagram<'a>> {
        let (offset, len) = self.locate(0)?;
        let cursor = self.cursor();
        let mut headers = self.headers();
        if cursor.batch {
            let step = if cursor.fixed_ids { 0 } else { cursor.index };
            let own = scratch.headers.insert(Headers::copy_of(headers)?);
            own.describe(len, headers.ipv4_id().wrapping_add(step));
            own.checksum_ip();
            headers = own.view();
        }
        let payload = match self.0.contiguous(offset, len) {
            Some(payload) => payload,
            None => {
                if scratch.buffer.is_none() {
                    scratch.buffer = scratch.namespace.scratch.claim(scratch.bh);
                }
                let copy = scratch.buffer.as_mut()?.get_mut(..len)?;
                self.0.copy_out(offset, copy)?;
                copy
            }
        };
        Some(Datagram {
            headers: headers.0,
            payload,
        })
    }

    /// Discards the first datagram, if there is one.
    #[inline]
    pub fn pop_front(&mut self) {
        self.skip(1);
    }

    /// Discards the first `n` datagrams, or all if there are fewer.
    #[inline]
    pub fn skip(&mut self, n: usize) {
        let n = n.min(self.len()) as u16;
        let cursor = self.cursor_mut();
        cursor.index = cursor.index.wrapping_add(n);
        cursor.remaining = cursor.remaining.wrapping_sub(n);
    }

    /// Removes the first `n` datagrams and returns them, without copying their data.
    ///
    /// If memory is short they are lost, and the result is `None`.
    pub fn split_front(&mut self, n: usize) -> Option<Self> {
        let n = n.min(self.len());
        let front = self.try_clone();
        self.skip(n);
        let mut front = front?;
        front.cursor_mut().remaining = n as u16;
        Some(front)
    }

    /// Returns the same datagrams again, without copying their data. Does not sleep.
    pub fn try_clone(&self) -> Option<Self> {
        // INVARIANT: A clone has the same linear part and a copy of the control block.
        self.0.try_clone().map(Self)
    }

    /// Says whether all datagrams of the run had the IPv4 ID of the first, rather than rising ones.
    ///
    /// GRO merges both kinds and does not record which it saw, so only a checksum over the headers
    /// can tell. Returns whether this changed the headers of the front datagram.
    pub fn set_fixed_ids(&mut self, fixed: bool) -> bool {
        let has_ids = !self.headers().is_ipv6();
        let cursor = self.cursor_mut();
        core::mem::replace(&mut cursor.fixed_ids, fixed) != fixed && has_ids && cursor.index > 0
    }
}

/// Where [`Datagrams::front`] puts what it cannot lend from the packet. Costs nothing until used.
pub struct Scratch<'a> {
    namespace: &'a Namespace,
    bh: &'a Bh,
    headers: Option<Headers>,
    buffer: Option<BhLockGuard<'a, [u8; MAX_PAYLOAD]>>,
}

impl<'a> Scratch<'a> {
    /// Prepares to use this CPU's buffer in `namespace`.
    #[inline]
    pub fn new(namespace: &'a Namespace, bh: &'a Bh) -> Self {
        Self {
            namespace,
            bh,
            headers: None,
            buffer: None,
        }
    }
}
