//! A block preconditioner for saddle points.
//!
//! With the primary unknowns first, A = [F G; D C] has the Schur complement S = C − D F⁻¹ G. The
//! preconditioner inverts the block triangle [F G; 0 S] roughly. The complement's own
//! preconditioner is built from C − D diag(F)⁻¹ G, which is sparse.

mod complement;
mod split;

pub(crate) use split::Split;

use super::krylov::nested::Nested;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

pub(crate) struct Schur<T: Scalar> {
    split: Split<T>,
    primary: Nested<T>,
    complement: Nested<T>,
    pools: Mutex<[Pool<T>; 2]>,
    /// For products with the complement.
    inner_pool: Mutex<Pool<T>>,
}

impl<T: Scalar> Schur<T> {
    pub fn new(split: Split<T>, primary: Nested<T>, complement: Nested<T>) -> Result<Self> {
        let pool = |like: &Matrix<T>| Pool::new(like.context(), like.layout());
        let (pools, inner_pool) =
            (Mutex::new([pool(&split.primary), pool(&split.corner)]), Mutex::new(pool(&split.primary)));
        Ok(Schur { split, primary, complement, pools, inner_pool })
    }

    /// The blocks of op(A) above and below the diagonal.
    fn couplings(&self, op: Op) -> Result<[Matrix<T>; 2]> {
        let (gradient, divergence) = (self.split.gradient.form(op)?.clone(), self.split.divergence.form(op)?.clone());
        Ok(if op == Op::Plain { [gradient, divergence] } else { [divergence, gradient] })
    }
}

/// S, with the primary block's preconditioner for F⁻¹.
struct Complement<'a, T: Scalar>(&'a Schur<T>);

impl<T: Scalar> Operator<T> for Complement<'_, T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let ([above, below], mut pool) = (self.0.couplings(op)?, lock(&self.0.inner_pool));
        let [force, response] = pool.take()?;
        above.apply(x, force)?;
        self.0.primary.approximate(op, force, response)?;
        below.apply(response, y)?;
        y.scale(-T::ONE)?;
        self.0.split.corner.form(op)?.product()?.apply(x, Finish::Add, y)
    }
}

impl<T: Scalar> Operator<T> for Schur<T> {
    square_operator!(|this| this.split.primary.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let (split, [above, _]) = (&self.split, self.couplings(op)?);
        let [primaries, constraints] = &mut *lock(&self.pools);
        let ([u, force], [p, defect]) = (primaries.take()?, constraints.take()?);
        gather(x.array(), &split.rows[1], defect.array_mut())?;
        self.complement.solve(&Complement(self), op, defect, p)?;
        gather(x.array(), &split.rows[0], u.array_mut())?;
        above.product()?.apply(p, Finish::Residual { b: u }, force)?;
        self.primary.solve(&split.primary, op, force, u)?;
        scatter(u.array(), &split.rows[0], Finish::Store, x.array(), y.array_mut())?;
        scatter(p.array(), &split.rows[1], Finish::Store, x.array(), y.array_mut())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.split = Split::by(a, self.split.is_constraint.clone())?;
        self.primary.preconditioner.iter_mut().try_for_each(|inner| inner.refresh(&self.split.primary))?;
        let _headroom = a.context().communicator().agree(self.split.complement.headroom())?;
        self.complement.preconditioner.iter_mut().try_for_each(|inner| inner.refresh(&self.split.complement))
    }

    fn varies(&self) -> bool {
        self.primary.varies() || self.complement.varies()
    }

    fn notes(&self) -> Vec<String> {
        let (primaries, constraints) = self.split.gradient.shape();
        let inner = [&self.primary, &self.complement]
            .into_iter()
            .flat_map(|nested| &nested.preconditioner)
            .flat_map(|inner| inner.notes());
        std::iter::once(format!("the fields have {primaries} primary unknowns and {constraints} constraints"))
            .chain(inner)
            .collect()
    }

    fn hierarchy(&self) -> &[Level] {
        let hierarchies = [&self.primary, &self.complement]
            .into_iter()
            .flat_map(|nested| &nested.preconditioner)
            .map(|inner| inner.hierarchy());
        hierarchies.max_by_key(|levels| levels.len()).unwrap_or_default()
    }
}
