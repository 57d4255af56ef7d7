// SPDX-License-Identifier: GPL-2.0

//! The driver's files in sysfs: `parent` and the port's `hw_counters`.

use super::{driver, port, Device, Driver};
use core::ptr;
use kernel::{prelude::*, types::Opaque};

/// A table that only sysfs looks at. Lockdep keeps a key in each attribute, so it has to be a
/// writable static.
pub(super) struct Table<T>(pub(super) Opaque<T>);

// SAFETY: Rust code never reads or writes the contents.
unsafe impl<T> Sync for Table<T> {}

/// The name of the network device. rdma-core's udev rules recognise a software device by it.
static PARENT: Table<sys::device_attribute> = {
    let mut parent: sys::device_attribute = pin_init::zeroed();
    parent.attr.name = kernel::str::as_char_ptr_in_const_context(c"parent");
    parent.attr.mode = 0o444;
    parent.__bindgen_anon_1.show = Some(show_parent);
    Table(Opaque::new(parent))
};

static ATTRIBUTES: Table<[*mut sys::attribute; 2]> =
    Table(Opaque::new([PARENT.0.get().cast(), ptr::null_mut()]));

pub(super) static GROUP: Table<sys::attribute_group> = {
    let mut group: sys::attribute_group = pin_init::zeroed();
    group.__bindgen_anon_2.attrs = ATTRIBUTES.0.get().cast();
    Table(Opaque::new(group))
};

/// # Safety
///
/// Only for sysfs to call, as the `show` of an attribute of an RDMA device.
unsafe extern "C" fn show_parent(
    device: *mut sys::device,
    _: *mut sys::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: sysfs keeps the device alive during the call.
    let netdev = unsafe { port::netdev(sys::rxe_shim_rdma_device_to_ibdev(device)) };
    let Some(name) = netdev.map(|netdev| netdev.name()) else {
        return ENODEV.to_errno() as isize;
    };
    let (name, format) = (name.as_bytes(), c"%.*s\n".as_char_ptr());
    // SAFETY: `page` is the one that sysfs passed, and the arguments match the format.
    unsafe { sys::sysfs_emit(page, format, name.len() as c_int, name.as_ptr()) as isize }
}

pub(super) fn describe_counters(names: &[&'static CStr]) -> Result<KVec<sys::rdma_stat_desc>> {
    let mut descriptions = KVec::with_capacity(names.len(), GFP_KERNEL)?;
    for name in names {
        descriptions.push_within_capacity(sys::rdma_stat_desc {
            name: name.as_char_ptr(),
            ..Default::default()
        })?;
    }
    Ok(descriptions)
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::alloc_hw_port_stats`.
pub(super) unsafe extern "C" fn allocate_counters<D: Driver>(
    device: *mut sys::ib_device,
    _port: u32,
) -> *mut sys::rdma_hw_stats {
    // SAFETY: This is a callback for the device.
    let counters = unsafe { &Device::<D>::get(device).counters };
    let lifespan = sys::RDMA_HW_STATS_DEFAULT_LIFESPAN as c_ulong;
    // SAFETY: The core is done with the descriptions when it calls `dealloc_driver`.
    unsafe { sys::rdma_alloc_hw_stats_struct(counters.as_ptr(), counters.len() as c_int, lifespan) }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::get_hw_stats`.
pub(super) unsafe extern "C" fn read_counters<D: Driver>(
    device: *mut sys::ib_device,
    stats: *mut sys::rdma_hw_stats,
    _port: u32,
    _index: c_int,
) -> c_int {
    let count = D::IDENTITY.counter_names.len();
    // SAFETY: This is a callback for the device. `stats` comes from `allocate_counters`, so it ends
    // in `count` zero-initialised values, and the core holds its lock.
    let (driver, values) = unsafe {
        let values = (&raw mut (*stats).value).cast::<u64>();
        (
            driver::<D>(device),
            core::slice::from_raw_parts_mut(values, count),
        )
    };
    for (index, value) in values.iter_mut().enumerate() {
        *value = driver.counter(index);
    }
    count as c_int
}
