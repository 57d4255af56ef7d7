// SPDX-License-Identifier: GPL-2.0

//! The clock, and the order in which things happen.

use crate::{Check, Conditions, Endpoint, Failed, Work, SECOND};
use roce::wire::Service;
use roce::{Mtu, Nanos, Psn, Qpn, Receives};

/// A wait of this many events is taken for a livelock.
const MAX_STEPS: u32 = 2_000_000;

/// What both queue pairs start with.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Decides every chance, and the first content of memory.
    pub seed: u64,
    /// The transport service.
    pub service: Service,
    /// The path MTU.
    pub mtu: Mtu,
    /// The first PSN in each direction.
    pub psn: Psn,
    /// The size of each work queue.
    pub depth: usize,
    /// How many READs and atomics may be outstanding in each direction.
    pub rd_atomic: u8,
    /// Where receives come from.
    pub receives: Receives,
    /// Both links.
    pub conditions: Conditions,
    /// Bypasses the links, and copies up to this many packets' payload at once.
    pub stride: Option<u32>,
}

impl Setup {
    /// The number of [`Sim::a`].
    pub const A: Qpn = Qpn::new(0x11);
    /// The number of [`Sim::b`].
    pub const B: Qpn = Qpn::new(0x22);
    /// The Q_Key of both.
    pub const QKEY: u32 = 0x1111;
    /// What a route header is filled with.
    pub const GRH_BYTE: u8 = 0x66;

    /// A perfect reliable connection whose PSNs are about to wrap.
    pub const DEFAULT: Self = Self {
        seed: 0,
        service: Service::Rc,
        mtu: Mtu::B256,
        psn: Psn::new(0xff_fffd),
        depth: 64,
        rd_atomic: 16,
        receives: Receives::Silent,
        conditions: Conditions::PERFECT,
        stride: None,
    };
}

/// Two connected queue pairs.
pub struct Sim {
    /// The virtual time.
    pub now: Nanos,
    /// The requester, where only one end sends.
    pub a: Endpoint,
    /// The responder, where only one end sends.
    pub b: Endpoint,
    stride: Option<u32>,
}

impl Sim {
    /// Both queue pairs, ready to send.
    pub fn new(setup: Setup) -> Self {
        Self {
            now: 0,
            a: Endpoint::new(&setup, Setup::A, Setup::B),
            b: Endpoint::new(&setup, Setup::B, Setup::A),
            stride: setup.stride,
        }
    }

    /// Posts `work` to `a`, as soon as its queue has room.
    pub fn post(&mut self, work: Work) -> Check {
        self.run_until(|sim| !sim.a.node.sends.is_full())?;
        self.a.post(work)
    }

    /// Runs until every send request has completed.
    pub fn finish(&mut self) -> Check {
        self.run_until(|sim| sim.a.node.sends.is_empty() && sim.b.node.sends.is_empty())
    }

    /// Finishes, and then lets every straggler arrive.
    pub fn settle(&mut self) -> Check {
        self.finish()?;
        self.run_for(SECOND)
    }

    /// Runs until `done`, which is asked after every event.
    pub fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> Check {
        for _ in 0..MAX_STEPS {
            if done(self) {
                return Ok(());
            }
            self.now = self.next_event().ok_or(Failed("stalled"))?;
            self.step()?;
        }
        Err(Failed("busy without end"))
    }

    /// Lets `duration` pass.
    pub fn run_for(&mut self, duration: Nanos) -> Check {
        let end = self.now + duration;
        self.run_until(|sim| sim.next_event().is_none_or(|time| time > end))?;
        self.now = end;
        Ok(())
    }

    fn next_event(&self) -> Option<Nanos> {
        let times = |end: &Endpoint| [end.due(self.now), end.link.next_arrival()];
        let all = times(&self.a).into_iter().chain(times(&self.b));
        Some(all.flatten().min()?.max(self.now))
    }

    fn step(&mut self) -> Check {
        let turn = |end: &mut Endpoint, peer: &mut Endpoint| {
            while let Some(packet) = peer.link.arrived(self.now) {
                end.deliver(packet);
            }
            match end.due(self.now) {
                Some(time) if time <= self.now => end.run(self.now, peer, self.stride),
                _ => Ok(()),
            }
        };
        turn(&mut self.a, &mut self.b)?;
        turn(&mut self.b, &mut self.a)
    }
}
