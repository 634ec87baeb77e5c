//! Block factorisations by a Schur complement.
//!
//! With the primary unknowns first, A = [F G; D C] has the Schur complement S = C − D F⁻¹ G, and
//! A = [I 0; D F⁻¹ I] [F 0; 0 S] [I F⁻¹G; 0 I]. The preconditioner roughly inverts some of those factors.

mod blocks;

pub(crate) use blocks::{Blocks, IN_COMPLEMENT, IN_PRIMARY};

use super::field::Field;
use super::krylov::nested::Nested;
use super::stages::deepest;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

/// Which triangular factors are inverted besides the diagonal one. With neither, S changes its sign, so that the
/// preconditioner is definite for MINRES.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Triangles {
    pub lower: bool,
    pub upper: bool,
}

/// One of the two fields, and its solver.
pub(crate) struct Side<T: Scalar> {
    field: Field,
    solver: Nested<T>,
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Side<T> {
    pub fn new(a: &Matrix<T>, field: Field, solver: Nested<T>) -> Self {
        Side { work: Mutex::new(Pool::new(a.context(), field.layout())), field, solver }
    }
}

pub(crate) struct Schur<T: Scalar> {
    layout: Layout,
    blocks: Blocks<T>,
    triangles: Triangles,
    is_complement_split: bool,
    primary: Side<T>,
    complement: Side<T>,
    /// For products with S.
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Schur<T> {
    pub fn new(
        a: &Matrix<T>,
        blocks: Blocks<T>,
        triangles: Triangles,
        is_complement_split: bool,
        [primary, complement]: [Side<T>; 2],
    ) -> Self {
        let work = Mutex::new(Pool::new(a.context(), primary.field.layout()));
        Schur { layout: a.layout().clone(), blocks, triangles, is_complement_split, primary, complement, work }
    }

    /// The blocks of op(A) above and below the diagonal.
    fn couplings(&self, op: Op) -> [&Matrix<T>; 2] {
        let Blocks { gradient, divergence, .. } = &self.blocks;
        if op == Op::Plain { [gradient, divergence] } else { [divergence, gradient] }
    }
}

/// S, with the primary block's preconditioner for F⁻¹.
struct Complement<'a, T: Scalar>(&'a Schur<T>);

impl<T: Scalar> Operator<T> for Complement<'_, T> {
    square_operator!(|this| this.0.complement.field.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let schur = self.0;
        let [above, below] = schur.couplings(op);
        let mut work = lock(&schur.work);
        let [force, response] = work.take_columns(x.columns())?;
        above.apply_op(op, x, force)?;
        schur.primary.solver.preconditioner.apply_op(op, force, response)?;
        below.apply_op(op, response, y)?;
        y.scale(-T::ONE)?;
        schur.blocks.corner.form(op)?.product()?.apply(x, Finish::Add, y)
    }
}

impl<T: Scalar> Operator<T> for Schur<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Triangles { lower, upper } = self.triangles;
        let [lower, upper] = if op == Op::Plain { [lower, upper] } else { [upper, lower] };
        let [above, below] = self.couplings(op);
        let mut primaries = lock(&self.primary.work);
        let mut constraints = lock(&self.complement.work);
        let [f, u, force] = primaries.take_columns(b.columns())?;
        let [g, p, defect] = constraints.take_columns(b.columns())?;
        self.primary.field.restrict(b, f)?;
        self.complement.field.restrict(b, g)?;

        if lower || !upper {
            self.primary.solver.apply_op(op, f, u)?;
        }
        if lower {
            below.form(op)?.product()?.apply(u, Finish::Residual { b: g }, defect)?;
        }
        self.complement.solver.solve(&Complement(self), op, if lower { defect } else { g }, p)?;
        if upper {
            above.form(op)?.product()?.apply(p, Finish::Residual { b: f }, force)?;
            self.primary.solver.apply_op(op, force, u)?;
        } else if !lower {
            p.scale(-T::ONE)?;
        }

        self.primary.field.insert(u, x)?;
        self.complement.field.insert(p, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.blocks = Blocks::new(a, &self.primary.field, &self.complement.field, self.is_complement_split)?;
        self.primary.solver.refresh(&self.blocks.primary).map_err(|error| error.within(IN_PRIMARY))?;
        let _headroom = a.context().communicator().agree(self.blocks.complement.headroom())?;
        self.complement.solver.refresh(&self.blocks.complement).map_err(|error| error.within(IN_COMPLEMENT))
    }

    fn varies(&self) -> bool {
        self.primary.solver.varies() || self.complement.solver.varies()
    }

    fn notes(&self) -> Vec<String> {
        let (primaries, constraints) = self.blocks.gradient.shape();
        let own = format!("the fields have {primaries} primary unknowns and {constraints} constraints");
        [vec![own], self.primary.solver.notes(), self.complement.solver.notes()].concat()
    }

    fn hierarchy(&self) -> &[Level] {
        deepest([&self.primary.solver as &dyn Operator<T>, &self.complement.solver])
    }
}
