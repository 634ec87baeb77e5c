//! faer's supernodal L U with partial pivoting, on an order and a tree of our own.

use super::factors::{Double, Factors, Pivots, Wide, exhausted, packing, scratch};
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::transpose::transpose;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Op, power_of_two_near};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::perm::PermRef;
use faer::sparse::SparseColMatRef;
use faer::sparse::linalg::cholesky::simplicial::prefactorize_symbolic_cholesky;
use faer::sparse::linalg::cholesky::supernodal::factorize_supernodal_symbolic_cholesky;
use faer::sparse::linalg::lu::supernodal::{
    SupernodalLu, SymbolicSupernodalLu, factorize_supernodal_numeric_lu, factorize_supernodal_numeric_lu_scratch,
    factorize_supernodal_symbolic_lu, factorize_supernodal_symbolic_lu_scratch, solve_in_place_scratch,
};
use faer::sparse::linalg::{LuError, SymbolicSupernodalParams};
use faer::{Conj, MatMut, Par};

/// Supernodes up to each width are merged if no more than that share of them is then padding. More
/// generous than for Cholesky, since each one costs a dense block that faer keeps until the end.
const MERGING: &[(usize, f64)] = &[(8, 1.0), (24, 0.7), (64, 0.3), (256, 0.15), (usize::MAX, 0.1)];
/// A row whose subtree is twice as large must be 2 to this power times as large to be the pivot.
const RELUCTANCE: i32 = 6;

/// Where pivots are sought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pivoting {
    /// Within the column's supernode if that has a fair one, which keeps the predicted fill.
    Local,
    /// The largest entry of the column.
    Partial,
}

pub(super) struct Lu<T> {
    symbolic: SymbolicSupernodalLu<usize>,
    /// faer always takes the largest entry. Rows are weighted, by powers of two, to steer that.
    weights: Vec<f64>,
    entries: usize,
    bytes: f64,
    numeric: SupernodalLu<usize, T>,
    /// The pivots' rows, and each row's place among them.
    rows: [Vec<usize>; 2],
    identity: Vec<usize>,
    scratch: MemBuffer,
}

impl<T: Double> Lu<T> {
    /// The Cholesky factor of `lower` gives the supernodes. faer finds their rows as it pivots.
    pub fn new(lower: Wide, pivoting: Pivoting) -> Result<Self> {
        let n = lower.rows();
        let pattern = lower.view();
        let params = SymbolicSupernodalParams { relax: Some(MERGING) };
        let (mut parents, mut counts, identity) = (vec![0isize; n], vec![0usize; n], Vec::from_iter(0..n));
        let mut work = scratch(factorize_supernodal_symbolic_lu_scratch::<usize>(n, n))?;
        let work = MemStack::new(&mut work);
        let tree = prefactorize_symbolic_cholesky(&mut parents, &mut counts, pattern, work);
        let nodes = memory::fallible(|| factorize_supernodal_symbolic_cholesky(pattern, tree, &counts, work, params))?
            .map_err(exhausted)?;
        let symbolic = memory::fallible(|| {
            factorize_supernodal_symbolic_lu(pattern, None, &identity, tree, &counts, work, params)
        })?
        .map_err(exhausted)?;

        let mut sizes = vec![1usize; n];
        for column in (0..n).filter(|&column| parents[column] >= 0) {
            sizes[parents[column] as usize] += sizes[column];
        }
        let (mut weights, mut entries, mut updates) = (vec![1.0; n], 0, 0);
        for node in 0..nodes.n_supernodes() {
            let columns = nodes.supernode_begin()[node]..nodes.supernode_end()[node];
            let border = nodes.supernode(node).pattern().len();
            entries += columns.len() * (columns.len() + 2 * border);
            updates += border * border;
            if pivoting == Pivoting::Local {
                let size = sizes[columns.end - 1] as f64;
                weights[columns].fill(power_of_two_near((1000.0 / size).powi(RELUCTANCE)));
            }
        }
        let copies = 4 * lower.columns.len();
        let indices = 4 * nodes.row_idx().len() + 16 * n;
        let bytes = ((entries + updates + copies) * size_of::<T>() + (indices + copies) * size_of::<usize>()) as f64;
        let (rows, scratch) = ([vec![0; n], vec![0; n]], scratch(solve_in_place_scratch::<usize, T>(n, 1, Par::Seq))?);
        Ok(Lu { symbolic, weights, entries, bytes, numeric: SupernodalLu::new(), rows, identity, scratch })
    }

    fn weigh(&self, x: &mut [T]) {
        x.iter_mut().zip(&self.weights).for_each(|(value, &weight)| *value = value.times(weight));
    }
}

impl<T: Double> Factors<T> for Lu<T> {
    fn bytes(&self) -> f64 {
        self.bytes
    }

    fn entries(&self) -> usize {
        self.entries
    }

    fn factor(&mut self, team: &Team, mut a: Csr<T>) -> Result<Pivots> {
        for (row, &weight) in self.weights.iter().enumerate() {
            let span = a.span(row);
            a.values_mut()[span].iter_mut().for_each(|value| *value = value.times(weight));
        }
        let transpose = transpose(team, &a, false)?;
        let by_rows = Wide::new(&a)?;
        let by_columns = Wide::new(&transpose)?;
        let mut work =
            scratch(factorize_supernodal_numeric_lu_scratch::<usize, T>(&self.symbolic, Default::default()))?;
        packing::allocate()?;
        let [rows, places] = &mut self.rows;
        // faer aborts if its lists of supernodes cannot grow. Each supernode also asks for bytes, which may be refused.
        let outcome = memory::fallible_but_for_words(2 * a.rows() + 4, || {
            factorize_supernodal_numeric_lu(
                rows,
                places,
                &mut self.numeric,
                SparseColMatRef::new(by_columns.view(), transpose.values()),
                SparseColMatRef::new(by_rows.view(), a.values()),
                PermRef::new_checked(&self.identity, &self.identity, a.rows()),
                &self.symbolic,
                Par::Seq,
                MemStack::new(&mut work),
                Default::default(),
            )
        })?;
        match outcome {
            Ok(()) => Ok(Pivots::Unproved(Vec::new())),
            Err(LuError::SymbolicSingular { .. }) => Ok(Pivots::Failed),
            Err(cause) => Err(exhausted(cause)),
        }
    }

    fn solve(&mut self, op: Op, x: &mut [T]) {
        if op == Op::Plain {
            self.weigh(x);
        }
        let n = x.len();
        let rows = PermRef::new_checked(&self.rows[0], &self.rows[1], n);
        let columns = PermRef::new_checked(&self.identity, &self.identity, n);
        let right = MatMut::from_column_major_slice_mut(x, n, 1);
        let scratch = MemStack::new(&mut self.scratch);
        if op == Op::Plain {
            return self.numeric.solve_in_place_with_conj(rows, columns, Conj::No, right, Par::Seq, scratch);
        }
        let conjugation = if op == Op::Adjoint { Conj::Yes } else { Conj::No };
        self.numeric.solve_transpose_in_place_with_conj(rows, columns, conjugation, right, Par::Seq, scratch);
        self.weigh(x);
    }
}
