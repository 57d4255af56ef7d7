// SPDX-License-Identifier: GPL-2.0

//! Why a request is refused.

use core::ffi::CStr;

/// The sender has given up waiting.
pub const TIMEOUT: u16 = 4;
/// Nobody listens.
pub const INVALID_SERVICE_ID: u16 = 8;
/// The kind of queue pair is not supported.
pub const INVALID_TRANSPORT: u16 = 9;
/// The queue pair or the communication ID belongs to an earlier connection.
pub const STALE_CONNECTION: u16 = 10;
/// The primary path cannot be used.
pub const INVALID_GID: u16 = 12;
/// The alternate path cannot be used.
pub const INVALID_ALTERNATE_GID: u16 = 18;
/// There is no such MTU.
pub const INVALID_MTU: u16 = 26;
/// The consumer has refused.
pub const CONSUMER: u16 = 28;

/// The status of a SIDR_REP when nobody listens.
pub const SIDR_UNSUPPORTED: u8 = 1;
/// The status of a SIDR_REP when the consumer has refused.
pub const SIDR_REJECTED: u8 = 2;

/// Names the reason in a REJ, for a log.
pub fn describe(reason: u16) -> &'static CStr {
    match reason {
        1 => c"no QP available",
        2 => c"no EEC available",
        3 => c"no resources available",
        TIMEOUT => c"timeout",
        5 => c"unsupported request",
        6 => c"invalid communication ID",
        7 => c"invalid communication instance",
        INVALID_SERVICE_ID => c"invalid service ID",
        INVALID_TRANSPORT => c"invalid transport service type",
        STALE_CONNECTION => c"stale connection",
        11 => c"RDC does not exist",
        INVALID_GID => c"primary GID rejected",
        13 => c"primary LID rejected",
        14 => c"invalid primary SL",
        15 => c"invalid primary traffic class",
        16 => c"invalid primary hop limit",
        17 => c"invalid primary packet rate",
        INVALID_ALTERNATE_GID => c"alternate GID rejected",
        19 => c"alternate LID rejected",
        20 => c"invalid alternate SL",
        21 => c"invalid alternate traffic class",
        22 => c"invalid alternate hop limit",
        23 => c"invalid alternate packet rate",
        24 => c"port and CM redirection",
        25 => c"port redirection",
        INVALID_MTU => c"invalid path MTU",
        27 => c"insufficient responder resources",
        CONSUMER => c"rejected by the consumer",
        29 => c"RNR retry count rejected",
        30 => c"duplicate local communication ID",
        31 => c"unsupported class version",
        32 => c"invalid primary flow label",
        33 => c"invalid alternate flow label",
        35 => c"unsupported vendor option",
        _ => c"unknown reason",
    }
}
