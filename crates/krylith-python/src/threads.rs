//! The process's limit on threads, for threadpoolctl.

use std::ffi::c_int;

/// threadpoolctl tells this library from others of its name by this symbol. Zero or less lifts the limit.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_python_limit_threads(threads: c_int) {
    krylith::set_thread_limit(usize::try_from(threads).ok().filter(|&threads| threads > 0));
}
