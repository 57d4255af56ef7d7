// SPDX-License-Identifier: GPL-2.0

//! Module parameters, all of which can be changed at run time.

kext::param! {
    pub(crate) static BATCHING: bool = true;
    name: "batching",
    description: "Send runs of packets as one UDP GSO batch (default: Y)",
}

kext::param! {
    pub(crate) static BACKLOG_MIB: u32 = 256;
    name: "backlog_mib",
    description: "The most that all queue pairs hold in packets yet to be processed (default: 256)",
}

kext::param! {
    pub(crate) static LOOPBACK_PACKETS: bool = false;
    name: "loopback_packets",
    description: "For tests: build packets even when both ends are on one device (default: N)",
}

kext::param! {
    pub(crate) static LOOPBACK_LOSS: u32 = 0;
    name: "loopback_loss",
    description: "For tests: lose this many in a million RC packets within a device (default: 0)",
}
