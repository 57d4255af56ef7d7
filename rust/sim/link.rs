// SPDX-License-Identifier: GPL-2.0

//! One direction of the network: a batching sender, a queue that can be full, and a bad wire.

use crate::{copy, Crc, List, Node, Random, US};
use roce::wire::{Frame, Header};
use roce::{Nanos, Outgoing, Psn, Rights, SendError, Sent, Sink};

/// The IPv4 and UDP headers that every packet travels under.
pub const NETWORK: [u8; 28] = [
    0x45, 0, 0, 0, 0, 1, 0x40, 0, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2, 0xc0, 0, 0x12, 0xb7, 0,
    0, 0, 0,
];

/// The UDP payload for `header` and `payload`, with its ICRC.
pub fn encode(header: &Header, payload: &[u8]) -> List<u8> {
    let frame = Frame::new(header, payload.len() as u32);
    let mut bytes: List<u8> = (0..frame.size()).map(|_| 0xa5).collect();
    let written = frame.write::<Crc, ()>(&NETWORK, &mut bytes, |room| {
        copy(room, payload);
        Ok(())
    });
    written.and_then(Result::ok).expect("the frame fits");
    bytes
}

/// What a link does to packets. Chances are percentages.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// The chance that a packet is lost.
    pub loss: u32,
    /// The chance that it arrives twice.
    pub duplication: u32,
    /// The chance that later ones overtake it.
    pub reordering: u32,
    /// The chance that one of its bits is flipped.
    pub corruption: u32,
    /// Bit `n` loses the `n`th packet from now on.
    pub lose: u64,
    /// The time on the wire, beyond 10 us.
    pub delay: Nanos,
    /// How long each packet occupies the wire. Others queue behind it.
    pub spacing: Nanos,
    /// The chance that a packet or batch is refused.
    pub congestion: u32,
    /// Everything is refused once this many packets have left.
    pub full_after: Option<usize>,
    /// The chance that the sender has had enough.
    pub yielding: u32,
    /// The most packets in a batch. At 0 nothing is held back.
    pub batch: usize,
    /// Only the first packet of a batch arrives.
    pub breaks_batches: bool,
}

impl Conditions {
    /// Every packet arrives, and none is held back.
    pub const PERFECT: Self = Self {
        loss: 0,
        duplication: 0,
        reordering: 0,
        corruption: 0,
        lose: 0,
        delay: 0,
        spacing: 0,
        congestion: 0,
        full_after: None,
        yielding: 0,
        batch: 0,
        breaks_batches: false,
    };

    /// Loss, duplication and reordering, each of `percent`.
    pub fn lossy(percent: u32) -> Self {
        Self {
            loss: percent,
            duplication: percent,
            reordering: percent,
            batch: 16,
            ..Self::PERFECT
        }
    }
}

/// A packet that has left, whether or not it arrived.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Record {
    pub time: Nanos,
    pub header: Header,
    pub length: u32,
    pub sent: Sent,
}

/// The way from one endpoint to the other.
pub struct Link {
    /// What it does to packets.
    pub conditions: Conditions,
    /// Every packet that has left.
    pub trace: List<Record>,
    pub(crate) now: Nanos,
    busy_until: Nanos,
    /// Packets by time of arrival.
    wire: List<(Nanos, List<u8>)>,
    held: List<(Record, List<u8>)>,
    random: Random,
}

impl Link {
    pub(crate) fn new(conditions: Conditions, seed: u64) -> Self {
        Self {
            conditions,
            trace: List::default(),
            now: 0,
            busy_until: 0,
            wire: List::default(),
            held: List::default(),
            random: Random(seed),
        }
    }

    pub(crate) fn next_arrival(&self) -> Option<Nanos> {
        self.wire.first().map(|&(time, _)| time)
    }

    pub(crate) fn arrived(&mut self, now: Nanos) -> Option<List<u8>> {
        self.next_arrival().filter(|&time| time <= now)?;
        self.wire.pop_front().map(|(_, bytes)| bytes)
    }

    pub(crate) fn holds_packets(&self) -> bool {
        !self.held.is_empty()
    }

    fn carry(&mut self, record: Record, bytes: List<u8>) {
        let conditions = self.conditions;
        self.conditions.lose >>= 1;
        self.trace.push(record);
        let broken = conditions.breaks_batches && record.sent == Sent::Joined;
        if broken || conditions.lose & 1 == 1 || self.random.chance(conditions.loss) {
            return;
        }
        if self.random.chance(conditions.duplication) {
            self.launch(bytes.iter().copied().collect(), 50);
        }
        self.launch(bytes, conditions.reordering);
    }

    fn launch(&mut self, mut bytes: List<u8>, reordering: u32) {
        if self.random.chance(self.conditions.corruption) {
            let byte = self.random.below(bytes.len() as u32);
            bytes[byte as usize] ^= 1 << self.random.below(8);
        }
        self.busy_until = self.busy_until.max(self.now) + self.conditions.spacing;
        let mut arrival = self.busy_until + 10 * US + self.conditions.delay;
        if self.random.chance(reordering) {
            arrival += self.random.pick(&[1, 15, 50, 200, 3000]) * US;
        }
        let place = self.wire.partition_point(|&(time, _)| time <= arrival);
        self.wire.push((arrival, bytes));
        self.wire[place..].rotate_right(1);
    }
}

impl Sink<Node> for Link {
    fn send(&mut self, node: &mut Node, packet: &Outgoing) -> Result<Sent, SendError> {
        if self.random.chance(self.conditions.yielding) {
            return Err(SendError::Yield);
        }
        if packet.alone || self.held.len() >= self.conditions.batch {
            self.flush().map_err(SendError::Congested)?;
        }
        let bytes = encode(&packet.header, payload(node, packet)?);
        let sent = match self.held.len() {
            0 => Sent::Leading,
            _ => Sent::Joined,
        };
        let record = Record {
            time: self.now,
            header: packet.header,
            length: packet.length,
            sent,
        };
        self.held.push((record, bytes));
        if packet.alone || self.conditions.batch == 0 {
            self.flush().map_err(SendError::Congested)?;
        }
        Ok(sent)
    }

    fn extend(&mut self, node: &mut Node, packet: &Outgoing, limit: u32) -> u32 {
        let mut next = *packet;
        let mut taken = 0;
        while taken < limit && self.held.len() < self.conditions.batch {
            next.header.psn = next.header.psn.after(1);
            next.source = next.source.map(|source| source.after(packet.length));
            if self.send(node, &next).is_err() {
                break;
            }
            taken += 1;
        }
        taken
    }

    fn flush(&mut self) -> Result<(), Psn> {
        let mut held = core::mem::take(&mut self.held);
        let Some((first, _)) = held.first() else {
            return Ok(());
        };
        let full = (self.conditions.full_after).is_some_and(|limit| self.trace.len() >= limit);
        if full || self.random.chance(self.conditions.congestion) {
            return Err(first.header.psn);
        }
        while let Some((record, bytes)) = held.pop_front() {
            self.carry(record, bytes);
        }
        Ok(())
    }
}

/// The payload of `packet`.
pub(crate) fn payload<'a>(node: &'a mut Node, packet: &Outgoing) -> Result<&'a [u8], SendError> {
    let Some(source) = packet.source else {
        return Ok(&[]);
    };
    let bytes = node.bytes(source, packet.length, Rights::READ);
    Ok(bytes.map_err(SendError::Fault)?)
}
