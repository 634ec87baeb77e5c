//! Whether MPI reads and writes the memory of CUDA devices.

use super::abi::Abi;
use super::library::Library;
use super::object::Object;
use crate::base::error::{Result, invalid};
use std::ffi::c_int;

/// Overrules MPI, some versions of which tell how they were built and not how they are configured.
const OVERRIDE: &str = "KRYLITH_MPI_CUDA";
/// `MPIX_GPU_SUPPORT_CUDA`.
const MPICH_CUDA: c_int = 0;

fn crays_switch_is_on() -> bool {
    std::env::var_os("MPICH_GPU_SUPPORT_ENABLED").is_some_and(|value| value == "1")
}

/// With its switch on, Cray MPICH does not start without a layer that Cray's compilers link into a program.
pub(super) fn load_transport_layer() {
    if crays_switch_is_on() {
        let layers = ["libmpi_gtl_cuda.so.0", "libmpi_gtl_hsa.so.0"];
        // It stays loaded for good, as MPI does.
        std::mem::forget(layers.iter().find_map(|name| Object::open(name.as_ref()).ok()));
    }
}

/// # Safety
/// The caller has entered.
pub(super) unsafe fn is_supported(library: &Library) -> Result<bool> {
    match std::env::var_os(OVERRIDE).filter(|value| !value.is_empty()) {
        Some(value) if value == "0" => Ok(false),
        Some(value) if value == "1" => Ok(true),
        Some(value) => Err(invalid!("{OVERRIDE} must be 0 or 1, not {value:?}")),
        None if crays_switch_is_on() && Object::loaded("libmpi_gtl_cuda").next().is_some() => Ok(true),
        // SAFETY: the caller's promise.
        None => Ok(unsafe { ask(library) }),
    }
}

/// # Safety
/// The caller has entered.
unsafe fn ask(library: &Library) -> bool {
    type CudaQuery = unsafe extern "C" fn() -> c_int;
    type GpuQuery = unsafe extern "C" fn(c_int, *mut c_int) -> c_int;
    // SAFETY: these are the extensions' signatures, and MPI runs.
    unsafe {
        if let Ok(query) = library.object.function::<CudaQuery>("MPIX_Query_cuda_support") {
            return query() == 1;
        }
        let query = library.object.function::<GpuQuery>("MPIX_GPU_query_support");
        let mut supported = 0;
        library.abi == Abi::Mpich && query.is_ok_and(|query| query(MPICH_CUDA, &mut supported) == 0) && supported != 0
    }
}
