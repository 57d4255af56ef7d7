// SPDX-License-Identifier: GPL-2.0

//! What must hold at the end of a run.

use crate::{fills_buffer, Run};
use roce::wire::{Body, Response, Service};
use roce::{Arrival, Operation, Receives, Rights, State, Status};
use sim::Check;

impl Run {
    pub fn finish(mut self) -> Check {
        if self.sim.a.state() == State::Sqd {
            self.sim.a.set_state(State::Rts);
        }
        self.sim.settle()?;
        self.sim.a.set_state(State::Error);
        self.sim.settle()?;
        self.check_completions();
        self.check_peer();
        self.check_packets();

        let memory = &self.sim.a.node.ram.bytes;
        for range in self.writable {
            self.image[range.clone()].copy_from_slice(&memory[range]);
        }
        assert!(**memory == self.image, "a byte changed without a grant");
        Ok(())
    }

    fn check_completions(&self) {
        let node = &self.sim.a.node;
        assert_eq!(node.sent.len(), self.sends.len());
        if self.setup.receives != Receives::Shared {
            assert_eq!(node.received.len(), self.receives.len());
        }
        for (received, &capacity) in node.received.iter().zip(&self.receives) {
            let stored = received
                .ok()
                .filter(|message| message.arrival != Arrival::Write);
            assert!(stored.is_none_or(|message| message.length <= capacity));
        }
        for (sent, work) in node.sent.iter().zip(&self.sends) {
            if sent.is_ok() && fills_buffer(work) {
                let data = node.ram.slice(work.at, work.request.length);
                let (words, _) = data.as_chunks::<8>();
                let mut pairs = words.iter().zip(self.image[work.at..].chunks(8));
                assert!(
                    pairs.all(|(now, before)| now != before),
                    "success without the data"
                );
            }
        }
        if self.setup.service == Service::Rc {
            let mut late = node.sent.iter().skip_while(|sent| sent.is_ok()).skip(1);
            assert!(late.all(|&sent| sent == Err(Status::Flushed)));
        }
    }

    /// However often `a` was made to repeat a request, its peer has executed that once at most.
    fn check_peer(&self) {
        let posted = |kind: fn(&Operation) -> bool| {
            self.sends
                .iter()
                .filter(|work| kind(&work.request.operation))
                .count()
        };
        let peer = &self.sim.b.node;
        let atomics =
            posted(|it| matches!(it, Operation::Atomic { .. } | Operation::AtomicWrite { .. }));
        assert!(peer.atomics <= atomics);
        assert!(peer.flushes <= posted(|it| matches!(it, Operation::Flush { .. })));
    }

    /// Whatever `a` was told, it has spoken only as its attributes allow.
    fn check_packets(&self) {
        let a = &self.sim.a;
        let rights = a.transport.attributes.rights;
        for record in a.link.trace.iter() {
            assert_eq!(record.header.service, self.setup.service);
            assert!(record.length <= self.setup.mtu.bytes());
            let needed = match record.header.body {
                Body::Response(Response::Read { .. }) if record.length > 0 => Rights::READ,
                Body::Response(Response::Atomic { .. }) => Rights::ATOMIC,
                _ => Rights::NONE,
            };
            assert!(rights.contains(needed), "disclosed without a grant");
        }
    }
}
