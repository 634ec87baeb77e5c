//! Which preconditioners are tried, and in what order.

use super::options::LeastSquaresOptions;
use crate::auto::options::LeastSquaresPreconditioner as Pc;
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::methods::least_squares::map::Map;

/// So many operations take a moment, whatever the matrix.
const FEW_FLOPS: f64 = 2e7;
/// The operations of dense kernels for each entry of the matrix that cost as much as multigrid does in all.
const FLOPS_PER_ENTRY: f64 = 1e4;
/// Factors that are so much dearer still cost less than the thousands of iterations with `jacobi` that would follow.
const DEARER: f64 = 10.0;
/// Rotations take several times the operations of Cholesky's factors, on one thread. These take about a minute.
const MOST_QR_FLOPS: f64 = 2e10;
/// So many iterations cost about as much as the set-up of a stronger preconditioner.
const PATIENCE: usize = 150;

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub pc: Pc,
    /// The most iterations, if later plans are likely to be better.
    pub patience: Option<usize>,
    /// Of the factors; forming the normal equations may take a share of them.
    pub most_flops: f64,
}

impl Plan {
    pub fn is_factored(self) -> bool {
        matches!(self.pc, Pc::Cholesky | Pc::Qr)
    }
}

pub(super) fn plans<T: Scalar>(a: &Map<T>, options: &LeastSquaresOptions) -> Vec<Plan> {
    let plan = |pc, patience, most_flops| Plan { pc, patience, most_flops };
    if options.pc != Pc::Auto {
        return vec![plan(options.pc, None, f64::INFINITY)];
    }
    // Without entries the diagonal is even, so this is no preconditioner.
    let Some(a) = a.as_matrix() else { return vec![plan(Pc::Jacobi, None, 0.0)] };
    let entries = a.entry_count() as f64;
    let affordable = 100.0 * FEW_FLOPS + FLOPS_PER_ENTRY * entries;
    let mut plans = Vec::new();
    // Ordering alone takes longer than a well-conditioned problem's iterations.
    if entries * FLOPS_PER_ENTRY <= 10.0 * FEW_FLOPS {
        plans.push(plan(Pc::Cholesky, Some(PATIENCE), 10.0 * FEW_FLOPS));
    }
    plans.push(plan(Pc::Jacobi, Some(PATIENCE), 0.0));
    let cholesky = plan(Pc::Cholesky, Some(PATIENCE), affordable);
    let amg = plan(Pc::Amg, Some(PATIENCE), affordable);
    // Factors stay on one rank's CPU.
    plans.extend(if a.context().is_one_host() { [cholesky, amg] } else { [amg, cholesky] });
    plans.push(plan(Pc::Cholesky, Some(PATIENCE), DEARER * affordable));
    plans.push(plan(Pc::Qr, Some(PATIENCE), MOST_QR_FLOPS));
    plans.push(plan(Pc::Jacobi, None, 0.0));
    plans.push(plan(Pc::Cholesky, None, f64::INFINITY));
    plans
}
