//! What a factorisation costs, and what it may.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use std::ops::Add;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub bytes: f64,
    /// Real operations.
    pub flops: f64,
    /// Whether the factors may be held in single precision, if they fit no other way.
    pub allows_single: bool,
    /// Whether dense factors may be held in double precision.
    pub allows_double: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub entries: f64,
    /// Multiply-adds, and the same in real operations.
    pub work: f64,
    pub flops: f64,
    /// In double precision, and what single precision saves of it.
    pub bytes: f64,
    pub single_saving: f64,
}

impl Cost {
    pub fn of_bytes(bytes: usize) -> Self {
        Cost { bytes: bytes as f64, ..Cost::default() }
    }

    pub fn supernodal<T: Scalar>(entries: f64, work: f64, other_bytes: f64) -> Self {
        let (entry_bytes, step_flops) = if T::IS_COMPLEX { (16.0, 8.0) } else { (8.0, 2.0) };
        let bytes = entries * entry_bytes;
        Cost { entries, work, flops: work * step_flops, bytes: bytes + other_bytes, single_saving: bytes / 2.0 }
    }

    pub fn simplicial<T: Scalar>(entries: f64, work: f64) -> Self {
        Cost { single_saving: 0.0, ..Self::supernodal::<T>(entries, work, 4.0 * entries) }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, other: Cost) -> Cost {
        Cost {
            entries: self.entries + other.entries,
            work: self.work + other.work,
            flops: self.flops + other.flops,
            bytes: self.bytes + other.bytes,
            single_saving: self.single_saving + other.single_saving,
        }
    }
}

fn megabytes(bytes: f64) -> String {
    format!("{:.*} MB", if bytes < 1e7 { 2 } else { 0 }, bytes / 1e6)
}

impl Limits {
    /// Fails if a cost passes them. `how` says how well it is known, such as "about".
    pub fn admit(self, cost: Cost, how: &str) -> Result<()> {
        let message = if cost.bytes - if self.allows_single { cost.single_saving } else { 0.0 } > self.bytes {
            let need = megabytes(cost.bytes);
            let limit = megabytes(self.bytes);
            format!("the direct solver needs {how} {need}, but its limit (the option memory_budget_mb) is {limit}")
        } else if cost.flops > self.flops {
            format!("the direct solver needs {how} {:.1e} operations, and was allowed {:.1e}", cost.flops, self.flops)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}
