// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can be changed at run time, which those of `module!` cannot.

use core::cell::UnsafeCell;
use kernel::{module_param::KernelParam, prelude::*, str::as_char_ptr_in_const_context};

/// Declares a [`Param`] that everybody may read, and root write, in `/sys/module/*/parameters`.
///
/// ```ignore
/// kext::param! {
///     /// Whether to send batches.
///     pub(crate) static BATCH: bool = true;
///     name: "batch",
///     description: "Send packets of equal size as one batch",
/// }
/// ```
#[macro_export]
macro_rules! param {
    (
        $(#[$attribute:meta])*
        $visibility:vis static $ident:ident: $type:ident = $default:expr;
        name: $name:literal,
        description: $description:literal $(,)?
    ) => {
        $(#[$attribute])*
        $visibility static $ident: $crate::Param<$type> = $crate::Param::new($default);

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static DESCRIPTOR: ::kernel::module_param::KernelParam =
                $ident.descriptor(::kernel::c_str!($name));

            const INFO: &str = concat!(
                "parmtype=", $name, ":", $crate::param!(@c_type $type), "\0",
                "parm=", $name, ":", $description, "\0",
            );

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = match INFO.as_bytes().first_chunk() {
                Some(bytes) => *bytes,
                None => [0; INFO.len()],
            };
        };
    };
    (@c_type bool) => { "bool" };
    (@c_type u32) => { "uint" };
}

/// A type that a [`Param`] can have.
///
/// # Safety
///
/// `OPS` must treat the argument of a parameter as a `Self`, and store only valid values in it.
pub unsafe trait ParamValue: Copy + Send {
    /// The kernel's functions that parse and print the type.
    const OPS: *const sys::kernel_param_ops;
}

// SAFETY: These operations work on a C `bool`.
unsafe impl ParamValue for bool {
    const OPS: *const sys::kernel_param_ops = &raw const sys::param_ops_bool;
}

// SAFETY: These operations work on an `unsigned int`.
unsafe impl ParamValue for u32 {
    const OPS: *const sys::kernel_param_ops = &raw const sys::param_ops_uint;
}

/// The value of a module parameter. [`param!`] declares one.
pub struct Param<T>(UnsafeCell<T>);

// SAFETY: The value is written only by the kernel, with one store, and read only by `get`.
unsafe impl<T: ParamValue> Sync for Param<T> {}

impl<T: ParamValue> Param<T> {
    #[doc(hidden)]
    pub const fn new(default: T) -> Self {
        Self(UnsafeCell::new(default))
    }

    #[doc(hidden)]
    pub const fn descriptor(&'static self, name: &'static CStr) -> KernelParam {
        KernelParam::new(sys::kernel_param {
            name: as_char_ptr_in_const_context(name),
            mod_: &raw mut sys::__this_module,
            ops: T::OPS,
            perm: 0o644,
            level: -1,
            flags: 0,
            __bindgen_anon_1: sys::kernel_param__bindgen_ty_1 {
                arg: self.0.get().cast(),
            },
        })
    }

    /// Returns the current value, which may differ from one call to the next.
    #[inline]
    pub fn get(&self) -> T {
        // SAFETY: The cell always holds a valid `T`. This is the `READ_ONCE()` with which C reads
        // a writable parameter; `Atomic` would cost the data path a call.
        unsafe { self.0.get().read_volatile() }
    }
}
