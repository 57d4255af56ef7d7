// SPDX-License-Identifier: GPL-2.0

//! The trouble that a queue pair has met, and what `rdma resource show qp -dd` tells of it.

use super::{Qp, Setup};
use crate::{
    counters::{self, Counter},
    trace::{self, Witness},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        ArcBorrow,
    },
};
use kext::Bh;
use net::Datagrams;
use rdma::Details;
use roce::{wire::Service, Snapshot};

/// The port's counters of which a reliable queue pair keeps its own share.
const SHARES: [Counter; 6] = [
    Counter::TimeoutRetry,
    Counter::NakRetry,
    Counter::ResponseRetry,
    Counter::Probe,
    Counter::RnrNakReceived,
    Counter::RnrNakSent,
];

/// Counts over the whole life of a queue pair. Packets are dropped outside its engine too.
pub(crate) struct Record {
    shares: [Atomic<u32>; SHARES.len()],
    drops: Atomic<u32>,
    /// The index of the counter.
    last_drop: Atomic<u32>,
}

impl Record {
    pub(crate) fn new() -> Self {
        Self {
            shares: [const { Atomic::new(0) }; SHARES.len()],
            drops: Atomic::new(0),
            last_drop: Atomic::new(u32::MAX),
        }
    }
}

impl Setup {
    /// Accounts for `packets` of this queue pair, on their way in or out, that go no further.
    #[cold]
    pub(super) fn discard(&self, cause: Counter, packets: usize, first: &Witness, bh: &Bh) {
        self.record.drops.add(packets as u32, Relaxed);
        self.record.last_drop.store(cause as u32, Relaxed);
        self.device.discard(cause, packets, first, bh);
    }

    #[cold]
    pub(crate) fn discard_run(&self, cause: Counter, run: &Datagrams, bh: &Bh) {
        self.discard(cause, run.len(), &Witness::of_run(run), bh);
    }

    /// Accounts for something out of the ordinary, such as a NAK or a retry.
    #[cold]
    pub(super) fn note(&self, counter: Counter, bh: &Bh) {
        let mut shares = SHARES.iter().zip(&self.record.shares);
        if let Some((_, share)) = shares.find(|(kept, _)| **kept == counter) {
            share.add(1, Relaxed);
        }
        self.device.counters.add(counter, 1, bh);
        trace::counted(self, counter);
    }
}

impl Qp {
    /// The engine is held only to copy from it, and not while the message is written.
    pub(crate) fn describe(this: ArcBorrow<'_, Self>, details: &mut Details) -> Result {
        let copied = Self::control(this, |engine, _| {
            let transport = &engine.transport;
            let ends = (engine.path()).map(|path| (path.vector.source, path.vector.destination));
            let mtu = transport.attributes.mtu;
            (ends, mtu, transport.snapshot(), transport.last_error())
        });
        let Some((ends, mtu, snapshot, last_error)) = copied else {
            return Ok(());
        };
        let record = &this.setup.record;

        if let Some((source, destination)) = ends {
            details.gid(c"sgid", source)?;
            details.gid(c"dgid", destination)?;
            details.number(c"path_mtu", mtu.bytes())?;
        }
        details.number(c"outstanding", snapshot.outstanding as u32)?;
        details.number(c"next_psn", snapshot.next.get())?;
        if this.setup.identity.service == Service::Rc {
            describe_reliable(&snapshot, record, details)?;
        }
        details.number(c"drops", record.drops.load(Relaxed))?;
        let last_drop = record.last_drop.load(Relaxed);
        details.word(c"last_drop", counters::name_at(last_drop as usize))?;
        let Some((psn, reason)) = last_error else {
            return details.word(c"last_error", c"none");
        };
        details.word(c"last_error", reason.name())?;
        details.number(c"error_psn", psn.get())
    }
}

fn describe_reliable(snapshot: &Snapshot, record: &Record, details: &mut Details) -> Result {
    details.number(c"unacked_psn", snapshot.unacknowledged.get())?;
    details.number(c"window", snapshot.window)?;
    if let Some(nanos) = snapshot.round_trip {
        details.number(c"rtt_us", (nanos / 1000).try_into().unwrap_or(u32::MAX))?;
    }
    details.number(c"retries", snapshot.retries.into())?;
    details.number(c"rnr_retries", snapshot.rnr_retries.into())?;
    (SHARES.iter().zip(&record.shares))
        .try_for_each(|(counter, share)| details.number(counter.name(), share.load(Relaxed)))
}
