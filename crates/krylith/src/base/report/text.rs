//! A report as text: for people, for JSON, and for debugging.

use super::Report;
use serde::Serialize;
use serde::ser::SerializeStruct;
use std::fmt;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let verdict = if self.reason().is_delivered() { "" } else { "not solved: " };
        writeln!(f, "{verdict}{}, after {}", self.reason(), count(self.iterations(), "iteration"))?;
        write!(f, "  residual  {:.2e} relative", self.relative_residual())?;
        if let Some(scaled) = self.scaled_residual() {
            let kind = if self.0.facts.is_least_squares { "in the normal equations" } else { "with scaled rows" };
            write!(f, ", {scaled:.2e} {kind}")?;
        }
        if let Some(estimate) = self.error_estimate() {
            write!(f, "\n  error     {estimate:.1e} relative, estimated")?;
        }
        write!(f, "\n  solver    {}", self.method())?;
        if self.method() != "direct" {
            write!(f, " + {}", self.preconditioner())?;
        }
        if self.levels() > 0 {
            write!(f, " ({})", count(self.levels(), "level"))?;
        }
        writeln!(f, " on {}, {} of {}", self.device(), count(self.ranks(), "rank"), count(self.threads(), "thread"))?;
        writeln!(f, "  time      {:.3} s set-up, {:.3} s solve", self.setup_seconds(), self.solve_seconds())?;
        write!(f, "  work      {:.2e} flops, {:.2e} bytes", self.flops() as f64, self.bytes() as f64)?;
        self.notes().iter().try_for_each(|note| write!(f, "\n  note      {note}"))
    }
}

/// Serialises and debug-prints a report as a structure of what these getters give.
macro_rules! fields {
    ($($name:ident)*) => {
        impl Serialize for Report {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut fields = serializer.serialize_struct("Report", [$(stringify!($name)),*].len())?;
                $(fields.serialize_field(stringify!($name), &self.$name())?;)*
                fields.end()
            }
        }

        impl fmt::Debug for Report {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct("Report")$(.field(stringify!($name), &self.$name()))*.finish()
            }
        }
    };
}

fields! {
    converged reason iterations relative_residual scaled_residual error_estimate method preconditioner device ranks
    threads levels setup_seconds solve_seconds flops bytes notes options hierarchy stages history
}
