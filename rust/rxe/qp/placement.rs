// SPDX-License-Identifier: GPL-2.0

//! On which CPU a queue pair runs.
//!
//! A lone message is sent from where it was posted and taken where it arrived, with no wake-up.
//! Sustained traffic does better otherwise:
//!
//! - Data that keeps arriving is checked and placed on the next CPU, so that its sender, or the
//!   network device, can go on. Short packets first gather until the network's softirq has ended.
//! - A stream of data leaves from one CPU. It would otherwise follow its acknowledgements to the
//!   CPU that receives it, and overtake itself on the way.
//! - A pipeline of small requests is left to the next CPU. The poster goes on posting
//!   meanwhile, and what has gathered leaves as one batch.

use super::{engine::Step, pace::Pace, Qp, Setup};
use kernel::sync::atomic::{Atomic, Relaxed};
use kext::{AtomicCpu, Bh, Cpu};
use net::{DatagramQueue, Datagrams};
use roce::{wire::Service, Nanos, Psn, Qpn, Transport};

/// A payload from this size on is data in bulk.
pub(super) const BULK: u32 = 256;
/// Less than this is taken sooner than another CPU is told of it.
const MEDIUM: u32 = 2 << 10;
/// This much is worth waking a CPU for even if it comes alone, and gains nothing by gathering.
const LARGE: u32 = 32 << 10;

/// For how long after its last data a CPU remains the sender of a stream.
const STREAM_GAP: Nanos = 20_000_000;
/// Arrivals make a burst if they are this close and no request goes the other way.
const BURST_GAP: Nanos = 200_000;
/// How many runs of packets make a burst of arrivals.
const BURST_RUNS: u32 = 3;
/// The gap that ends a burst once it has begun. It has to outlast the waking of a CPU.
const BURST_END: Nanos = 1_000_000;

/// Until when traffic counts as sustained, or 0.
pub(crate) struct Lease(Atomic<Nanos>);

impl Lease {
    pub(crate) fn new() -> Self {
        Self(Atomic::new(0))
    }

    #[inline]
    fn holds(&self) -> bool {
        let until = self.0.load(Relaxed);
        until != 0 && kext::now() < until
    }

    /// Every CPU reads it, so it is written only once it is half spent.
    #[inline]
    fn renew(&self, now: Nanos) {
        if self.0.load(Relaxed) < now.saturating_add(BURST_END / 2) {
            self.0.store(now.saturating_add(BURST_END), Relaxed);
        }
    }

    #[inline]
    fn end(&self) {
        if self.0.load(Relaxed) != 0 {
            self.0.store(0, Relaxed);
        }
    }
}

/// What those who have news for a queue pair need to know, without going into its engine.
pub(super) struct Directions {
    posts: Lease,
    /// The last post was small, and the next may be left to another CPU.
    is_light: Atomic<bool>,
    /// No request has left since the data before the last.
    is_sink: Atomic<bool>,
    /// The CPU that arriving data is left to.
    receiver: AtomicCpu,
}

impl Directions {
    pub(super) fn new(bh: &Bh) -> Self {
        Self {
            posts: Lease::new(),
            is_light: Atomic::new(false),
            is_sink: Atomic::new(true),
            receiver: AtomicCpu::new(Cpu::current(bh)),
        }
    }

    /// Where to leave a post, if not to its poster.
    #[inline]
    pub(super) fn for_post(&self, setup: &Setup, bh: &Bh) -> Option<Step> {
        // Within one machine a request completes before the next is posted, pipeline or not.
        let is_pipeline =
            self.posts.holds() || self.is_light.load(Relaxed) && setup.send_cq.is_behind();
        is_pipeline.then(|| match Cpu::next_door(bh) {
            cpu if cpu == Cpu::current(bh) => Step::InThread,
            cpu => Step::On(cpu),
        })
    }

    /// Where to leave `run`, if it is not to be taken at once.
    #[inline]
    pub(super) fn for_arrival(&self, setup: &Setup, run: &Datagrams, bh: &Bh) -> Option<Step> {
        let traffic = Traffic::of(run);
        self.is_sustained(setup, traffic).then(|| {
            let cpu = Cpu::next_door(bh);
            self.receiver.set(cpu);
            match traffic.bytes {
                MEDIUM.. => Step::On(cpu),
                _ => Step::Here,
            }
        })
    }

    /// Where to leave the `arrivals` that have gathered, if they have become many.
    #[inline]
    pub(super) fn for_gathered(&self, arrivals: &DatagramQueue, bh: &Bh) -> Option<Step> {
        let cpu = (arrivals.size() >= LARGE as usize).then(|| self.receiver.get())?;
        (cpu != Cpu::current(bh)).then_some(Step::On(cpu))
    }

    /// The CPU to leave the packets behind `taken` to, if any.
    #[inline]
    pub(super) fn for_backlog(&self, setup: &Setup, taken: Traffic) -> Option<Cpu> {
        (taken.bytes >= MEDIUM && self.is_sustained(setup, taken)).then(|| self.receiver.get())
    }

    /// One of many queue pairs may get too little to tell, so they share the device's lease.
    #[inline]
    fn is_sustained(&self, setup: &Setup, traffic: Traffic) -> bool {
        let is_in_burst = || self.is_sink.load(Relaxed) && setup.device.influx.holds();
        traffic.is_bulk && (traffic.bytes >= LARGE || is_in_burst())
    }
}

/// Packets that were sent, or taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) packets: u32,
    bytes: u32,
    runs: u32,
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
        self.runs = self.runs.wrapping_add(1);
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
    /// It has reported the completion of a send request.
    pub(super) has_completed: bool,
}

/// The next PSN of the direction that a stream does not take, as it was last seen.
#[derive(Default)]
struct Reverse(Option<Psn>);

impl Reverse {
    #[inline]
    fn has_stood_still(&mut self, psn: Psn) -> bool {
        self.0.replace(psn).is_none_or(|before| before == psn)
    }
}

#[derive(Default)]
pub(super) struct Placement {
    /// The CPU that is sending a stream, and until when it counts as that.
    stream: Option<(Cpu, Nanos)>,
    against_posts: Reverse,
    against_arrivals: Reverse,
    /// The runs of data that have arrived close together, and when the next is too late to count.
    burst: (u32, Nanos),
    pace: Pace,
}

impl Placement {
    /// The CPU that data in bulk should be left to, unless that is the caller's.
    #[inline]
    pub(super) fn sender(&self, cause: Cause, now: Nanos, bh: &Bh) -> Option<Cpu> {
        let (cpu, until) = self.stream?;
        (cause == Cause::Other && now < until && cpu != Cpu::current(bh)).then_some(cpu)
    }

    /// Learns from a step of `qp`, which has the `transport`.
    #[inline]
    pub(super) fn observe(
        &mut self,
        report: Report,
        qp: &Qp,
        transport: &Transport,
        now: Nanos,
        bh: &Bh,
    ) {
        // Management datagrams are as long as data in bulk, but each belongs to another dialogue.
        if transport.identity().qpn == Qpn::GSI {
            return;
        }
        if report.taken.is_bulk {
            self.observe_arrivals(report.taken, qp, transport, now);
        }
        let is_leaving = self.observe_posts(&report, &qp.directions, transport, now);
        if report.sent.is_bulk {
            let cpu = if is_leaving {
                Cpu::next_door(bh)
            } else {
                Cpu::current(bh)
            };
            self.stream = Some((cpu, now.saturating_add(STREAM_GAP)));
        }
    }

    #[inline]
    fn observe_arrivals(&mut self, taken: Traffic, qp: &Qp, transport: &Transport, now: Nanos) {
        let is_sink = self.against_arrivals.has_stood_still(transport.send_psn());
        qp.directions.is_sink.store(is_sink, Relaxed);
        let runs = match self.burst {
            _ if !is_sink => 0,
            (before, ends) if now < ends => before.saturating_add(taken.runs),
            _ => taken.runs,
        };
        let mut gap = BURST_GAP;
        if runs >= BURST_RUNS {
            qp.setup.device.influx.renew(now);
            gap = BURST_END;
        }
        self.burst = (runs, now.saturating_add(gap));
    }

    /// Tells whether this post is the last that its poster sends itself.
    #[inline]
    fn observe_posts(
        &mut self,
        report: &Report,
        directions: &Directions,
        transport: &Transport,
        now: Nanos,
    ) -> bool {
        let Report { cause, sent, .. } = *report;
        let is_post = cause != Cause::Other;
        let mut is_one_way = self.against_posts.has_stood_still(transport.receive_psn());
        let mut is_pressing = false;
        let is_small = sent.packets > 0 && sent.bytes < LARGE;
        let (may_leave, is_pipeline) = match transport.identity().service {
            Service::Rc => (true, transport.has_outstanding()),
            Service::Ud => {
                is_one_way = report.taken.packets == 0 || !self.pace.answered(now);
                is_pressing = is_post && self.pace.posted(now);
                // Leaving every unsignalled post to the next CPU would slow two-way traffic.
                (
                    is_pressing || report.has_completed,
                    is_pressing || sent.packets > 1,
                )
            }
            // A packet that overtakes another would cost a message.
            Service::Uc => return false,
        };
        if !is_one_way || is_post && (sent.packets > 0 || !is_pipeline) {
            (directions.is_light).store(is_one_way && is_small && may_leave, Relaxed);
        }

        // What the next CPU has sent may still be on its way, and must not be overtaken.
        let is_lone = cause == Cause::Post && !is_pressing;
        let goes_on = !is_lone && sent.packets > 0 && directions.is_light.load(Relaxed);
        if !is_pipeline {
            directions.posts.end();
        } else if goes_on {
            directions.posts.renew(now);
        }
        is_post && is_pipeline && goes_on
    }
}
