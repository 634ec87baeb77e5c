//! Solves L D Lᴴ x = b with faer's factors.
//!
//! faer makes several general dense calls for each supernode, which cost more than the arithmetic of a thin one.

use crate::backend::cpu::simd::vectorised;
use crate::base::scalar::Scalar;
use faer::sparse::linalg::cholesky::simplicial::SymbolicSimplicialCholesky;
use faer::sparse::linalg::cholesky::supernodal::SymbolicSupernodalCholesky;

/// The columns of a supernode that one sweep over its rows takes.
const PANEL: usize = 4;
/// The partial sums of a dot product. Their number is fixed, so that the bits are the same on any processor.
const LANES: usize = 4;

/// For compressed columns, each of which starts with its pivot.
pub(super) fn by_columns<T: Scalar>(
    symbolic: &SymbolicSimplicialCholesky<usize>,
    values: &[T],
    inverse_pivots: &[f64],
    x: &mut [T],
) {
    let all_rows = &symbolic.row_idx()[..values.len()];
    let starts = &symbolic.col_ptr()[..=x.len()];
    let inverse_pivots = &inverse_pivots[..x.len()];
    let below = |column: usize| {
        let span = starts[column] + 1..starts[column + 1];
        all_rows[span.clone()].iter().zip(&values[span])
    };
    for column in 0..x.len() {
        let known = x[column];
        x[column] = known.times(inverse_pivots[column]);
        below(column).for_each(|(&row, &entry)| x[row] -= entry * known);
    }
    for column in (0..x.len()).rev() {
        // The unknown that was found last enters last, so that the rest of the sum need not wait for it.
        x[column] = below(column).rfold(x[column], |sum, (&row, entry)| sum - entry.conjugate() * x[row]);
    }
}

/// Columns with one pattern, as a dense block: a square on the diagonal, and the rows of the `border` below it.
struct Supernode<'a, T> {
    first: usize,
    width: usize,
    border: &'a [usize],
    values: &'a [T],
}

impl<'a, T: Scalar> Supernode<'a, T> {
    #[inline(always)]
    fn new(symbolic: &'a SymbolicSupernodalCholesky<usize>, values: &'a [T], number: usize) -> Self {
        let first = symbolic.supernode_begin()[number];
        Supernode {
            first,
            width: symbolic.supernode_end()[number] - first,
            border: symbolic.supernode(number).pattern(),
            values: &values[symbolic.col_ptr_for_val()[number]..],
        }
    }

    #[inline(always)]
    fn height(&self) -> usize {
        self.width + self.border.len()
    }

    /// Copies its rows of `x` to the start of `work`.
    #[inline(always)]
    fn gather<'w>(&self, x: &[T], work: &'w mut [T]) -> &'w mut [T] {
        let rows = &mut work[..self.height()];
        let (own, border) = rows.split_at_mut(self.width);
        own.copy_from_slice(&x[self.first..][..self.width]);
        border.iter_mut().zip(self.border).for_each(|(value, &row)| *value = x[row]);
        rows
    }

    /// `N` columns from the diagonal entry of the first on, cut into their square and the rest.
    #[inline(always)]
    fn panel<const N: usize>(&self, first: usize) -> ([&'a [T]; N], [&'a [T]; N]) {
        let mut square = [&[][..]; N];
        let mut rest = square;
        for k in 0..N {
            (square[k], rest[k]) = self.values[(first + k) * self.height()..][first..self.height()].split_at(N);
        }
        (square, rest)
    }

    /// Eliminates `N` columns from the supernode's rows of the right-hand side.
    #[inline(always)]
    fn forward<const N: usize>(&self, first: usize, rows: &mut [T]) {
        let (square, rest) = self.panel::<N>(first);
        let (own, later) = rows[first..].split_first_chunk_mut::<N>().expect("a row for each column");
        let mut known = *own;
        for k in 0..N {
            for i in k + 1..N {
                known[i] -= square[k][i] * known[k];
            }
        }
        *own = known;
        let rest = cut_to(rest, later.len());
        for i in 0..later.len() {
            later[i] -= (1..N).fold(rest[0][i] * known[0], |sum, k| sum + rest[k][i] * known[k]);
        }
    }

    /// Finds the unknowns of `N` columns from those of the later rows.
    #[inline(always)]
    fn backward<const N: usize>(&self, first: usize, rows: &mut [T]) {
        let (square, rest) = self.panel::<N>(first);
        let (own, later) = rows[first..].split_first_chunk_mut::<N>().expect("a row for each column");
        let rest = cut_to(rest, later.len());
        let (head, runs) = later.as_rchunks::<LANES>();
        let mut rest_runs = [&[][..]; N];
        for k in 0..N {
            rest_runs[k] = &rest[k].as_rchunks::<LANES>().1[..runs.len()];
        }
        let mut lanes = [[T::ZERO; LANES]; N];
        for run in 0..runs.len() {
            for k in 0..N {
                for lane in 0..LANES {
                    lanes[k][lane] += rest_runs[k][run][lane].conjugate() * runs[run][lane];
                }
            }
        }
        let mut known = *own;
        for k in (0..N).rev() {
            known[k] -= (lanes[k][0] + lanes[k][2]) + (lanes[k][1] + lanes[k][3]);
            for i in 0..head.len() {
                known[k] -= rest[k][i].conjugate() * head[i];
            }
            for i in (k + 1..N).rev() {
                known[k] -= square[k][i].conjugate() * known[i];
            }
        }
        *own = known;
    }
}

/// Shows the compiler that the loops stay in bounds.
#[inline(always)]
fn cut_to<T, const N: usize>(mut columns: [&[T]; N], len: usize) -> [&[T]; N] {
    for column in &mut columns {
        *column = &column[..len];
    }
    columns
}

/// For supernodes. `work` is as long as the highest.
pub(super) fn by_supernodes<T: Scalar>(
    symbolic: &SymbolicSupernodalCholesky<usize>,
    values: &[T],
    inverse_pivots: &[f64],
    x: &mut [T],
    work: &mut [T],
) {
    vectorised(
        #[inline(always)]
        || {
            for number in 0..symbolic.n_supernodes() {
                let node = Supernode::new(symbolic, values, number);
                let rows = node.gather(x, work);
                let whole = node.width / PANEL * PANEL;
                for first in (0..whole).step_by(PANEL) {
                    node.forward::<PANEL>(first, rows);
                }
                match node.width - whole {
                    1 => node.forward::<1>(whole, rows),
                    2 => node.forward::<2>(whole, rows),
                    3 => node.forward::<3>(whole, rows),
                    _ => (),
                }
                let (own, border) = rows.split_at(node.width);
                for ((x, value), &inverse) in x[node.first..].iter_mut().zip(own).zip(&inverse_pivots[node.first..]) {
                    *x = value.times(inverse);
                }
                node.border.iter().zip(border).for_each(|(&row, &value)| x[row] = value);
            }
            for number in (0..symbolic.n_supernodes()).rev() {
                let node = Supernode::new(symbolic, values, number);
                let rows = node.gather(x, work);
                let whole = node.width / PANEL * PANEL;
                match node.width - whole {
                    1 => node.backward::<1>(whole, rows),
                    2 => node.backward::<2>(whole, rows),
                    3 => node.backward::<3>(whole, rows),
                    _ => (),
                }
                for panel in (0..whole / PANEL).rev() {
                    node.backward::<PANEL>(panel * PANEL, rows);
                }
                x[node.first..][..node.width].copy_from_slice(&rows[..node.width]);
            }
        },
    )
}
