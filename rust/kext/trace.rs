// SPDX-License-Identifier: GPL-2.0

//! Tracepoints that a module defines itself.
//!
//! [`kernel::declare_trace!`] knows only those in the kernel's own bindings, and has its arguments
//! worked out ahead of the branch. Here the branch and the call are apart. C defines the event with
//! `CREATE_RUST_TRACE_POINTS`, and a list in `rust/sys` names its `__tracepoint_` and its
//! `rust_do_trace_`.

/// Tells whether anybody listens to `event`. While nobody does, this is one no-op instruction.
#[macro_export]
macro_rules! is_traced {
    ($event:ident) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        // SAFETY: The key is that of a tracepoint, which C defines.
        let is_on = unsafe {
            ::kernel::macros::paste! {
                ::kernel::jump_label::static_branch_unlikely!(
                    ::sys::[<__tracepoint_ $event>],
                    ::sys::tracepoint,
                    key
                )
            }
        };
        #[cfg(not(CONFIG_TRACEPOINTS))]
        let is_on = false;
        is_on
    }};
}

/// Tells those who listen to `event`, if any. Any context.
///
/// # Safety
///
/// The arguments must be valid for all that the event's definition does with them.
#[macro_export]
macro_rules! emit_trace {
    ($event:ident($($argument:expr),* $(,)?)) => {{
        #[cfg(CONFIG_TRACEPOINTS)]
        ::kernel::macros::paste!(::sys::[<rust_do_trace_ $event>])($($argument),*);
        #[cfg(not(CONFIG_TRACEPOINTS))]
        $crate::trace::ignore(($($argument,)*));
    }};
}

/// Stands for every tracepoint of a kernel that has none.
///
/// # Safety
///
/// None is needed. It is `unsafe` because what it stands for is.
#[cfg(not(CONFIG_TRACEPOINTS))]
#[doc(hidden)]
#[inline]
pub unsafe fn ignore<T>(_arguments: T) {}
