//! The operator and preconditioner as a method sees them.

use super::null_space::NullSpace;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::fused::{Fused, Reduction, Slot};
use crate::data::operator::Operator;
use crate::data::pending::Pending;
use crate::data::vector::Vector;
use crate::methods::lockstep::{Application, Lane, Purpose, alone};
use num_complex::Complex64;
use std::cell::Cell;

/// How a leg takes the sizes of the rows into account.
pub(super) enum Weighting<'a, T> {
    None,
    /// The residual is measured as ‖W r‖, and the symmetric system stays as it is.
    Measured(&'a Vector<T>),
    /// The method solves W A d = W r, preconditioned by M W⁻¹.
    Scaled {
        weights: &'a Vector<T>,
        spare: Cell<Option<&'a mut Vector<T>>>,
    },
}

pub(super) struct System<'a, T: Scalar> {
    pub lane: Lane<'a, T>,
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
    let weights = pass.read(weights);
    let product = pass.temporary();
    pass.multiply(product, weights, x);
    product
}

/// `x = weights ∘ x`
pub(super) fn weigh<T: Scalar>(x: &mut Vector<T>, weights: &Vector<T>) -> Result<()> {
    let mut pass = Fused::new();
    let x = pass.write(x);
    let weights = pass.read(weights);
    pass.multiply(x, weights, x);
    pass.run()
}

/// Begins aᴴb for each pair, in one pass.
pub(super) fn begin_dots<'a, T: Scalar>(
    pairs: impl IntoIterator<Item = (&'a Vector<T>, &'a Vector<T>)>,
) -> Result<Pending> {
    begin_products(pairs, true)
}

/// The same, or aᵀb unless it is to `conjugate`.
pub(super) fn begin_products<'a, T: Scalar>(
    pairs: impl IntoIterator<Item = (&'a Vector<T>, &'a Vector<T>)>,
    conjugate: bool,
) -> Result<Pending> {
    let mut pass = Fused::new();
    for (a, b) in pairs {
        let a = pass.read(a);
        let b = pass.read(b);
        pass.reduce(Reduction::Dot { a, b, conjugate });
    }
    pass.begin()
}

/// Begins aᴴb and ‖a‖₂, in one pass.
pub(super) fn begin_dot_and_norm<T: Scalar>(a: &Vector<T>, b: &Vector<T>) -> Result<Pending> {
    let mut pass = Fused::new();
    let [a, b] = [a, b].map(|vector| pass.read(vector));
    pass.dot(a, b);
    pass.norm2(a);
    pass.begin()
}

impl<'a, T: Scalar> System<'a, T> {
    /// `y = A x`
    pub async fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.lane.apply(Application { operator: self.operator, op: self.op, purpose: Purpose::Product }, x, y).await?;
        if let Weighting::Scaled { weights, .. } = self.weighting { weigh(y, weights) } else { Ok(()) }
    }

    /// `y = M x`, for an `x` of about the size of the leg's residual.
    pub fn precondition(&self, x: &Vector<T>, y: &mut Vector<T>) -> impl Future<Output = Result<()>> {
        self.precondition_in(self.lane, Purpose::PreconditionNormalised, x, y)
    }

    /// The same for an `x` of any size.
    pub fn precondition_any(&self, x: &Vector<T>, y: &mut Vector<T>) -> impl Future<Output = Result<()>> {
        self.precondition_in(self.lane, Purpose::Precondition, x, y)
    }

    /// As [`precondition`](Self::precondition), without waiting for other columns.
    pub fn precondition_at_once(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        alone(self.precondition_in(Lane::ALONE, Purpose::PreconditionNormalised, x, y))
    }

    async fn precondition_in(
        &self,
        lane: Lane<'a, T>,
        purpose: Purpose,
        x: &Vector<T>,
        y: &mut Vector<T>,
    ) -> Result<()> {
        let mut unscaled = None;
        if let Weighting::Scaled { weights, spare } = &self.weighting {
            unscaled.insert(spare.take().expect("one application at a time")).pointwise_quotient(x, weights)?;
        }
        let x = unscaled.as_deref().unwrap_or(x);
        let applied = match self.preconditioner {
            Some(operator) => lane.apply(Application { operator, op: self.op, purpose }, x, y).await,
            None => y.copy_from(x),
        };
        if let Weighting::Scaled { spare, .. } = &self.weighting {
            spare.set(unscaled);
        }
        applied?;
        self.null_space.map_or(Ok(()), |null_space| null_space.remove_from(y))
    }

    /// The values of reductions that have begun.
    pub async fn values<const N: usize>(&self, mut pending: Pending) -> Result<[Complex64; N]> {
        self.lane.overlap().await;
        pending.values()
    }

    /// aᴴb
    pub async fn dot(&self, a: &Vector<T>, b: &Vector<T>) -> Result<Complex64> {
        let [dot] = self.values(begin_dots([(a, b)])?).await?;
        Ok(dot)
    }

    pub fn pointwise(&self) -> Option<Pointwise<'a, T>> {
        if self.null_space.is_some() || matches!(self.weighting, Weighting::Scaled { .. }) {
            return None;
        }
        match self.preconditioner {
            None => Some(Pointwise(None)),
            Some(_) if T::IS_COMPLEX && self.op == Op::Adjoint => None,
            Some(preconditioner) => preconditioner.weights().map(|weights| Pointwise(Some(weights))),
        }
    }

    pub fn varies(&self) -> bool {
        self.preconditioner.is_some_and(Operator::varies)
    }

    /// Asks for the norm by which the leg is judged.
    pub fn measure<'p>(&'p self, pass: &mut Fused<'p, T>, r: Slot) {
        let measured = if let Weighting::Measured(weights) = self.weighting { weighted(pass, weights, r) } else { r };
        pass.norm2(measured);
    }
}
