//! Picks the vector instructions at run time.

/// Runs `kernel` compiled for AVX2 where the processor has it, and for the build's baseline (NEON
/// on Arm) elsewhere. Mark the closure, and all that it calls, `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(kernel) };
    }
    kernel()
}

/// The same with AVX-512 where the processor has it, for kernels that arithmetic bounds.
#[inline(always)]
pub(crate) fn widest<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512.
        return unsafe { with_avx512(kernel) };
    }
    vectorised(kernel)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub(super) fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
pub(super) fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// In a loop whose steps fill vectors by themselves, keeps the compiler from making vectors across the steps.
#[inline(always)]
pub(crate) fn one_step_at_a_time() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Asks for as many cache lines as `item` fills, `distance` bytes further along its stream.
#[inline(always)]
pub(crate) fn prefetch_ahead<I: ?Sized>(item: &I, distance: usize) {
    for line in 0..size_of_val(item).div_ceil(64) {
        prefetch((&raw const *item).cast::<u8>().wrapping_add(distance + 64 * line));
    }
}
