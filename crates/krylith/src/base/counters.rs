//! Counts of the work that a rank has done.

use serde::Serialize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The work that this rank has done, in a context or in one stage of a solve.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        pub struct Counters {
            $($name: u64,)*
        }

        impl Counters {
            $($(#[$doc])* pub fn $name(&self) -> u64 { self.$name })*

            /// The work done between an earlier reading and this one.
            #[inline]
            pub fn since(&self, earlier: &Counters) -> Counters {
                Counters { $($name: self.$name.saturating_sub(earlier.$name),)* }
            }

            #[inline]
            pub(crate) fn plus(&self, other: &Counters) -> Counters {
                Counters { $($name: self.$name + other.$name,)* }
            }
        }

        /// Running totals that kernels and transfers add to.
        #[derive(Debug, Default)]
        pub(crate) struct Tally {
            $(pub $name: Count,)*
        }

        impl Tally {
            #[inline]
            pub fn read(&self) -> Counters {
                Counters { $($name: self.$name.0.load(Relaxed),)* }
            }
        }
    };
}

counters! {
    /// Real floating-point operations in kernels.
    flops,
    /// The least bytes that kernels had to read and write.
    bytes,
    /// Point-to-point messages sent to other ranks.
    messages,
    /// Bytes in those messages.
    message_bytes,
    /// Collective calls among several ranks.
    collectives,
    /// Bytes that this rank contributed to them.
    collective_bytes,
    /// Copies of arrays between host and device.
    transfers,
    /// Bytes in those copies.
    transfer_bytes,
    /// Kernels queued on the device, with its fills and its copies within device memory.
    launches,
    /// Runs of those kernels that one call started, as a CUDA graph.
    replays,
    /// Times that the host waited for the device.
    device_waits,
    /// Vectors and other arrays allocated.
    arrays,
}

#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

impl Tally {
    /// Counts a kernel's multiply-adds in the scalar type `T`, and its memory traffic.
    pub fn kernel<T: super::scalar::Scalar>(&self, multiply_adds: usize, bytes: usize) {
        self.flops.add(multiply_adds * if T::IS_COMPLEX { 8 } else { 2 });
        self.bytes.add(bytes);
    }
}
