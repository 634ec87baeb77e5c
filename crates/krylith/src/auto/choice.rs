//! The automatic choice as a caller sees it, before anything is built.

use super::choose::plans;
use super::inputs::Inputs;
use super::options::{Method, PreconditionerKind};
use super::plan::{Origin, Scheme};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::direct::Direct;
use std::fmt;

/// One of the solvers that would be tried, from [`choices`](crate::ScopedBuilder::choices).
/// It prints as its name and its reason.
#[derive(Clone, Debug)]
pub struct Choice {
    scheme: Scheme,
    reason: String,
}

impl Choice {
    /// The method.
    pub fn method(&self) -> Method {
        self.scheme.method
    }

    /// The preconditioner.
    pub fn preconditioner(&self) -> PreconditionerKind {
        self.scheme.pc
    }

    /// Why it suits the matrix; empty if the caller named it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.scheme)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}

pub(super) fn choices<T: Scalar>(inputs: &Inputs<T>) -> Result<Vec<Choice>> {
    let mut kept: Vec<Choice> = Vec::new();
    let mut rivals = plans(inputs)?.rivals;
    while let Some(plan) = rivals.take_next() {
        let misfits = |a| Direct::analysed(a, &inputs.direct_settings(plan.most_flops)).is_err();
        if plan.scheme.is_direct() && !plan.is_named() && inputs.source().is_some_and(misfits) {
            if plan.most_flops.is_finite() {
                rivals.defer(plan);
            }
        } else {
            let reason = match plan.origin {
                Origin::Named => String::new(),
                Origin::Chosen(why) => why.to_string(),
            };
            kept.push(Choice { scheme: plan.scheme, reason });
        }
    }
    Ok(kept)
}
