// SPDX-License-Identifier: GPL-2.0

//! Telling a pipeline of datagrams by the pace of its posts.
//!
//! Each has completed before the next can be posted, so the send queue does not show it.

use roce::Nanos;

/// A post presses on the one before if it comes within this many times what that took to send.
/// A round trip, with its two sends and two receives, takes longer.
const PERIOD: Nanos = 3;
/// How many such posts make a pipeline.
const POSTS: u32 = 4;
/// For how long after an arrival traffic counts as two-way, which leaves no CPU to spare.
const TWO_WAY: Nanos = 20_000_000;

#[derive(Default)]
pub(super) struct Pace {
    posts: u32,
    /// When the next post is too late to count.
    due: Nanos,
    two_way_until: Nanos,
}

impl Pace {
    /// Counts a post that has been sent since `began`, and tells whether it is part of a pipeline.
    #[inline]
    pub(super) fn posted(&mut self, began: Nanos) -> bool {
        if began < self.two_way_until {
            return false;
        }
        let before = if began < self.due { self.posts } else { 0 };
        let spent = kext::now().saturating_sub(began);
        self.posts = before.saturating_add(1);
        self.due = began.saturating_add(spent.saturating_mul(PERIOD));
        self.posts >= POSTS
    }

    /// A datagram has come the other way. Tells whether that ends a pipeline.
    #[inline]
    pub(super) fn answered(&mut self, now: Nanos) -> bool {
        self.two_way_until = now.saturating_add(TWO_WAY);
        core::mem::take(&mut self.posts) >= POSTS
    }
}
