//! Moves a solver's inputs to a better partition, and keeps the caller's side of them.

use super::columns::Call;
use super::inputs::{Inputs, Map};
use super::load::check_finite;
use super::options::{Method, Options, PreconditionerKind as Kind, PreconditionerOptions};
use super::reporting::in_column;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::krylov::control::{Callback, Progress};
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::partition::{MatrixMigration, Migration, Repartition, has_large_halos, node_groups};
use crate::methods::standard::blocks::detect_block_size;
use crate::methods::standard::has_rows_out_of_order;
use std::sync::Arc;

/// What the caller gave, while the solver works in another partition.
pub(super) struct Given<T: Scalar> {
    pub inputs: Inputs<T>,
    repartition: Arc<Repartition>,
    /// Blocks of so many rows have stayed whole.
    block_size: usize,
    /// For the matrix, and for the preconditioner's.
    plans: [Option<MatrixMigration>; 2],
    /// For a call's right-hand sides and solutions.
    moved: Pool<T>,
}

/// Whether the bits that it gives depend on the partition anyway.
fn depends_on_partition(pc: &PreconditionerOptions) -> bool {
    let by_parts = |parts: usize| {
        pc.inner_solvers().count() < parts
            || pc.inner_solvers().any(|inner| inner.method != Some(Method::Direct) && depends_on_partition(&inner.pc))
    };
    match pc.kind {
        Kind::None | Kind::Jacobi | Kind::PointBlockJacobi | Kind::Chebyshev | Kind::Direct | Kind::Custom => false,
        Kind::Solver | Kind::Stages | Kind::Split => by_parts(1),
        Kind::Schur => by_parts(2),
        _ => true,
    }
}

/// Whether a solver with these inputs would try to repartition this matrix. Collective.
pub(super) fn is_wanted<T: Scalar>(inputs: &Inputs<T>, a: &Matrix<T>) -> Result<bool> {
    let Options { repartition, method, pc, .. } = &*inputs.options;
    let is_allowed = repartition.unwrap_or_else(|| *method != Method::Direct && depends_on_partition(pc));
    // The caller's own preconditioner knows only the caller's order.
    Ok(is_allowed && inputs.custom.is_none() && has_large_halos(a)? && !has_rows_out_of_order(a)?)
}

/// The least that holds whole blocks of all declared sizes, or else the one that the pattern shows. Collective.
fn common_block_size<T: Scalar>(inputs: &Inputs<T>, a: &Matrix<T>) -> Result<usize> {
    let source = inputs.source().unwrap_or(a);
    let common = |one: usize, other: usize| (1..=other).map(|times| times * one).find(|size| size % other == 0);
    let sizes = [a.block_size(), source.block_size(), inputs.options.block_size.unwrap_or(1)];
    match sizes.into_iter().try_fold(1, common) {
        Some(size @ 2..) => Ok(size),
        _ => detect_block_size(source),
    }
}

impl<T: Scalar> Given<T> {
    /// If a partition is wanted and found, puts the moved inputs in place of these. Collective.
    pub fn repartition(inputs: &mut Inputs<T>) -> Result<Option<Self>> {
        let Some(a) = inputs.matrix() else { return Ok(None) };
        if !is_wanted(inputs, a)? {
            return Ok(None);
        }
        let block_size = common_block_size(inputs, a)?;
        let nodes = node_groups(&a.clone().with_block_size(block_size)?, &inputs.hints)?;
        let Some(repartition) = Repartition::new(a, &nodes)?.map(Arc::new) else { return Ok(None) };
        let migration = &repartition.migration;
        let carry = |given: &Matrix<T>| {
            let (moved, plan) = migration.matrix(given)?;
            Result::<_>::Ok((moved.with_block_size(given.block_size())?, plan))
        };
        let (matrix, plan) = carry(a)?;
        let (pc_matrix, pc_plan) = inputs.pc_matrix.as_ref().map(carry).transpose()?.unzip();
        let by_points = a.clone().with_block_size(inputs.options.block_size.unwrap_or(1))?;
        let hints = migration.hints(&by_points, &inputs.hints)?;
        let null_vectors = hints.null_space.iter().map(Vector::duplicate).collect::<Result<Vec<_>>>()?;
        let moved = Inputs {
            // A report's options then repeat the solve, whatever is chosen.
            options: Arc::new(Options { repartition: Some(true), ..Options::clone(&inputs.options) }),
            pc_matrix,
            null_space: (!null_vectors.is_empty()).then(|| NullSpace::new(null_vectors)).transpose()?,
            hints,
            interrupt: inputs.interrupt.clone(),
            progress: inputs.progress.clone(),
            repartition: Some(repartition.clone()),
            ..Inputs::new(&inputs.context, &migration.layout, Map::Entries(matrix))
        };
        Ok(Some(Given {
            moved: Pool::new(&moved.context, &moved.layout),
            inputs: std::mem::replace(inputs, moved),
            repartition,
            block_size,
            plans: [Some(plan), pc_plan],
        }))
    }

    /// Puts the caller's inputs back in place of the moved ones.
    pub fn restore(mut self, moved: &mut Inputs<T>) {
        let repartition = self.inputs.options.repartition;
        self.inputs.options = Arc::new(Options { repartition, ..Options::clone(&moved.options) });
        *moved = self.inputs;
    }

    /// Whether the partition has kept this matrix's blocks whole.
    pub fn suits(&self, matrix: &Matrix<T>) -> bool {
        self.block_size.is_multiple_of(matrix.block_size())
    }

    /// Takes a new matrix and a new preconditioner's matrix, and gives them as they follow the `moved` ones.
    /// Collective.
    pub fn follow(&mut self, new: [Option<&Matrix<T>>; 2], moved: &Inputs<T>) -> Result<[Option<Matrix<T>>; 2]> {
        let migration = &self.repartition.migration;
        let given_before = [self.inputs.matrix(), self.inputs.pc_matrix.as_ref()];
        let moved_before = [moved.matrix(), moved.pc_matrix.as_ref()];
        let mut matrices = [None, None];
        let mut plans = [None, None];
        for which in 0..2 {
            let Some(new) = new[which] else { continue };
            let matrix = match (given_before[which], moved_before[which], &self.plans[which]) {
                (Some(given), Some(moved), Some(plan)) if given.same_pattern(new)? => {
                    new.context().communicator().agree(moved.refilled(plan.values(migration, new)?))?
                }
                _ => {
                    let (matrix, plan) = migration.matrix(new)?;
                    plans[which] = Some(plan);
                    matrix
                }
            };
            matrices[which] = Some(matrix.with_block_size(if self.suits(new) { new.block_size() } else { 1 })?);
        }
        // Nothing changes until nothing can fail.
        for (kept, plan) in self.plans.iter_mut().zip(plans) {
            *kept = plan.or(kept.take());
        }
        self.inputs.take_matrices(new[0], new[1]);
        Ok(matrices)
    }

    /// Runs `solve` on the moved vectors of a call, and brings its solutions back. Collective.
    pub fn solve(&mut self, call: &mut Call<T>, solve: impl FnOnce(&mut Call<T>) -> Result<()>) -> Result<()> {
        let Given { inputs, repartition, moved, .. } = self;
        let migration: &Migration = &repartition.migration;
        let count = call.b.len();
        let (loads, solutions) = moved.first(2 * count)?.split_at_mut(count);
        for (number, (b, x)) in call.b.iter().zip(&*call.x).enumerate() {
            // The first fault is the first in the caller's order.
            check_finite(b, x).map_err(|error| in_column(error, number, count))?;
            migration.vector(b, &mut loads[number])?;
            migration.vector(x, &mut solutions[number])?;
        }
        let in_given_order = |moved: &Vector<T>| {
            let mut given = Vector::from_zeros(&inputs.context, &inputs.layout)?;
            migration.vector_back(moved, &mut given).map(|()| given)
        };
        let mut observer = call
            .callback
            .as_mut()
            .map(|callback| |progress: &Progress<T>| callback(&progress.seen_through(&in_given_order)));
        let callback = observer.as_mut().map(|observer| observer as Callback<T>);
        solve(&mut Call { op: call.op, b: loads, x: solutions, callback })
            .map_err(|error| migration.error_in_given_rows(error))?;
        solutions.iter().zip(&mut *call.x).try_for_each(|(solution, x)| migration.vector_back(solution, x))
    }
}
