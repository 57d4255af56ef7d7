// SPDX-License-Identifier: GPL-2.0

//! The private store of a QP's uncompleted send requests.

use super::{
    buffer::Loan, slots::Slots, Buffers, Filled, KernelQp, KernelSendWr, Retired, Room, SendWr,
};
use crate::mem::charged;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Relaxed, Release},
        Arc, SpinLockIrq,
    },
};
use kext::fifo::advance;

/// The size of a send queue.
#[derive(Clone, Copy)]
pub struct SendLimits {
    /// Requests in the queue.
    pub depth: u32,
    /// Scatter/gather entries in a request.
    pub max_sge: u32,
    /// Bytes of inline data in a request.
    pub max_inline: u32,
}

/// The data of a send request.
#[derive(Clone, Copy)]
pub enum Payload<'a> {
    /// Buffers to read or to fill.
    Buffers(Buffers<'a>),
    /// Bytes copied when it was posted.
    Inline(&'a [u8]),
}

/// A request in a [`SendQueue`].
#[derive(Clone, Copy)]
pub struct Posted<'a> {
    /// The request.
    pub wr: &'a SendWr,
    /// The length of the payload in bytes.
    pub length: u64,
    /// The payload.
    pub payload: Payload<'a>,
}

/// The slots of a kernel QP, which its posters and its runner share.
///
/// # Invariants
///
/// The counters run freely. The `posted - retired` slots before `tail` hold requests that the ULP
/// posted to `qp`, and belong to the runner. The others belong to whoever holds the lock.
#[pin_data]
struct Shared {
    slots: Slots,
    qp: KernelQp,
    posted: Atomic<usize>,
    retired: Atomic<usize>,
    #[pin]
    tail: SpinLockIrq<usize>,
}

enum Store {
    User { slots: Slots, len: usize },
    Kernel { shared: Arc<Shared>, retired: usize },
}

/// The send requests of a QP, from posting to completion. Its runner owns it.
///
/// # Invariants
///
/// The `len()` slots from `head` on have been written, and nobody else writes them.
pub struct SendQueue {
    store: Store,
    head: usize,
}

impl SendQueue {
    /// A queue that the driver fills from a user's ring with [`push`](Self::push). Sleeps.
    pub fn user(limits: SendLimits) -> Result<Self> {
        let slots = Slots::new(limits)?;
        let store = Store::User { slots, len: 0 };
        Ok(Self { store, head: 0 })
    }

    /// A queue that the ULP of `qp` fills through the [`Poster`]. Sleeps.
    pub fn kernel(limits: SendLimits, qp: &KernelQp) -> Result<(Self, Poster)> {
        let shared = try_pin_init!(Shared {
            slots: Slots::new(limits)?,
            qp: qp.clone(),
            posted: Atomic::new(0),
            retired: Atomic::new(0),
            tail <- new_spinlock_irq!(0, "rdma::SendQueue"),
        });
        let shared = Arc::pin_init(shared, charged())?;
        let poster = Poster(shared.clone());
        let store = Store::Kernel { shared, retired: 0 };
        Ok((Self { store, head: 0 }, poster))
    }

    #[inline]
    fn slots(&self) -> &Slots {
        match &self.store {
            Store::User { slots, .. } => slots,
            Store::Kernel { shared, .. } => &shared.slots,
        }
    }

    /// The number of requests. On a kernel QP it can grow at any moment.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.store {
            Store::User { len, .. } => *len,
            Store::Kernel { shared, retired } => shared.posted.load(Acquire).wrapping_sub(*retired),
        }
    }

    /// Whether there is no request.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of slots.
    #[inline]
    pub fn depth(&self) -> usize {
        self.slots().depth()
    }

    /// Whether there is no free slot.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= self.depth()
    }

    /// Copies the requests into the empty queue `new`, and then swaps the two.
    ///
    /// Fails, leaving `self` as it is, unless both are a user's and the requests fit.
    pub fn move_to(&mut self, new: &mut Self) -> Result {
        if !matches!(self.store, Store::User { .. }) || !new.is_empty() {
            return Err(EINVAL);
        }
        for posted in (0..self.len()).filter_map(|n| self.get(n)) {
            new.try_push(|room| {
                let filled = match posted.payload {
                    Payload::Buffers(buffers) => room.copy_sges(buffers.sges()),
                    Payload::Inline(data) => room.inline(data.len(), |bytes| {
                        bytes
                            .iter_mut()
                            .zip(data)
                            .for_each(|(to, from)| *to = *from);
                        Ok(())
                    }),
                };
                Ok((*posted.wr, filled?))
            })?;
        }
        core::mem::swap(self, new);
        Ok(())
    }

    /// Appends the request that `fill` returns, having put its payload in place.
    ///
    /// Fails with `ENOMEM` when full and `EINVAL` on a kernel QP, without calling `fill`.
    #[inline]
    pub fn push(&mut self, fill: impl FnOnce(Room<'_>) -> (SendWr, Filled)) -> Result {
        self.try_push(|room| Ok(fill(room)))
    }

    #[inline]
    fn try_push(&mut self, fill: impl FnOnce(Room<'_>) -> Result<(SendWr, Filled)>) -> Result {
        let Store::User { slots, len } = &mut self.store else {
            return Err(EINVAL);
        };
        if *len >= slots.depth() {
            return Err(ENOMEM);
        }
        let tail = advance(self.head, *len, slots.depth());
        // SAFETY: The slots are borrowed exclusively.
        unsafe { slots.write(tail, fill) }?;
        *len = len.wrapping_add(1);
        Ok(())
    }

    /// The request with `n` older ones before it.
    #[inline]
    pub fn get(&self, n: usize) -> Option<Posted<'_>> {
        if n >= self.len() {
            return None;
        }
        let slots = self.slots();
        // SAFETY: The slot is among the first `len()`, and giving it up takes `&mut self`.
        let (header, area) = unsafe { slots.read(advance(self.head, n, slots.depth())) }?;
        let Filled { length, sges } = header.filled;
        let payload = match sges {
            None => Payload::Inline(area.as_bytes().get(..length as usize)?),
            Some(count) => {
                let loan = match &self.store {
                    Store::User { .. } => None,
                    Store::Kernel { shared, .. } => Some(Loan {
                        dma_lkey: shared.qp.dma_lkey(),
                        writable: header.wr.operation.fills_buffers(),
                    }),
                };
                // SAFETY: Only the ULP fills a kernel queue, and the borrow holds off `pop`.
                Payload::Buffers(unsafe { Buffers::new(area.get(..count.into())?, loan) })
            }
        };
        Some(Posted {
            wr: &header.wr,
            length,
            payload,
        })
    }

    /// Removes the oldest request. Its slot is free before its completion can be seen.
    #[inline]
    pub fn pop(&mut self) -> Option<Retired> {
        if self.is_empty() {
            return None;
        }
        // SAFETY: The slot is the first of `len()`, and is given up only below.
        let id = unsafe { self.slots().read(self.head) }?.0.wr.id;
        self.head = advance(self.head, 1, self.slots().depth());
        Some(match &mut self.store {
            Store::User { len, .. } => {
                *len = len.wrapping_sub(1);
                Retired::user(id)
            }
            Store::Kernel { shared, retired } => {
                *retired = retired.wrapping_add(1);
                shared.retired.store(*retired, Release);
                shared.qp.retire_send(id)
            }
        })
    }

    /// Discards the requests that are there now.
    pub fn clear(&mut self) {
        for _ in 0..self.len() {
            self.pop();
        }
    }
}

/// The producer's end of a kernel QP's [`SendQueue`].
pub struct Poster(Arc<Shared>);

impl Poster {
    /// Appends `wr`, from any context.
    ///
    /// Fails with `ENOMEM` when the queue is full, and with `EINVAL` for an unknown opcode or a
    /// request above the queue's limits. Whether the opcode suits the QP is the driver's to check.
    pub fn post(&self, wr: KernelSendWr<'_>) -> Result {
        let shared = &*self.0;
        if wr.qp() != shared.qp.as_raw() {
            return Err(EINVAL);
        }
        let depth = shared.slots.depth();
        let mut tail = shared.tail.lock();
        let posted = shared.posted.load(Relaxed);
        if posted.wrapping_sub(shared.retired.load(Acquire)) >= depth {
            return Err(ENOMEM);
        }
        // SAFETY: The queue is not full, so the slot at the tail belongs to the lock's holder.
        unsafe { shared.slots.write(*tail, |room| wr.parse(room)) }?;
        *tail = advance(*tail, 1, depth);
        shared.posted.store(posted.wrapping_add(1), Release);
        Ok(())
    }
}
