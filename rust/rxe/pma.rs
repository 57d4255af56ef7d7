// SPDX-License-Identifier: GPL-2.0

//! The performance management agent, which fills the port's `counters` in sysfs.

use crate::counters::{Counter, Counters};
use rdma::{Mad, MadOutcome};

const CLASS_PERFORMANCE: u8 = 0x04;
const METHOD_GET: u8 = 0x01;
const METHOD_GET_RESPONSE: u8 = 0x81;

const CLASS_PORT_INFO: u16 = 0x0001;
const PORT_COUNTERS: u16 = 0x0012;
const PORT_COUNTERS_EXTENDED: u16 = 0x001d;

const CAPABILITY_EXTENDED_WIDTH: u16 = 1 << 9;

const HEADER_LEN: usize = 24;
const DATA_OFFSET: usize = 64;

/// Answers `request` if it asks for counters that we keep.
pub(crate) fn answer(counters: &Counters, request: &Mad, reply: &mut Mad) -> MadOutcome {
    let [base_version, class, class_version, method, ..] = *request;
    if (class, method) != (CLASS_PERFORMANCE, METHOD_GET) {
        return MadOutcome::Pass;
    }

    let mut put = |offset: usize, bytes: &[u8]| {
        let field = reply.get_mut(offset..).unwrap_or_default();
        field
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
    };
    match u16::from_be_bytes([request[16], request[17]]) {
        CLASS_PORT_INFO => {
            put(DATA_OFFSET, &[base_version, class_version]);
            put(DATA_OFFSET + 2, &CAPABILITY_EXTENDED_WIDTH.to_be_bytes());
        }
        PORT_COUNTERS => {
            let downed = u8::try_from(counters.get(Counter::LinkDowned)).unwrap_or(u8::MAX);
            put(DATA_OFFSET + 7, &[downed]);
        }
        PORT_COUNTERS_EXTENDED => {
            let count = |counter| counters.get(counter).to_be_bytes();
            let words = |counter| (counters.get(counter) / 4).to_be_bytes();
            put(DATA_OFFSET + 8, &words(Counter::SentBytes));
            put(DATA_OFFSET + 16, &words(Counter::ReceivedBytes));
            put(DATA_OFFSET + 24, &count(Counter::SentPackets));
            put(DATA_OFFSET + 32, &count(Counter::ReceivedPackets));
        }
        _ => return MadOutcome::Pass,
    }
    put(0, &request[..HEADER_LEN]);
    put(3, &[METHOD_GET_RESPONSE, 0, 0]);
    MadOutcome::Reply
}
