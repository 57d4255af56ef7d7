// SPDX-License-Identifier: GPL-2.0

//! The send queue, whoever posts to it.

use super::Qp;
use crate::abi;
use kernel::{
    prelude::*,
    sync::{
        atomic::{self, Relaxed},
        ArcBorrow,
    },
};
use rdma::{
    ring::{Consumer, Gauge},
    work::{Extra, KernelQp, Operation, Posted, Poster, Remote, Retired, SendLimits, SendQueue},
};
use roce::{
    wire::{Atomic, Flush, Trailer},
    Iova, Qpn, Rkey, SendRequest, Status,
};

/// How many of a user's requests are copied out of the ring at a time, and so can be in flight.
const USER_WINDOW: u32 = 128;

/// How many there is room for at first.
const FIRST_WINDOW: u32 = 2;

const PLACEMENT_GLOBAL: u8 = 1;
const PLACEMENT_PERSISTENT: u8 = 2;
const SELECTIVITY_REGION: u8 = 1;

pub(crate) struct Sends {
    /// The requests that have not completed; of a user's, private copies of the oldest.
    queue: SendQueue,
    /// A user's request keeps its slot until it completes.
    ring: Option<Consumer>,
    is_datagram: bool,
}

/// Gives a user's queue its private slots as it comes to need them, since most queues never do.
pub(crate) struct Growth {
    gauge: Gauge,
    /// The size of the queue when it is fully grown.
    limits: SendLimits,
    depth: atomic::Atomic<u32>,
}

impl Growth {
    /// Keeps the queue of `qp` at most half full, if it can. Sleeps, and charges the caller.
    #[inline]
    pub(crate) fn keep_up(&self, qp: ArcBorrow<'_, Qp>) {
        let depth = self.depth.load(Relaxed);
        if depth < self.limits.depth {
            let wanted = self.gauge.occupancy().saturating_mul(2);
            if wanted > depth {
                self.grow(
                    qp,
                    wanted.max(depth.saturating_mul(2)).min(self.limits.depth),
                );
            }
        }
    }

    /// Without the memory, fewer requests are in flight and the rest wait in the ring.
    #[cold]
    fn grow(&self, qp: ArcBorrow<'_, Qp>, depth: u32) {
        let Ok(mut new) = SendQueue::user(SendLimits {
            depth,
            ..self.limits
        }) else {
            return;
        };
        Qp::control(qp, |engine, _| {
            let queue = &mut engine.stores.sends.queue;
            if queue.depth() < new.depth() && queue.move_to(&mut new).is_ok() {
                self.depth.store(depth, Relaxed);
            }
        });
    }
}

impl Sends {
    pub(crate) fn user(
        ring: Consumer,
        limits: SendLimits,
        is_datagram: bool,
    ) -> Result<(Self, Growth)> {
        let at_most = |depth| SendLimits {
            depth: limits.depth.min(depth),
            ..limits
        };
        let first = at_most(FIRST_WINDOW);
        let growth = Growth {
            gauge: ring.gauge(),
            limits: at_most(USER_WINDOW),
            depth: atomic::Atomic::new(first.depth),
        };
        let sends = Self {
            queue: SendQueue::user(first)?,
            ring: Some(ring),
            is_datagram,
        };
        Ok((sends, growth))
    }

    pub(crate) fn kernel(
        owner: &KernelQp,
        limits: SendLimits,
        is_datagram: bool,
    ) -> Result<(Self, Poster)> {
        let (queue, poster) = SendQueue::kernel(limits, owner)?;
        let sends = Self {
            queue,
            ring: None,
            is_datagram,
        };
        Ok((sends, poster))
    }

    /// The request at `index`, if the transport has seen it.
    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<Posted<'_>> {
        self.queue.get(index)
    }

    /// The request at `index`, which is copied from a user's ring when it is first asked for.
    #[inline]
    pub(super) fn fetch(&mut self, index: usize) -> Option<Posted<'_>> {
        if let Some(ring) = self.ring.as_ref().filter(|_| index == self.queue.len()) {
            let slot = ring.peek(index as u32)?;
            let copied = self
                .queue
                .push(|room| abi::read_send(slot, self.is_datagram, room));
            copied.ok()?;
        }
        self.queue.get(index)
    }

    /// Whether the request at `index` is unsignalled, in a queue that is far from full. A kernel
    /// user's never can wait: the invalidation that follows it would have to as well.
    #[inline]
    pub(super) fn can_wait(&self, index: usize) -> bool {
        self.ring.is_some()
            && index < self.queue.depth() / 2
            && self
                .get(index)
                .is_some_and(|posted| !posted.wr.flags.signaled)
    }

    /// Removes the oldest request. Its slot is free before its completion can be seen.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Retired> {
        let retired = self.queue.pop()?;
        if let Some(ring) = &mut self.ring {
            ring.advance();
        }
        Some(retired)
    }

    pub(super) fn clear(&mut self) {
        self.queue.clear();
        if let Some(ring) = &mut self.ring {
            ring.discard_all();
        }
    }
}

/// What the transport needs to know of `posted`.
#[inline]
pub(super) fn describe(posted: &Posted<'_>) -> Result<SendRequest, Status> {
    let mut length = u32::try_from(posted.length).map_err(|_| Status::LocalLength)?;
    let place = |remote: Remote| (Rkey(remote.rkey), Iova(remote.addr));
    let atomic = |remote, atomic| {
        let (rkey, iova) = place(remote);
        roce::Operation::Atomic { rkey, iova, atomic }
    };

    let operation = match posted.wr.operation {
        Operation::Send(extra) => match (posted.wr.destination, extra) {
            (None, Extra::None) => roce::Operation::Send(Trailer::None),
            (None, Extra::Immediate(data)) => roce::Operation::Send(Trailer::Immediate(data)),
            (None, Extra::Invalidate(key)) => roce::Operation::Send(Trailer::Invalidate(Rkey(key))),
            (Some(_), Extra::Invalidate(_)) => return Err(Status::LocalOperation),
            (Some(to), _) => roce::Operation::Datagram {
                qpn: Qpn::new(to.qpn),
                qkey: to.qkey,
                immediate: match extra {
                    Extra::Immediate(data) => Some(data),
                    _ => None,
                },
            },
        },
        Operation::Write { remote, immediate } => {
            let (rkey, iova) = place(remote);
            roce::Operation::Write {
                rkey,
                iova,
                immediate,
            }
        }
        Operation::Read { remote } => {
            let (rkey, iova) = place(remote);
            roce::Operation::Read { rkey, iova }
        }
        Operation::CompareSwap {
            remote,
            compare,
            swap,
        } => atomic(remote, Atomic::CompareSwap { compare, swap }),
        Operation::FetchAdd { remote, add } => atomic(remote, Atomic::FetchAdd(add)),
        Operation::AtomicWrite { remote, value } => {
            let (rkey, iova) = place(remote);
            roce::Operation::AtomicWrite { rkey, iova, value }
        }
        Operation::Flush {
            remote,
            length: flushed,
            placement,
            selectivity,
        } => {
            let (rkey, iova) = place(remote);
            let flush = Flush {
                global: placement & PLACEMENT_GLOBAL != 0,
                persistent: placement & PLACEMENT_PERSISTENT != 0,
                whole_region: selectivity == SELECTIVITY_REGION,
            };
            length = flushed;
            roce::Operation::Flush { rkey, iova, flush }
        }
        Operation::RegisterMr { .. } | Operation::BindWindow { .. } => roce::Operation::Grant,
        Operation::LocalInvalidate { .. } => roce::Operation::Revoke,
        Operation::Invalid(status) => return Err(super::host::local_status(status)),
    };
    Ok(SendRequest {
        operation,
        length,
        fence: posted.wr.flags.fence,
        solicited: posted.wr.flags.solicited,
    })
}
