//! The operator and preconditioner as a method sees them.

use super::null_space::NullSpace;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::{Fused, Slot};
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::cell::RefCell;

/// How a leg takes the sizes of the rows into account.
pub(crate) enum Weighting<'a, T> {
    None,
    /// The residual is measured as ‖W r‖, and the symmetric system stays as it is.
    Measured(&'a Vector<T>),
    /// The method solves W A d = W r, preconditioned by M W⁻¹.
    Scaled {
        weights: &'a Vector<T>,
        spare: RefCell<&'a mut Vector<T>>,
    },
}

pub(crate) struct System<'a, T: Scalar> {
    pub operator: &'a dyn Operator<T>,
    pub preconditioner: Option<&'a dyn Operator<T>>,
    pub op: Op,
    pub null_space: Option<&'a NullSpace<T>>,
    pub weighting: Weighting<'a, T>,
}

/// A preconditioner that can be a step of a fused pass.
pub(super) struct Pointwise<'a, T>(Option<&'a Vector<T>>);

impl<'a, T: Scalar> Pointwise<'a, T> {
    /// The slot that holds M x.
    pub fn apply(&self, pass: &mut Fused<'a, T>, x: Slot) -> Slot {
        self.0.map_or(x, |weights| weighted(pass, weights, x))
    }
}

fn weighted<'a, T: Scalar>(pass: &mut Fused<'a, T>, weights: &'a Vector<T>, x: Slot) -> Slot {
    let (weights, product) = (pass.read(weights), pass.temporary());
    pass.multiply(product, weights, x);
    product
}

/// `x = weights ∘ x`
pub(super) fn weigh<T: Scalar>(x: &mut Vector<T>, weights: &Vector<T>) -> Result<()> {
    let mut pass = Fused::new();
    let (x, weights) = (pass.write(x), pass.read(weights));
    pass.multiply(x, weights, x);
    pass.run()
}

impl<'a, T: Scalar> System<'a, T> {
    pub(super) fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.operator.apply_op(self.op, x, y)?;
        if let Weighting::Scaled { weights, .. } = self.weighting { weigh(y, weights) } else { Ok(()) }
    }

    /// For an `x` of about the size of the leg's residual.
    pub(super) fn precondition(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.precondition_any(true, x, y)
    }

    pub(super) fn precondition_any(&self, normalised: bool, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let apply = |x: &Vector<T>, y: &mut Vector<T>| match self.preconditioner {
            Some(preconditioner) if normalised => preconditioner.apply_normalised(self.op, x, y),
            Some(preconditioner) => preconditioner.apply_op(self.op, x, y),
            None => y.copy_from(x),
        };
        if let Weighting::Scaled { weights, spare } = &self.weighting {
            let mut unscaled = spare.borrow_mut();
            unscaled.pointwise_quotient(x, weights)?;
            apply(&unscaled, y)?;
        } else {
            apply(x, y)?;
        }
        self.null_space.map_or(Ok(()), |null_space| null_space.remove_from(y))
    }

    pub(super) fn pointwise(&self) -> Option<Pointwise<'a, T>> {
        if self.null_space.is_some() || matches!(self.weighting, Weighting::Scaled { .. }) {
            return None;
        }
        match self.preconditioner {
            None => Some(Pointwise(None)),
            Some(_) if T::IS_COMPLEX && self.op == Op::Adjoint => None,
            Some(preconditioner) => preconditioner.weights().map(|weights| Pointwise(Some(weights))),
        }
    }

    pub(super) fn varies(&self) -> bool {
        self.preconditioner.is_some_and(Operator::varies)
    }

    /// Asks for the norm by which the leg is judged.
    pub(super) fn measure<'p>(&'p self, pass: &mut Fused<'p, T>, r: Slot) {
        let measured = if let Weighting::Measured(weights) = self.weighting { weighted(pass, weights, r) } else { r };
        pass.norm2(measured);
    }
}
