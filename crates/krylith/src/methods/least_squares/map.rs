//! The matrix of a least-squares problem, with entries or known by its products alone.

use super::problem::randomise;
use crate::backend::cpu::memory;
use crate::backend::cpu::rows::largest;
use crate::base::error::{Error, Result, ensure};
use crate::base::scalar::{Op, Scalar, power_of_two_near};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::sync::Arc;

/// So many steps of the power method give a norm well within a factor of two.
const POWER_STEPS: usize = 8;
/// An adjoint that is off by this share is wrong, or is computed in single precision.
const ADJOINT_TOLERANCE: f64 = 1e-11;

#[derive(Clone)]
pub(crate) enum Map<T: Scalar> {
    Stored(Matrix<T>),
    Free(Free<T>),
}

/// `factor` times an operator or its adjoint. Its rounding is known only beside its norm, so that norm stands for
/// those of all its rows and columns.
#[derive(Clone)]
pub(crate) struct Free<T: Scalar> {
    operator: Arc<dyn Operator<T>>,
    op: Op,
    factor: f64,
    /// An estimate of the spectral norm, with the factor.
    norm: f64,
    context: Context,
    rows: Layout,
    columns: Layout,
}

fn random_unit<T: Scalar>(context: &Context, layout: &Layout, seed: u64) -> Result<Vector<T>> {
    let mut vector = Vector::zeros(context, layout)?;
    vector.fill(T::ONE)?;
    randomise(&mut vector, seed)?;
    normalise(&mut vector).map(|_| vector)
}

/// Returns the norm that it had.
fn normalise<T: Scalar>(vector: &mut Vector<T>) -> Result<f64> {
    let norm = vector.norm2()?;
    ensure!(norm.is_finite(), "a product with the operator is not finite (NaN or infinity)");
    if norm.is_normal() {
        vector.scale(T::from_real(norm.recip()))?;
    }
    Ok(norm)
}

impl<T: Scalar> Map<T> {
    /// Estimates the norm, and tests the adjoint. Collective.
    pub fn of_operator(context: &Context, operator: Arc<dyn Operator<T>>) -> Result<Self> {
        let (Some(rows), Some(columns)) = (operator.range().cloned(), operator.domain().cloned()) else {
            return Err(Error::unsupported("least squares needs an operator that gives its domain and its range"));
        };
        let mut u = random_unit::<T>(context, &rows, 1)?;
        let mut v = random_unit::<T>(context, &columns, 2)?;
        let mut a_v = u.zeros_like()?;
        let mut adjoint_u = v.zeros_like()?;
        operator.apply(&v, &mut a_v)?;
        operator.apply_op(Op::Adjoint, &u, &mut adjoint_u)?;
        let mismatch = (u.dot(&a_v)? - adjoint_u.dot(&v)?).modulus();

        let mut norm = normalise(&mut a_v)?.max(normalise(&mut adjoint_u)?);
        for _ in 0..POWER_STEPS {
            operator.apply(&v, &mut u)?;
            normalise(&mut u)?;
            operator.apply_op(Op::Adjoint, &u, &mut v)?;
            norm = norm.max(normalise(&mut v)?);
        }
        // Random unit vectors meet at a cosine of about this.
        let typical = norm / (rows.global_len().max(columns.global_len()).max(1) as f64).sqrt();
        ensure!(
            mismatch <= ADJOINT_TOLERANCE * typical,
            "the operator's adjoint does not match its product: <u, Av> and <A^H u, v> differ by {:.0e} of their \
             usual size. Both must be linear, and computed in double precision",
            mismatch / typical
        );
        Ok(Map::Free(Free { operator, op: Op::Plain, factor: 1.0, norm, context: context.clone(), rows, columns }))
    }

    pub fn entries(&self) -> Result<&Matrix<T>> {
        self.as_matrix().ok_or_else(|| Error::unsupported("this preconditioner needs the entries of the matrix"))
    }

    pub fn context(&self) -> &Context {
        match self {
            Map::Stored(a) => a.context(),
            Map::Free(a) => &a.context,
        }
    }

    pub fn layout(&self) -> &Layout {
        match self {
            Map::Stored(a) => a.layout(),
            Map::Free(a) => &a.rows,
        }
    }

    pub fn column_layout(&self) -> &Layout {
        match self {
            Map::Stored(a) => a.column_layout(),
            Map::Free(a) => &a.columns,
        }
    }

    pub fn width(&self) -> usize {
        self.column_layout().global_len()
    }

    pub fn zero_vector(&self) -> Result<Vector<T>> {
        Vector::zeros(self.context(), self.layout())
    }

    pub fn adjoint(&self) -> Result<Self> {
        Ok(match self {
            Map::Stored(a) => Map::Stored(a.adjoint()?),
            Map::Free(a) => {
                Map::Free(Free { op: opposite(a.op), rows: a.columns.clone(), columns: a.rows.clone(), ..a.clone() })
            }
        })
    }

    /// The norms of this rank's rows, each with one more entry `damp`.
    pub fn row_norms(&self, damp: f64) -> Result<Vec<f64>> {
        let mut norms = memory::zeroed(self.layout().local_len())?;
        match self {
            Map::Stored(a) => {
                let rows = a.local()?;
                a.context().team().fill(&mut norms, |row| {
                    let values = rows.row(row).1;
                    let size = power_of_two_near(largest(values));
                    let squares: f64 = values.iter().map(|value| (value.modulus() / size).powi(2)).sum();
                    (size * squares.sqrt()).hypot(damp).min(f64::MAX)
                });
            }
            Map::Free(a) => norms.fill(a.norm.hypot(damp)),
        }
        Ok(norms)
    }

    /// As [`Matrix::scaled`], by factors that follow from [`row_norms`](Self::row_norms). Collective.
    pub fn scaled(&self, rows: Option<&Vector<T>>, columns: Option<&Vector<T>>) -> Result<Self> {
        Ok(match self {
            Map::Stored(a) => Map::Stored(a.scaled(rows, columns)?),
            Map::Free(a) => {
                let factor = rows.into_iter().chain(columns).map(Vector::norm_inf).product::<Result<f64>>()?;
                Map::Free(Free { factor: a.factor * factor, norm: a.norm * factor, ..a.clone() })
            }
        })
    }

    /// `r = b − A x`, in twice the precision if there are entries. No `b` means zero. Collective.
    pub fn residual(&self, b: Option<&Vector<T>>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        if let Map::Stored(a) = self {
            return a.compensated_residual(b, x, r);
        }
        self.apply(x, r)?;
        match b {
            Some(b) => r.aypx(-T::ONE, b),
            None => r.scale(-T::ONE),
        }
    }

    /// `out = |A| |x|`, or without entries an even vector of about that norm. Collective.
    pub fn magnitude_product(&self, x: &Vector<T>, out: &mut Vector<T>) -> Result<()> {
        match self {
            Map::Stored(a) => a.magnitude_product(x, out),
            Map::Free(a) => out.fill(T::from_real(a.norm * x.norm2()? / (a.rows.global_len() as f64).sqrt())),
        }
    }
}

fn opposite(op: Op) -> Op {
    if op == Op::Plain { Op::Adjoint } else { Op::Plain }
}

impl<T: Scalar> Operator<T> for Map<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    /// Least squares asks for no plain transpose.
    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        match self {
            Map::Stored(a) => a.apply_op(op, x, y),
            Map::Free(a) => {
                a.operator.apply_op(if op == Op::Plain { a.op } else { opposite(a.op) }, x, y)?;
                y.scale(T::from_real(a.factor))
            }
        }
    }

    fn as_matrix(&self) -> Option<&Matrix<T>> {
        match self {
            Map::Stored(a) => Some(a),
            Map::Free(_) => None,
        }
    }
}
