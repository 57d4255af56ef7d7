// SPDX-License-Identifier: GPL-2.0

//! The numbers on the wire, shared by the encoder and the decoder.

// The top three bits of an opcode name the service.
pub(super) const SERVICE_MASK: u8 = 0xe0;
pub(super) const RC: u8 = 0x00;
pub(super) const UC: u8 = 0x20;
pub(super) const UD: u8 = 0x60;

pub(super) const SEND_FIRST: u8 = 0x00;
pub(super) const SEND_MIDDLE: u8 = 0x01;
pub(super) const SEND_LAST: u8 = 0x02;
pub(super) const SEND_LAST_IMMEDIATE: u8 = 0x03;
pub(super) const SEND_ONLY: u8 = 0x04;
pub(super) const SEND_ONLY_IMMEDIATE: u8 = 0x05;
pub(super) const WRITE_FIRST: u8 = 0x06;
pub(super) const WRITE_MIDDLE: u8 = 0x07;
pub(super) const WRITE_LAST: u8 = 0x08;
pub(super) const WRITE_LAST_IMMEDIATE: u8 = 0x09;
pub(super) const WRITE_ONLY: u8 = 0x0a;
pub(super) const WRITE_ONLY_IMMEDIATE: u8 = 0x0b;
pub(super) const READ_REQUEST: u8 = 0x0c;
pub(super) const READ_RESPONSE_FIRST: u8 = 0x0d;
pub(super) const READ_RESPONSE_MIDDLE: u8 = 0x0e;
pub(super) const READ_RESPONSE_LAST: u8 = 0x0f;
pub(super) const READ_RESPONSE_ONLY: u8 = 0x10;
pub(super) const ACKNOWLEDGE: u8 = 0x11;
pub(super) const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
pub(super) const COMPARE_SWAP: u8 = 0x13;
pub(super) const FETCH_ADD: u8 = 0x14;
pub(super) const SEND_LAST_INVALIDATE: u8 = 0x16;
pub(super) const SEND_ONLY_INVALIDATE: u8 = 0x17;
pub(super) const FLUSH: u8 = 0x1c;
pub(super) const ATOMIC_WRITE: u8 = 0x1d;

/// A whole opcode, of no service. Reserved bytes follow the BTH.
pub(super) const CNP: u8 = 0x81;
pub(super) const CNP_RESERVED: usize = 16;

// The byte before the destination.
pub(super) const BACKWARD_CONGESTION: u8 = 0x40;

// The second byte of the base transport header.
pub(super) const SOLICITED: u8 = 0x80;
pub(super) const PAD_SHIFT: u32 = 4;
pub(super) const VERSION_MASK: u8 = 0x0f;

// The byte before the PSN.
pub(super) const ACK_REQUEST: u8 = 0x80;

// The syndrome of an acknowledgement: a class and a 5-bit value.
pub(super) const SYNDROME_VALUE: u8 = 0x1f;
pub(super) const ACK_WITHOUT_CREDITS: u8 = 0x1f;
pub(super) const RNR_NAK: u8 = 0x20;
pub(super) const RNR_NAK_LAST: u8 = RNR_NAK | SYNDROME_VALUE;
pub(super) const NAK_SEQUENCE: u8 = 0x60;
pub(super) const NAK_INVALID_REQUEST: u8 = 0x61;
pub(super) const NAK_REMOTE_ACCESS: u8 = 0x62;
pub(super) const NAK_REMOTE_OPERATION: u8 = 0x63;

// The FLUSH extended transport header.
pub(super) const FLUSH_GLOBAL: u32 = 0x01;
pub(super) const FLUSH_PERSISTENT: u32 = 0x02;
pub(super) const FLUSH_WHOLE_REGION: u32 = 0x10;
