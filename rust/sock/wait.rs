// SPDX-License-Identifier: GPL-2.0

//! Sleeping on a socket.

use crate::Socket;
use kernel::{
    bindings::wait_queue_entry,
    prelude::*,
    task::{MAX_SCHEDULE_TIMEOUT, TASK_INTERRUPTIBLE, TASK_UNINTERRUPTIBLE},
    time::msecs_to_jiffies,
    types::{Opaque, ScopeGuard},
};

/// How much longer a call may sleep.
///
/// # Invariants
///
/// The number of jiffies is not negative.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Timeout(c_long);

impl Timeout {
    /// Not at all.
    pub const ZERO: Self = Self(0);

    pub(crate) fn from_jiffies(jiffies: c_long) -> Self {
        Self(if jiffies < 0 {
            MAX_SCHEDULE_TIMEOUT
        } else {
            jiffies
        })
    }

    /// Converts from milliseconds.
    pub fn from_millis(millis: u32) -> Self {
        Self::from_jiffies(msecs_to_jiffies(millis) as c_long)
    }

    /// Returns this timeout, or none at all for a call that must not block.
    #[inline]
    pub fn unless(self, nonblocking: bool) -> Self {
        Self(if nonblocking { 0 } else { self.0 })
    }

    /// Runs `wait` with the shorter of two timeouts, and takes the time that it uses from both.
    pub fn within<T>(&mut self, other: &mut Self, wait: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.0.min(other.0);
        let mut shorter = Self(before);
        let result = wait(&mut shorter);
        let used = before.saturating_sub(shorter.0);
        for timeout in [self, other] {
            if timeout.0 != MAX_SCHEDULE_TIMEOUT {
                timeout.0 = timeout.0.saturating_sub(used).max(0);
            }
        }
        result
    }

    /// Returns the error for a signal. A call with a timeout cannot be restarted.
    pub fn interruption(self) -> Error {
        match self.0 {
            MAX_SCHEDULE_TIMEOUT => ERESTARTSYS,
            _ => EINTR,
        }
    }
}

/// Returns whether the calling task has a signal that will end it.
pub fn is_being_killed() -> bool {
    // SAFETY: No preconditions.
    unsafe { sys::rxe_shim_fatal_signal_pending() }
}

/// Returns whether the calling task is closing its files because it has ended.
pub fn is_exiting() -> bool {
    // SAFETY: The current task is valid, and only it changes its flags.
    unsafe { (*current!().as_ptr()).flags & sys::PF_EXITING != 0 }
}

impl Socket<'_> {
    /// Calls `attempt` now and after each [`wake`](crate::Sock::wake), until it gives a value.
    ///
    /// Fails with `EAGAIN` when the time is up, and with [`Timeout::interruption`] on a signal.
    /// `attempt` may sleep.
    pub fn wait<T>(&self, timeout: &mut Timeout, attempt: impl FnMut() -> Option<T>) -> Result<T> {
        self.sleep_in(TASK_INTERRUPTIBLE, timeout, attempt)
    }

    /// As [`wait`](Self::wait), but whatever signals come.
    pub fn wait_uninterruptibly<T>(
        &self,
        mut timeout: Timeout,
        attempt: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        (self.sleep_in(TASK_UNINTERRUPTIBLE, &mut timeout, attempt)).ok()
    }

    fn sleep_in<T>(
        &self,
        state: c_int,
        timeout: &mut Timeout,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let entry = Opaque::<wait_queue_entry>::uninit();
        let entry = entry.get();
        // SAFETY: The socket is valid and has a wait queue by the type invariants.
        let queue = unsafe { sys::rxe_shim_sk_sleep(self.as_raw()) }.cast();
        let mut queued = None;
        loop {
            if let Some(value) = attempt() {
                return Ok(value);
            }
            if *timeout == Timeout::ZERO {
                return Err(EAGAIN);
            }
            if state == TASK_INTERRUPTIBLE && current!().signal_pending() {
                return Err(timeout.interruption());
            }
            if queued.is_some() {
                // SAFETY: The entry is on the queue, with the function that `wait_woken` needs.
                timeout.0 = unsafe { sys::wait_woken(entry, state as c_uint, timeout.0) };
                continue;
            }
            // SAFETY: The entry stays where it is, and the guard takes it off the queue, which
            // outlasts this call, before it goes out of scope.
            unsafe {
                sys::init_wait(entry);
                (*entry).func = Some(sys::woken_wake_function);
                sys::add_wait_queue(queue, entry);
            }
            // SAFETY: The entry has just been added to this queue.
            let leave = move || unsafe { sys::remove_wait_queue(queue, entry) };
            queued = Some(ScopeGuard::new(leave));
        }
    }
}
