// SPDX-License-Identifier: GPL-2.0

//! One queue pair, run as a driver would run it: only when something has happened.

use crate::link::payload;
use crate::memory::ALL_RIGHTS;
use crate::{encode, ensure, Check, Crc, Link, List, Node, Receive, Setup, Work, NETWORK, US};
use roce::wire::{decode, Header, GRH_LEN};
use roce::{
    Attributes, Buffer, Discard, Fault, Identity, Memory, Nanos, Outgoing, Payload, Progress, Psn,
    Qpn, Receives, Rejected, SendError, Sent, Sink, State, Transport,
};

/// A queue pair with its owner and its way out.
pub struct Endpoint {
    /// The code under test.
    pub transport: Transport,
    /// Its queues and memory.
    pub node: Node,
    /// The way to the peer.
    pub link: Link,
    /// Why packets were dropped.
    pub discards: List<Discard>,
    /// How many packets may wait here. Any more are lost.
    pub inbox_limit: usize,
    /// Nothing runs here before this time.
    pub frozen_until: Nanos,
    /// Whether the packets that it takes bear the ECN mark of a congested queue.
    pub sees_marks: bool,
    inbox: List<List<u8>>,
    /// It has been asked to run.
    kicked: bool,
    receives: Receives,
}

impl Endpoint {
    pub(crate) fn new(setup: &Setup, qpn: Qpn, peer: Qpn) -> Self {
        let mut transport = Transport::new(Identity {
            qpn,
            service: setup.service,
            receives: setup.receives,
        });
        transport.attributes = Attributes {
            peer,
            mtu: setup.mtu,
            qkey: Setup::QKEY,
            rights: ALL_RIGHTS,
            timeout: 14,
            retry_count: 7,
            rnr_retry: 7,
            min_rnr_timer: 12,
            max_rd_atomic: setup.rd_atomic,
        };
        transport.set_receive_psn(setup.psn);
        transport.set_send_psn(setup.psn);
        transport.set_state(State::Rts);

        let seed = setup.seed ^ (u64::from(qpn.get()) << 32);
        Self {
            transport,
            node: Node::new(setup, seed),
            link: Link::new(setup.conditions, !seed),
            discards: List::default(),
            inbox_limit: 1024,
            frozen_until: 0,
            sees_marks: false,
            inbox: List::default(),
            kicked: false,
            receives: setup.receives,
        }
    }

    /// Posts a send request, and rings the doorbell.
    pub fn post(&mut self, work: Work) -> Check {
        self.kicked = true;
        self.node.sends.push(work)
    }

    /// Posts a receive.
    pub fn post_receive(&mut self, receive: Receive) -> Check {
        self.kicked |= self.receives == Receives::Announced && self.state() == State::Error;
        self.node.receives.push(receive)
    }

    /// Posts a receive with a new buffer, and gives the buffer's offset.
    pub fn expect(&mut self, capacity: u32) -> Check<usize> {
        let at = self.node.ram.allocate(capacity);
        let capacity = Ok(capacity);
        self.post_receive(Receive { at, capacity }).map(|()| at)
    }

    /// The state of the queue pair.
    pub fn state(&self) -> State {
        self.transport.state()
    }

    /// Modifies the state of the queue pair.
    pub fn set_state(&mut self, state: State) {
        self.transport.set_state(state);
        self.kicked = true;
    }

    /// Fails the queue pair, as an overflow of its completion queue does.
    pub fn lose_completion(&mut self) {
        self.transport.lose_completion();
        self.kicked = true;
    }

    /// Makes a packet arrive that the peer did not send.
    pub fn inject(&mut self, header: &Header, payload: &[u8]) {
        self.deliver(encode(header, payload));
    }

    /// Makes a UDP payload arrive.
    pub fn deliver(&mut self, packet: List<u8>) {
        if self.inbox.len() < self.inbox_limit {
            self.inbox.push(packet);
            self.kicked = true;
        }
    }

    /// When it next has to run.
    pub(crate) fn due(&self, now: Nanos) -> Option<Nanos> {
        let kick = self.kicked.then_some(now);
        let times = [kick, self.transport.deadline(), self.node.ram.absent_until];
        let first = times.into_iter().flatten().min()?;
        Some(first.max(self.frozen_until))
    }

    /// Takes what has arrived, and sends: through the link or, given a stride, straight to `peer`.
    pub(crate) fn run(&mut self, now: Nanos, peer: &mut Self, stride: Option<u32>) -> Check {
        (self.link.now, self.node.ram.now) = (now, now);
        self.node.ram.absent_until.take_if(|time| *time <= now);
        self.drain(now);
        let progress = match stride {
            None => self.transport.transmit(now, &mut self.node, &mut self.link),
            Some(stride) => {
                let direct = &mut Direct { now, peer, stride };
                self.transport.transmit(now, &mut self.node, direct)
            }
        };
        self.kicked = self.drain(now) || progress == Progress::More;
        self.frozen_until = now + US;

        ensure!(!self.link.holds_packets());
        self.node.broken.map_or(Ok(()), Err)
    }

    /// Offers the waiting packets until one must wait longer. Tells whether any was consumed.
    fn drain(&mut self, now: Nanos) -> bool {
        let waiting = self.inbox.len();
        while let Some(packet) = self.inbox.first() {
            let decoded = decode::<Crc>(&NETWORK, packet).map_err(Rejected::from);
            match decoded.and_then(|(header, bytes)| {
                let payload = &mut Bytes::<false>(bytes);
                (self.transport).receive(now, &mut self.node, &header, payload)?;
                Ok(header)
            }) {
                Ok(header) if self.sees_marks => self.transport.marked(now, &header),
                Ok(_) => {}
                Err(Rejected::Dropped(reason)) => self.discards.push(reason),
                Err(Rejected::Later) => break,
            }
            self.inbox.pop_front();
        }
        self.inbox.len() < waiting
    }
}

struct Bytes<'a, const DIRECT: bool>(&'a [u8]);

impl<const DIRECT: bool> Payload<Node> for Bytes<'_, DIRECT> {
    const MAY_EXCEED_MTU: bool = DIRECT;

    fn length(&self) -> u32 {
        self.0.len() as u32
    }

    fn place(&mut self, node: &mut Node, to: Buffer, _: bool) -> Result<(), Fault> {
        node.write(to, self.0)
    }

    fn route_header(&self) -> [u8; GRH_LEN] {
        [Setup::GRH_BYTE; GRH_LEN]
    }
}

/// The way to a queue pair on the same device.
struct Direct<'a> {
    now: Nanos,
    peer: &'a mut Endpoint,
    stride: u32,
}

impl Sink<Node> for Direct<'_> {
    fn stride(&self) -> u32 {
        self.stride
    }

    fn send(&mut self, node: &mut Node, packet: &Outgoing) -> Result<Sent, SendError> {
        let bytes = &mut Bytes::<true>(payload(node, packet)?);
        let peer = &mut *self.peer;
        peer.kicked = true;
        peer.node.ram.now = self.now;
        match (peer.transport).receive(self.now, &mut peer.node, &packet.header, bytes) {
            Ok(()) => {}
            Err(Rejected::Dropped(reason)) => peer.discards.push(reason),
            Err(Rejected::Later) => return Err(SendError::Yield),
        }
        Ok(Sent::Leading)
    }

    fn flush(&mut self) -> Result<(), Psn> {
        Ok(())
    }
}
