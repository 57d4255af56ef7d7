// SPDX-License-Identifier: GPL-2.0

//! Receive requests: those that a kernel ULP has posted, and the one that a QP is filling.

use super::{
    buffer::{total_length, Loan},
    Buffers, KernelQp, KernelReceiveWr, Receiver, Retired, Sge,
};
use crate::mem::charged;
use core::mem;
use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use kext::Fifo;

/// How many requests and list entries together a resize may move, which it does with interrupts off.
const MAX_MOVED: usize = 8192;

struct Waiting {
    id: u64,
    receiver: Receiver,
    sges: u32,
}

/// # Invariants
///
/// `sges` holds the lists of `requests` end to end, and has room for the longest list for each.
struct Lists {
    requests: Fifo<Waiting>,
    sges: Fifo<Sge>,
}

impl Lists {
    fn new(depth: u32, max_sge: u32) -> Result<Self> {
        Ok(Self {
            requests: Fifo::new(depth as usize)?,
            sges: Fifo::new(depth.checked_mul(max_sge).ok_or(ENOMEM)? as usize)?,
        })
    }
}

/// The receive queue of a kernel QP, or a kernel SRQ. Usable from any context once made.
#[pin_data]
pub struct ReceiveQueue {
    max_sge: u32,
    #[pin]
    lists: SpinLockIrq<Lists>,
}

impl ReceiveQueue {
    /// Makes room for `depth` requests of `max_sge` entries. Sleeps.
    pub fn new(depth: u32, max_sge: u32) -> Result<Pin<KBox<Self>>> {
        let lists = Lists::new(depth, max_sge)?;
        let queue = pin_init!(Self {
            max_sge,
            lists <- new_spinlock_irq!(lists, "rdma::ReceiveQueue"),
        });
        KBox::pin_init(queue, charged())
    }

    /// Appends `wr`. Fails with `ENOMEM` when full, and with `EINVAL` if its list is too long.
    pub fn post(&self, wr: KernelReceiveWr<'_>) -> Result {
        let sges = wr.sges()?;
        if sges.len() > self.max_sge as usize {
            return Err(EINVAL);
        }
        let mut lists = self.lists.lock();
        lists.requests.push(Waiting {
            id: wr.id(),
            receiver: wr.receiver(),
            sges: sges.len() as u32,
        })?;
        sges.iter().try_for_each(|sge| lists.sges.push(*sge))
    }

    /// The number of requests waiting.
    pub fn len(&self) -> usize {
        self.lists.lock().requests.len()
    }

    /// Whether none is waiting.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Discards every request.
    pub fn clear(&self) {
        let mut lists = self.lists.lock();
        while lists.requests.pop().is_some() {}
        while lists.sges.pop().is_some() {}
    }

    /// Changes the depth. Fails with `EINVAL` if more requests than that are waiting, and with
    /// `EBUSY` if they are too many to move at once. Sleeps.
    pub fn resize(&self, depth: u32) -> Result {
        // Declared first, so that it is freed after the lock is dropped.
        let mut other = Lists::new(depth, self.max_sge)?;
        let mut lists = self.lists.lock();
        if lists.requests.len() > depth as usize {
            return Err(EINVAL);
        }
        if lists.requests.len().saturating_add(lists.sges.len()) > MAX_MOVED {
            return Err(EBUSY);
        }
        mem::swap(&mut *lists, &mut other);
        while let Some(request) = other.requests.pop() {
            lists.requests.push(request)?;
        }
        while let Some(sge) = other.sges.pop() {
            lists.sges.push(sge)?;
        }
        Ok(())
    }
}

struct Current {
    id: u64,
    sges: usize,
    capacity: u64,
    /// Present if the ULP of the slot's QP posted it.
    loan: Option<Loan>,
}

/// The one receive that a QP is filling. Its runner owns it.
pub struct ReceiveSlot {
    qp: Option<KernelQp>,
    sges: KVVec<Sge>,
    current: Option<Current>,
}

impl ReceiveSlot {
    /// An empty slot for lists of `max_sge` entries, with the identity of a kernel QP. Sleeps.
    pub fn new(max_sge: u32, qp: Option<&KernelQp>) -> Result<Self> {
        Ok(Self {
            qp: qp.cloned(),
            sges: KVVec::zeroed(max_sge as usize, charged())?,
            current: None,
        })
    }

    /// Whether it holds no receive.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.current.is_none()
    }

    /// Takes the oldest request of `queue`, and returns how many that leaves.
    ///
    /// Takes nothing if the slot is occupied, or if the request is not meant for this QP.
    pub fn take_from(&mut self, queue: &ReceiveQueue) -> Option<usize> {
        let qp = self.qp.as_ref().filter(|_| self.current.is_none())?;
        let mut lists = queue.lists.lock();
        let next = lists.requests.front();
        let count = next
            .filter(|next| qp.receives_from(next.receiver.target))?
            .sges;
        let sges = self.sges.get_mut(..count as usize)?;
        let Waiting { id, receiver, .. } = lists.requests.pop()?;
        sges.fill_with(|| lists.sges.pop().unwrap_or_default());
        self.current = Some(Current {
            id,
            sges: sges.len(),
            capacity: total_length(sges),
            loan: Some(Loan {
                dma_lkey: receiver.dma_lkey,
                writable: true,
            }),
        });
        Some(lists.requests.len())
    }

    /// Takes a request from a user's ring, whose `count` entries `fill` writes in place.
    ///
    /// If the list is too long (`EINVAL`) or `fill` fails, the slot still holds the request, with
    /// no buffers, so that it can be completed in error. An occupied slot gives `EBUSY`.
    #[inline]
    pub fn fill(
        &mut self,
        id: u64,
        count: usize,
        fill: impl FnOnce(&mut [Sge]) -> Result,
    ) -> Result {
        if self.current.is_some() {
            return Err(EBUSY);
        }
        let current = self.current.insert(Current {
            id,
            sges: 0,
            capacity: 0,
            loan: None,
        });
        let sges = self.sges.get_mut(..count).ok_or(EINVAL)?;
        fill(sges)?;
        current.sges = count;
        current.capacity = total_length(sges);
        Ok(())
    }

    /// The bytes that the receive can hold; zero if there is none.
    #[inline]
    pub fn capacity(&self) -> u64 {
        self.current.as_ref().map_or(0, |current| current.capacity)
    }

    /// The buffers of the receive; no entries if there is none.
    #[inline]
    pub fn buffers(&self) -> Buffers<'_> {
        let (count, loan) = match &self.current {
            Some(current) => (current.sges, current.loan),
            None => (0, None),
        };
        // SAFETY: Only `take_from` records a loan, and the borrow holds off `retire`.
        unsafe { Buffers::new(self.sges.get(..count).unwrap_or_default(), loan) }
    }

    /// Empties the slot.
    #[inline]
    pub fn retire(&mut self) -> Option<Retired> {
        let current = self.current.take()?;
        Some(match (&self.qp, current.loan) {
            (Some(qp), Some(_)) => qp.retire_receive(current.id),
            _ => Retired::user(current.id),
        })
    }
}
