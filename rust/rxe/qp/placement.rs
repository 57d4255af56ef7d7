// SPDX-License-Identifier: GPL-2.0

//! On which CPU a queue pair runs.
//!
//! A lone message is sent from where it was posted and taken where it arrived, with no wake-up.
//! Sustained traffic does better otherwise:
//!
//! - Data that keeps arriving is checked and placed on the next CPU, so that its sender, or the
//!   network device, can go on.
//! - A stream of data leaves from one CPU. It would otherwise follow its acknowledgements to the
//!   CPU that receives it, and overtake itself on the way.
//! - A pipeline of small requests is left to the next CPU. The poster goes on posting
//!   meanwhile, and what has gathered leaves as one batch.

use crate::cq::Cq;
use kernel::sync::atomic::{Atomic, Relaxed};
use kext::{AtomicCpu, Bh, Cpu};
use net::Datagrams;
use roce::{wire::Service, Nanos, Psn, Transport};

/// A payload from this size on is data in bulk.
pub(super) const BULK: u32 = 256;
/// A post of up to this many bytes is small.
const SMALL: u32 = 8 << 10;
/// Less than this is taken sooner than another CPU is told of it.
const MEDIUM: u32 = 2 << 10;
/// A batch from this size on is worth waking a CPU for, even if it comes alone.
const LARGE: u32 = 32 << 10;

/// For how long after its last data a CPU remains the sender of a stream.
const STREAM_GAP: Nanos = 20_000_000;
/// Steps make a burst if they are this close and no request goes the other way.
const BURST_GAP: Nanos = 200_000;
/// The gap that ends a burst once it has begun. It has to outlast the waking of a CPU.
const BURST_END: Nanos = 1_000_000;

/// Until when something is left to the next CPU, or 0.
struct Lease(Atomic<Nanos>);

impl Lease {
    #[inline]
    fn holds(&self) -> bool {
        let until = self.0.load(Relaxed);
        until != 0 && kext::now() < until
    }
}

/// What those who have news for a queue pair need to know, without going into its engine.
pub(super) struct Directions {
    posts: Lease,
    arrivals: Lease,
    /// A reliable connection whose last post made packets with next to no data.
    is_light: Atomic<bool>,
    /// The CPU that arriving data was last left to.
    receiver: AtomicCpu,
}

impl Directions {
    pub(super) fn new(bh: &Bh) -> Self {
        Self {
            posts: Lease(Atomic::new(0)),
            arrivals: Lease(Atomic::new(0)),
            is_light: Atomic::new(false),
            receiver: AtomicCpu::new(Cpu::current(bh)),
        }
    }

    /// The CPU to leave a post to, if any. It completes on `cq`.
    #[inline]
    pub(super) fn for_post(&self, cq: &Cq, bh: &Bh) -> Option<Cpu> {
        // Within one machine a request completes before the next is posted, pipeline or not.
        let is_pipeline = self.posts.holds() || self.is_light.load(Relaxed) && cq.is_behind();
        is_pipeline.then(|| Cpu::next_door(bh))
    }

    /// The CPU to leave `run` to, if any.
    #[inline]
    pub(super) fn for_arrival(&self, run: &Datagrams, bh: &Bh) -> Option<Cpu> {
        (self.is_sustained(Traffic::of(run))).then(|| {
            let cpu = Cpu::next_door(bh);
            self.receiver.set(cpu);
            cpu
        })
    }

    /// The CPU to leave the packets behind `taken` to, if any.
    #[inline]
    pub(super) fn for_backlog(&self, taken: Traffic) -> Option<Cpu> {
        self.is_sustained(taken).then(|| self.receiver.get())
    }

    #[inline]
    fn is_sustained(&self, traffic: Traffic) -> bool {
        let is_large = traffic.bytes >= LARGE;
        traffic.is_bulk && (is_large || traffic.bytes >= MEDIUM && self.arrivals.holds())
    }
}

/// Packets that were sent, or taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) packets: u32,
    bytes: u32,
    is_bulk: bool,
}

impl Traffic {
    #[inline]
    pub(super) fn of(run: &Datagrams) -> Self {
        let mut traffic = Self::default();
        traffic.add(run.len() as u32, run.segment_len() as u32);
        traffic
    }

    /// Counts `packets` more, of `length` bytes each.
    #[inline]
    pub(super) fn add(&mut self, packets: u32, length: u32) {
        self.packets = self.packets.wrapping_add(packets);
        self.bytes = self.bytes.wrapping_add(length.wrapping_mul(packets));
        self.is_bulk |= length >= BULK;
    }
}

/// Why a step is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// A request has been posted on this CPU.
    Post,
    /// The same, before the one ahead of it has completed.
    PipelinedPost,
    Other,
}

/// What one step has done.
pub(super) struct Report {
    pub(super) cause: Cause,
    pub(super) taken: Traffic,
    pub(super) sent: Traffic,
}

/// Traffic in one direction, with no request in the other. It takes `LENGTH` steps to make one.
#[derive(Default)]
struct Burst<const LENGTH: u32> {
    steps: u32,
    ends: Nanos,
    /// The next PSN of the other direction.
    reverse: Psn,
}

impl<const LENGTH: u32> Burst<LENGTH> {
    #[inline]
    fn is_on(&self) -> bool {
        self.steps >= LENGTH
    }

    /// Follows a step that `adds` to the burst, spoils it, or does neither, and that may have kept
    /// it `alive`. Renews `lease` or ends it.
    #[inline]
    fn observe(
        &mut self,
        adds: Option<bool>,
        alive: bool,
        reverse: Psn,
        lease: &Lease,
        now: Nanos,
    ) {
        let was_on = self.is_on();
        let is_one_way = core::mem::replace(&mut self.reverse, reverse) == reverse;
        self.steps = match adds {
            _ if !is_one_way || now >= self.ends => 0,
            Some(true) => self.steps.saturating_add(1),
            Some(false) => 0,
            None => self.steps,
        };
        if alive {
            self.ends = now.saturating_add(if self.is_on() { BURST_END } else { BURST_GAP });
        }
        if self.is_on() || was_on {
            lease
                .0
                .store(if self.is_on() { self.ends } else { 0 }, Relaxed);
        }
    }
}

#[derive(Default)]
pub(super) struct Placement {
    /// The CPU that is sending a stream, and until when it counts as that.
    stream: Option<(Cpu, Nanos)>,
    posts: Burst<1>,
    arrivals: Burst<3>,
}

impl Placement {
    /// The CPU that data in bulk should be left to, unless that is the caller's.
    #[inline]
    pub(super) fn sender(&self, cause: Cause, now: Nanos, bh: &Bh) -> Option<Cpu> {
        let (cpu, until) = self.stream?;
        (cause == Cause::Other && now < until && cpu != Cpu::current(bh)).then_some(cpu)
    }

    /// Learns from a step of `transport`.
    #[inline]
    pub(super) fn observe(
        &mut self,
        Report { cause, taken, sent }: Report,
        transport: &Transport,
        directions: &Directions,
        now: Nanos,
        bh: &Bh,
    ) {
        let is_post = cause != Cause::Other;
        let adds = match cause {
            _ if !transport.has_outstanding() => Some(false),
            Cause::PipelinedPost if sent.packets > 0 => Some(sent.bytes <= SMALL),
            _ => None,
        };
        (self.posts).observe(
            adds,
            sent.packets > 0,
            transport.receive_psn(),
            &directions.posts,
            now,
        );
        let adds = taken.is_bulk.then_some(true);
        (self.arrivals).observe(
            adds,
            taken.is_bulk,
            transport.send_psn(),
            &directions.arrivals,
            now,
        );

        let has_served_post = is_post && (sent.packets > 0 || !transport.has_outstanding());
        if sent.is_bulk || has_served_post {
            let is_reliable = transport.identity().service == Service::Rc;
            (directions.is_light).store(is_reliable && sent.packets > 0 && !sent.is_bulk, Relaxed);
        }
        if sent.is_bulk {
            let is_leaving = is_post && self.posts.is_on();
            let cpu = if is_leaving {
                Cpu::next_door(bh)
            } else {
                Cpu::current(bh)
            };
            self.stream = Some((cpu, now.saturating_add(STREAM_GAP)));
        }
    }
}
