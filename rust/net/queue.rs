// SPDX-License-Identifier: GPL-2.0

//! Received datagrams that wait for their consumer.

use crate::{skb::Skb, Datagrams};
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use kext::{Bh, BhLock};

/// What a queue may hold whatever the others do, so that one that is stuck starves none of them.
const RESERVE: usize = 16 << 10;

/// What all queues together hold beyond their reserves.
static BACKLOG: Atomic<usize> = Atomic::new(0);

/// A first-in, first-out queue of [`Datagrams`], bounded by the memory that they take up, both by
/// itself and together with all others.
///
/// It allocates nothing, and may be dropped in any context.
#[pin_data(PinnedDrop)]
pub struct DatagramQueue {
    #[pin]
    chain: BhLock<Chain>,
    /// Written under the lock, and zero only when the chain is empty.
    bytes: Atomic<usize>,
    limit: usize,
}

impl DatagramQueue {
    /// Creates a queue that refuses more once it holds `limit` bytes.
    pub fn new(limit: usize) -> impl PinInit<Self> {
        pin_init!(Self {
            chain <- kext::new_bh_lock!(Chain { head: ptr::null_mut(), tail: ptr::null_mut() }),
            bytes: Atomic::new(0),
            limit,
        })
    }

    /// Returns whether the queue is empty, without taking its lock or ordering anything.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.size() == 0
    }

    /// Returns the memory that the datagrams take up, in the same way.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Adds datagrams at the back and returns whether they are the first, or gives them back if the
    /// queue is full. Beyond its reserve, it is also full while all queues hold `shared_limit`.
    pub fn push(
        &self,
        datagrams: Datagrams,
        shared_limit: usize,
        bh: &Bh,
    ) -> Result<bool, Datagrams> {
        let mut chain = self.chain.lock(bh);
        let bytes = self.bytes.load(Relaxed);
        if bytes >= self.limit || bytes >= RESERVE && BACKLOG.load(Relaxed) >= shared_limit {
            return Err(datagrams);
        }
        self.account(bytes.wrapping_add(datagrams.truesize()));
        chain.push(datagrams);
        Ok(bytes == 0)
    }

    /// Takes the datagrams at the front. Takes no lock if the queue is empty.
    #[inline]
    pub fn pop(&self, bh: &Bh) -> Option<Datagrams> {
        if self.is_empty() {
            return None;
        }
        let mut chain = self.chain.lock(bh);
        let datagrams = chain.pop()?;
        let bytes = self.bytes.load(Relaxed);
        self.account(bytes.wrapping_sub(datagrams.truesize()));
        Some(datagrams)
    }

    /// Notes that the queue now holds `bytes`. A short queue touches nothing that is shared.
    #[inline]
    fn account(&self, bytes: usize) {
        let change = (bytes.max(RESERVE)).wrapping_sub(self.bytes.load(Relaxed).max(RESERVE));
        self.bytes.store(bytes, Relaxed);
        if change != 0 {
            BACKLOG.add(change, Relaxed);
        }
    }
}

#[pinned_drop]
impl PinnedDrop for DatagramQueue {
    fn drop(self: Pin<&mut Self>) {
        self.account(0);
    }
}

/// # Invariants
///
/// `head` is null, or the first of a null-terminated list of buffers from [`Datagrams::into_skb`]
/// that we own, and then `tail` is the `next` field of the last.
struct Chain {
    head: *mut sys::sk_buff,
    tail: *mut *mut sys::sk_buff,
}

// SAFETY: The chain owns `Datagrams`, which are `Send`.
unsafe impl Send for Chain {}

impl Chain {
    #[inline]
    fn push(&mut self, datagrams: Datagrams) {
        let skb = datagrams.into_skb();
        let next = skb.next();
        // SAFETY: We own the new buffer, and the last one if the list is not empty.
        unsafe {
            *next = ptr::null_mut();
            if self.head.is_null() {
                self.head = skb.into_raw();
            } else {
                *self.tail = skb.into_raw();
            }
        }
        self.tail = next;
    }

    #[inline]
    fn pop(&mut self) -> Option<Datagrams> {
        if self.head.is_null() {
            return None;
        }
        // SAFETY: By the type invariant we own the first buffer, and it comes from `into_skb`.
        unsafe {
            let skb = Skb::from_raw(self.head);
            self.head = skb.next().replace(ptr::null_mut());
            Some(Datagrams::from_skb(skb))
        }
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
