//! Builds the preconditioners that combine solvers for parts of a system.

use super::choose;
use super::labels::{Labels, constraints};
use super::options::{PreconditionerKind as Kind, SchurApproximation};
use super::spec::{OnFields, Spec, SplitSpec};
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::methods::border::{Bordered, dense_lines};
use crate::methods::field::Field;
use crate::methods::hints::{Hint, Hints};
use crate::methods::krylov::nested::Nested;
use crate::methods::maxwell::auxiliary_spaces;
use crate::methods::pressure::pressure_space;
use crate::methods::schur::{Approximation, Blocks, IN_COMPLEMENT, IN_PRIMARY, Schur, Side, Triangles};
use crate::methods::stages::{Schedule, Stage, Stages};
use crate::methods::subspace::Subspace;

type Build<T> = fn(&Spec<T>, &Matrix<T>, &Hints<T>) -> Result<Node<T>>;

/// A matrix with its hints, and what builds the nodes for its parts.
pub(super) struct Whole<'a, T: Scalar> {
    pub a: &'a Matrix<T>,
    pub hints: &'a Hints<T>,
    pub child: Build<T>,
}

impl<T: Scalar> Whole<'_, T> {
    fn stage(&self, solver: &Spec<T>) -> Result<Stage<T>> {
        Ok(Stage::new(self.a, None, (self.child)(solver, self.a, self.hints)?))
    }

    fn stage_in(&self, space: Subspace<T>, hints: &Hints<T>, solver: &Spec<T>, name: &str) -> Result<Stage<T>> {
        let solver = (self.child)(solver, &space.matrix(self.a)?, hints);
        let solver = solver.map_err(|error| error.within_part(name))?;
        Ok(Stage::new(self.a, Some(space), solver))
    }

    pub fn stages(&self, schedule: Schedule, solvers: &[OnFields<T>]) -> Result<Node<T>> {
        let has_fields = solvers.iter().any(|stage| stage.fields.is_some());
        let labels = has_fields.then(|| Labels::new(self.a, self.hints)).transpose()?;
        let stage = |OnFields { fields, solver }: &OnFields<T>| {
            let Some((named, labels)) = fields.as_ref().zip(labels.as_ref()) else { return self.stage(solver) };
            let (field, hints) = labels.field(named)?;
            self.stage_in(
                Subspace::Field(Box::new(field)),
                &hints,
                solver,
                &format!("the block of the fields {named:?}"),
            )
        };
        Ok(Box::new(Stages::new(self.a, solvers.iter().map(stage).collect::<Result<_>>()?, schedule)))
    }

    pub fn pressure_first(&self, place: Option<usize>, [first, second]: &[Spec<T>; 2]) -> Result<Node<T>> {
        let size = self.a.block_size();
        ensure!(size > 1, "`cpr` needs a block size, and the pattern shows none");
        let place = place.map_or_else(|| choose::for_pressure(self.a), Ok)?;
        ensure!(place < size, "cpr.pressure is {place}, but the places in a block are 0 to {}", size - 1);
        let pressure =
            self.stage_in(pressure_space(self.a, place)?, &Hints::default(), first, "the pressure's matrix")?;
        Ok(Box::new(Stages::new(self.a, vec![pressure, self.stage(second)?], Schedule::Multiplicative { sweeps: 1 })))
    }

    pub fn maxwell(&self, [smoother, solver]: &[Spec<T>; 2]) -> Result<Node<T>> {
        let edges = self.hints.edges.as_ref();
        let edges = edges.ok_or_else(|| invalid!("`ams` needs the gradient, and the coordinates of the vertices"))?;
        self.hints.usage.mark(Hint::Edges);
        let mut stages = vec![self.stage(smoother)?];
        for space in auxiliary_spaces(edges)? {
            stages.push(self.stage_in(space, &Hints::default(), solver, "a matrix on the vertices")?);
        }
        Ok(Box::new(Stages::new(self.a, stages, Schedule::Symmetric)))
    }

    pub fn split(&self, spec: &SplitSpec<T>) -> Result<Node<T>> {
        let labels = Labels::new(self.a, self.hints)?;
        let mut solvers = labels.share_out(spec)?;
        if let Some(schedule) = spec.schedule {
            return Whole { hints: &labels.hints, ..*self }.stages(schedule, &solvers);
        }
        // Each field is eliminated from the complement that those before it leave.
        let last = solvers.pop().expect("a matrix with rows has a field").solver;
        let chain = solvers.into_iter().rfold(last, |rest, first| {
            let sides = [first, OnFields { fields: None, solver: rest }];
            Spec::Schur(spec.triangles, SchurApproximation::Product, Box::new(sides))
        });
        (self.child)(&chain, self.a, &labels.hints)
    }

    pub fn schur(&self, triangles: Triangles, asked: SchurApproximation, sides: &[OnFields<T>; 2]) -> Result<Node<T>> {
        let a = self.a;
        let [primary, complement] = sides;
        let named = [primary.fields.as_deref(), complement.fields.as_deref()];
        let (is_constraint, hints) = constraints(a, self.hints, named)?;
        let (primaries, primary_hints) = Field::new(a, &hints, |row| !is_constraint[row])?;
        let (constraints, complement_hints) = Field::new(a, &hints, |row| is_constraint[row])?;
        let blocks = Blocks::new(a, &primaries, &constraints)?;

        let chosen = choose::for_saddle_point(&blocks.primary)?;
        let is_split = matches!(complement.solver, Spec::Schur(..));
        let (approximation, by_default) =
            match if asked == SchurApproximation::Auto { chosen.approximation } else { asked } {
                SchurApproximation::Diagonal => (Approximation::Diagonal, Kind::Jacobi),
                SchurApproximation::Commutator => (Approximation::Commutator, Kind::Amg),
                _ if chosen.primary == Kind::Amg => (Approximation::Product { is_split }, Kind::Jacobi),
                _ => (Approximation::Product { is_split }, Kind::Amg),
            };
        let solver = self.nested(&primary.solver, chosen.primary, &blocks.primary, &primary_hints);
        let solver = solver.map_err(|error| error.within_part(IN_PRIMARY))?;
        let matrix = blocks.complement(approximation)?;
        let primary = Side::new(a, primaries, solver);
        let _headroom = a.context().communicator().agree(matrix.headroom())?;
        let solver = self.nested(&complement.solver, by_default, &matrix, &complement_hints);
        let complement = Side::new(a, constraints, solver.map_err(|error| error.within_part(IN_COMPLEMENT))?);
        Ok(Box::new(Schur::new(a, blocks, triangles, approximation, [primary, complement])?))
    }

    /// Without dense lines it is the solver for the interior alone.
    pub fn bordered(&self, [for_interior, for_border]: &[Spec<T>; 2]) -> Result<Node<T>> {
        let lines = dense_lines(self.a)?;
        if lines.is_empty() {
            return (self.child)(for_interior, self.a, self.hints);
        }
        let interior = |a: &Matrix<T>, hints: &Hints<T>| {
            let solver = (self.child)(for_interior, a, hints);
            solver.map_err(|error| error.within_part("the matrix without its border"))
        };
        let border = |complement: &Matrix<T>| (self.child)(for_border, complement, &Hints::default());
        Ok(Box::new(Bordered::new(self.a, self.hints, &lines, interior, border)?))
    }

    /// A solver whose preconditioner can be applied apart from its iteration. `by_default` is what `auto` means for
    /// that.
    fn nested(&self, spec: &Spec<T>, by_default: Kind, a: &Matrix<T>, hints: &Hints<T>) -> Result<Nested<T>> {
        let (rule, spec) = match spec {
            Spec::Iteration(rule, preconditioner) => (Some(*rule), &**preconditioner),
            other => (None, other),
        };
        let preconditioner = match spec {
            Spec::Open(open) => (self.child)(&open.close(by_default, 0.0)?, a, hints)?,
            closed => (self.child)(closed, a, hints)?,
        };
        Ok(Nested::new(a, preconditioner, rule))
    }
}
