// SPDX-License-Identifier: GPL-2.0

//! Datagrams that have yet to leave when their post returns.
//!
//! Programs that ask for no completion tear down, or exit, straight after their last post. That
//! must not take the datagrams back, so whatever they may need waits for them before it goes: the
//! address handles, regions and UD queue pairs of their protection domain.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        barrier::smp_mb,
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use rdma::ring::Gauge;
use roce::Nanos;

/// For how long after its last post a queue is waited for. It may never empty, and counted from
/// the post, the waits for many queues do not add up.
const PATIENCE: Nanos = 1_000_000_000;
const POLL_INTERVAL: Delta = Delta::from_micros(200);

/// The send queue of a user's UD queue pair.
struct Queue {
    gauge: Gauge,
    /// Whether it is among the [`Stragglers`]. Written under their lock.
    is_listed: Atomic<bool>,
    deadline: Atomic<Nanos>,
}

impl Queue {
    fn wait(&self, latest: Nanos) {
        let deadline = self.deadline.load(Relaxed).min(latest);
        while self.gauge.occupancy() > 0 && kext::now() < deadline {
            fsleep(POLL_INTERVAL);
        }
    }
}

/// A link of a chain of queues. A vector cannot grow without arithmetic that may panic.
struct Link {
    queue: Arc<Queue>,
    next: Option<KBox<Link>>,
}

/// The queues of one protection domain in which a post has left something.
#[pin_data]
pub(crate) struct Stragglers {
    #[pin]
    first: Mutex<Option<KBox<Link>>>,
}

impl Stragglers {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let stragglers = pin_init!(Self { first <- new_mutex!(None) });
        Arc::pin_init(stragglers, GFP_KERNEL_ACCOUNT)
    }

    /// Sleeps until what has been posted has left.
    pub(crate) fn wait(&self) {
        // Later posts must not draw the wait out.
        let latest = kext::now().saturating_add(PATIENCE);
        let mut first = self.first.lock();
        while let Some(Link { queue, next }) = first.take().map(KBox::into_inner) {
            *first = next;
            // The next post to it then waits for the lock, so that the queue can run dry.
            queue.is_listed.xchg(false, Full);
            queue.wait(latest);
        }
    }
}

/// Reports one queue to its [`Stragglers`].
pub(crate) struct Watch {
    queue: Arc<Queue>,
    pub(crate) stragglers: Arc<Stragglers>,
}

impl Watch {
    pub(crate) fn new(gauge: Gauge, stragglers: &Arc<Stragglers>) -> Result<Self> {
        let queue = Queue {
            gauge,
            is_listed: Atomic::new(false),
            deadline: Atomic::new(0),
        };
        Ok(Self {
            queue: Arc::new(queue, GFP_KERNEL_ACCOUNT)?,
            stragglers: stragglers.clone(),
        })
    }

    /// A post is about to return. Sleeps.
    #[inline]
    pub(crate) fn posted(&self) {
        let queue = &self.queue;
        if queue.gauge.occupancy() == 0 {
            return;
        }
        (queue.deadline).store(kext::now().saturating_add(PATIENCE), Relaxed);
        // Pairs with the exchange in `Stragglers::wait`: it sees this post, or we see it unlisted.
        smp_mb(Full);
        if !queue.is_listed.load(Relaxed) {
            self.list();
        }
    }

    #[cold]
    fn list(&self) {
        let Ok(room) = KBox::new_uninit(GFP_KERNEL_ACCOUNT) else {
            return self.queue.wait(Nanos::MAX);
        };
        let mut first = self.stragglers.first.lock();
        if !self.queue.is_listed.xchg(true, Relaxed) {
            let (queue, next) = (self.queue.clone(), first.take());
            *first = Some(KBox::write(room, Link { queue, next }));
        }
    }
}
