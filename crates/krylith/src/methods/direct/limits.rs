//! What a factorisation may cost.

use crate::base::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub bytes: f64,
    /// Real operations.
    pub flops: f64,
}

fn megabytes(bytes: f64) -> String {
    format!("{:.*} MB", if bytes < 1e7 { 2 } else { 0 }, bytes / 1e6)
}

impl Limits {
    /// Fails if a need passes them. `how` says how well it is known, such as "about".
    pub(super) fn admit(self, bytes: f64, flops: f64, how: &str) -> Result<()> {
        let message = if bytes > self.bytes {
            let need = megabytes(bytes);
            let limit = megabytes(self.bytes);
            format!("the direct solver needs {how} {need}, but its limit (the option memory_budget_mb) is {limit}")
        } else if flops > self.flops {
            format!("the direct solver needs {how} {flops:.1e} operations, and was allowed {:.1e}", self.flops)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}
