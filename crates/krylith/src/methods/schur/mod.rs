//! Block factorisations by a Schur complement.
//!
//! With the primary unknowns first, A = [F G; D C] has the Schur complement S = C − D F⁻¹ G, and
//! A = [I 0; D F⁻¹ I] [F 0; 0 S] [I F⁻¹G; 0 I]. The preconditioner roughly inverts some of those factors.

mod blocks;

pub(crate) use blocks::{Approximation, Blocks, IN_COMPLEMENT, IN_PRIMARY};

use super::field::Field;
use super::jacobi::Jacobi;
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
    approximation: Approximation,
    /// For the commutator.
    jacobi: Option<Jacobi<T>>,
    primary: Side<T>,
    complement: Side<T>,
    /// For products with S.
    work: Mutex<Pool<T>>,
}

impl<T: Scalar> Schur<T> {
    /// Collective.
    pub fn new(
        a: &Matrix<T>,
        blocks: Blocks<T>,
        triangles: Triangles,
        approximation: Approximation,
        [primary, complement]: [Side<T>; 2],
    ) -> Result<Self> {
        let work = Mutex::new(Pool::new(a.context(), primary.field.layout()));
        let jacobi = (approximation == Approximation::Commutator).then(|| blocks.jacobi()).transpose()?;
        Ok(Schur { layout: a.layout().clone(), blocks, triangles, approximation, jacobi, primary, complement, work })
    }

    /// p ≈ op(S)⁻¹ g, which overwrites g.
    fn solve_complement(&self, op: Op, g: &mut Vector<T>, p: &mut Vector<T>) -> Result<()> {
        let solver = &self.complement.solver;
        let Some(jacobi) = &self.jacobi else { return solver.solve(&Complement(self), op, g, p) };
        solver.apply_op(op, g, p)?;
        self.blocks.apply_complement(&[jacobi, &self.blocks.primary, jacobi], op, p, g, &mut lock(&self.work))?;
        solver.apply_op(op, g, p)
    }
}

/// S, with the primary block's preconditioner for F⁻¹.
struct Complement<'a, T: Scalar>(&'a Schur<T>);

impl<T: Scalar> Operator<T> for Complement<'_, T> {
    square_operator!(|this| this.0.complement.field.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let Schur { blocks, primary, work, .. } = self.0;
        blocks.apply_complement(&[&*primary.solver.preconditioner], op, x, y, &mut lock(work))
    }
}

impl<T: Scalar> Operator<T> for Schur<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Triangles { lower, upper } = self.triangles;
        let [lower, upper] = if op == Op::Plain { [lower, upper] } else { [upper, lower] };
        let [above, below] = self.blocks.couplings(op);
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
        self.solve_complement(op, if lower { defect } else { g }, p)?;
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
        self.blocks = Blocks::new(a, &self.primary.field, &self.complement.field)?;
        self.primary.solver.refresh(&self.blocks.primary).map_err(|error| error.within_part(IN_PRIMARY))?;
        self.jacobi = self.jacobi.as_ref().map(|_| self.blocks.jacobi()).transpose()?;
        let complement = self.blocks.complement(self.approximation)?;
        let _headroom = a.context().communicator().agree(complement.headroom())?;
        self.complement.solver.refresh(&complement).map_err(|error| error.within_part(IN_COMPLEMENT))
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
