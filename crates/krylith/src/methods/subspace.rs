//! Where a stage makes its correction.

use super::field::Field;
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

pub(crate) enum Subspace<T> {
    Field(Box<Field>),
    Range(Box<Range<T>>),
}

/// The range of a prolongation P, whose matrix is R A P.
pub(crate) struct Range<T> {
    pub restriction: Matrix<T>,
    pub prolongation: Matrix<T>,
    pub kernel: Kernel,
}

/// What of a range A may map to zero. R A P is rounding error there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kernel {
    None,
    /// Vectors that another space corrects.
    Shared,
    /// Whole regions, while in others a tiny image matters.
    Regions,
}

impl<T: Scalar> Range<T> {
    /// R A P, with its diagonal raised above rounding. Collective.
    fn matrix(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        let product = self.restriction.multiply(a)?.multiply(&self.prolongation)?;
        if self.kernel == Kernel::None {
            return Ok(product);
        }
        let ranks = a.context().communicator();
        let squares = self
            .restriction
            .local()
            .and_then(|local| memory::collected(local.values().iter().map(|&value| value * value)));
        // The size of the terms that cancel in each diagonal entry.
        let mut shifts = product.zero_vector()?;
        self.restriction.with_local_values(ranks.agree(squares)?)?.apply(&a.diagonal()?, &mut shifts)?;
        let diagonal = product.diagonal()?;
        let entries = ranks.agree(diagonal.as_slice())?;
        let terms = ranks.agree(shifts.as_mut_slice())?;
        let noise = 64.0 * T::EPSILON;
        let is_void = |entry: &T, terms: &T| entry.modulus() < noise * terms.modulus();
        let has_void = ranks.any(entries.iter().zip(&*terms).any(|(entry, terms)| is_void(entry, terms)))?;
        let share = if has_void || self.kernel == Kernel::Shared { T::EPSILON.sqrt() } else { noise };
        for (entry, terms) in entries.iter().zip(terms) {
            *terms = terms.times(if is_void(entry, terms) { 1.0 } else { share });
        }
        product.add(T::ONE, &Matrix::from_diagonal(&shifts)?)
    }
}

impl<T: Scalar> Subspace<T> {
    pub fn layout(&self) -> &Layout {
        match self {
            Subspace::Field(field) => field.layout(),
            Subspace::Range(range) => range.restriction.layout(),
        }
    }

    /// What `a` becomes in it. Collective.
    pub fn matrix(&self, a: &Matrix<T>) -> Result<Matrix<T>> {
        match self {
            Subspace::Field(field) => field.block(a),
            Subspace::Range(range) => range.matrix(a),
        }
    }

    /// For a system with op(A).
    pub fn restrict(&self, op: Op, whole: &Vector<T>, part: &mut Vector<T>) -> Result<()> {
        match self {
            Subspace::Field(field) => field.restrict(whole, part),
            Subspace::Range(range) if op == Op::Plain => range.restriction.apply(whole, part),
            Subspace::Range(range) => range.prolongation.apply_op(op, whole, part),
        }
    }

    pub fn add(&self, op: Op, part: &Vector<T>, whole: &mut Vector<T>) -> Result<()> {
        let range = match self {
            Subspace::Field(field) => return field.add(part, whole),
            Subspace::Range(range) => range,
        };
        let map = if op == Op::Plain { &range.prolongation } else { &range.restriction };
        map.form(op)?.product()?.apply(part, Finish::Add, whole)
    }
}
