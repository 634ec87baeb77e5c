use crate::base::random::hash;
use crate::testing::{alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values};
use crate::{Context, ErrorKind, Layout, Matrix, Result, Scalar, Vector};
use std::collections::BTreeSet;

/// A whole matrix that every rank knows, with `None` where nothing is stored.
#[derive(Clone)]
struct Dense<T> {
    width: usize,
    rows: Vec<Vec<Option<T>>>,
}

impl<T: Scalar> Dense<T> {
    fn from_fn(height: usize, width: usize, entry: impl Fn(usize, usize) -> Option<T>) -> Self {
        Dense { width, rows: (0..height).map(|i| (0..width).map(|j| entry(i, j)).collect()).collect() }
    }

    /// About one place in `sparsity` is stored, some of them as zeros. Every seventh row is empty.
    fn random(height: usize, width: usize, sparsity: u64, seed: u64) -> Self {
        let numbers = values::<T>(height * width, seed);
        Self::from_fn(height, width, |i, j| {
            let draw = hash(seed + 100, (i * width + j) as u64);
            let value = if (draw >> 32).is_multiple_of(9) { T::ZERO } else { numbers[i * width + j] };
            (i % 7 != 3 && draw.is_multiple_of(sparsity)).then_some(value)
        })
    }

    fn times(&self, b: &Self) -> Self {
        Self::from_fn(self.rows.len(), b.width, |i, j| {
            let terms = (0..self.width).filter_map(|k| Some(self.rows[i][k]? * b.rows[k][j]?));
            terms.fold(None, |sum, term| Some(sum.unwrap_or(T::ZERO) + term))
        })
    }

    fn select(&self, rows: &[usize], columns: &[usize]) -> Self {
        Self::from_fn(rows.len(), columns.len(), |i, j| self.rows[rows[i]][columns[j]])
    }

    fn stored(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        self.rows[row].iter().enumerate().filter_map(|(column, value)| Some((column, (*value)?)))
    }

    fn spread(&self, context: &Context, rows: &Layout, columns: &Layout) -> Matrix<T> {
        let mut starts = vec![0];
        starts.extend(rows.owned().map(|row| self.stored(row).count()));
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let (indices, values): (Vec<usize>, Vec<T>) = rows.owned().flat_map(|row| self.stored(row)).unzip();
        Matrix::from_rows(context, rows, columns, &starts, &indices, values).unwrap()
    }

    /// Asserts the same pattern and the same bits, and that the halo has only the columns that occur.
    #[track_caller]
    fn assert_is(&self, found: &Matrix<T>) {
        assert_eq!(found.shape(), (self.rows.len(), self.width));
        assert_eq!(found.entry_count(), self.rows.iter().flatten().flatten().count());
        let mut ghosts = BTreeSet::new();
        for row in found.layout().owned() {
            let (columns, values): (Vec<_>, Vec<_>) = found.row(row).unwrap().unzip();
            let (expected_columns, expected_values): (Vec<_>, Vec<_>) = self.stored(row).unzip();
            assert_eq!(columns, expected_columns, "row {row}");
            assert_eq!(bits(&values), bits(&expected_values), "row {row}: {values:?}, not {expected_values:?}");
            ghosts.extend(columns.into_iter().filter(|column| !found.column_layout().owned().contains(column)));
        }
        assert_eq!(found.halo().ghosts, Vec::from_iter(ghosts));
    }
}

fn shuffled(len: usize, seed: u64) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..len).collect();
    indices.sort_by_key(|&index| hash(seed, index as u64));
    indices
}

fn message<R>(outcome: Result<R>) -> String {
    outcome.err().expect("an error").to_string()
}

/// Runs on each set of ranks, and on one process with several threads.
fn everywhere(test: impl Fn(&Context) + Sync) {
    on_ranks(&test);
    test(&alone(3));
}

#[test]
fn ranks_products_have_the_bits_of_the_dense_sum() {
    fn test<T: Scalar>(context: &Context) {
        for (m, k, n, sparsity) in [(31, 45, 23, 9), (40, 40, 40, 25), (9, 30, 300, 2), (5, 0, 4, 1), (0, 3, 2, 1)] {
            let [rows, inner, columns] = [(m, 1), (k, 2), (n, 3)].map(|(len, seed)| uneven(context, len, 1, seed));
            let a = Dense::<T>::random(m, k, sparsity, 1);
            let b = Dense::<T>::random(k, n, sparsity, 2);
            let product = a.spread(context, &rows, &inner).multiply(&b.spread(context, &inner, &columns)).unwrap();
            assert_eq!((product.layout(), product.column_layout()), (&rows, &columns));
            a.times(&b).assert_is(&product);
        }
    }
    everywhere(|context| for_each_scalar!(test(context)));
}

#[test]
fn ranks_operations_that_take_many_tasks_agree_with_the_references() {
    let a = Dense::<f64>::random(2500, 60, 4, 1);
    let b = Dense::<f64>::random(60, 50, 20, 2);
    let product = a.times(&b);
    let transpose = Dense::from_fn(60, 2500, |i, j| a.rows[j][i]);
    let order = shuffled(2500, 3);
    let permuted = a.select(&order, &shuffled(60, 4));
    everywhere(|context| {
        let [rows, inner, columns] = [2500, 60, 50].map(|len| uneven(context, len, 1, 5));
        let found = a.spread(context, &rows, &inner);
        product.assert_is(&found.multiply(&b.spread(context, &inner, &columns)).unwrap());
        transpose.assert_is(&found.transpose().unwrap());
        a.assert_is(&found.transpose().unwrap().transpose().unwrap());
        permuted.assert_is(&found.submatrix(&order[rows.owned()], &shuffled(60, 4)[inner.owned()]).unwrap());
    });
}

#[test]
fn ranks_entries_that_cancel_stay_stored() {
    on_ranks(|context| {
        let layout = uneven(context, 4, 1, 1);
        let signs = Dense::from_fn(4, 4, |_, j| Some(if j % 2 == 0 { 1.0 } else { -1.0 }));
        let a = signs.spread(context, &layout, &layout);
        let zeros = Dense::from_fn(4, 4, |_, _| Some(0.0));
        zeros.assert_is(&a.multiply(&a).unwrap());
        zeros.assert_is(&a.add(-1.0, &a).unwrap());
    });
}

#[test]
fn ranks_a_limit_on_the_product_is_exact() {
    everywhere(|context| {
        let layout = uneven(context, 50, 1, 4);
        let a = Dense::<f64>::random(50, 50, 8, 1).spread(context, &layout, &layout);
        let count = a.multiply(&a).unwrap().entry_count();
        assert_eq!(a.multiply_within(&a, count).unwrap().unwrap().entry_count(), count);
        for most in [0, count / 2, count - 1] {
            assert!(a.multiply_within(&a, most).unwrap().is_none());
        }
    });
}

#[test]
fn a_product_too_large_for_memory_is_an_error() {
    let n = 1 << 20;
    let row = Matrix::from_csr(&alone(2), n, &[0, n], &Vec::from_iter(0..n), &vec![1.0; n]).unwrap();
    let column = row.transpose().unwrap();
    assert_eq!(column.multiply(&row).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert!(column.multiply_within(&row, 1 << 24).unwrap().is_none());
}

#[test]
fn ranks_sums_scalings_and_transposes_match_the_dense_ones() {
    fn test<T: Scalar>(context: &Context) {
        let rows = uneven(context, 33, 1, 1);
        let columns = uneven(context, 41, 1, 2);
        let dense = Dense::<T>::random(33, 41, 6, 1);
        let a = dense.spread(context, &rows, &columns);
        let alpha = T::from_parts(0.3, -2.0);
        let same_pattern = Dense::from_fn(33, 41, |i, j| dense.rows[i][j].map(|value| value * value));
        for b in [Dense::random(33, 41, 9, 2), same_pattern] {
            let sum = Dense::from_fn(33, 41, |i, j| match (dense.rows[i][j], b.rows[i][j]) {
                (Some(a), Some(b)) => Some(a + alpha * b),
                (a, b) => a.or(b.map(|b| alpha * b)),
            });
            sum.assert_is(&a.add(alpha, &b.spread(context, &rows, &columns)).unwrap());
        }

        let l = values::<T>(33, 3);
        let r = values::<T>(41, 4);
        let left = spread(context, &rows, &l);
        let right = spread(context, &columns, &r);
        let mapped =
            |map: &dyn Fn(usize, usize, T) -> T| Dense::from_fn(33, 41, |i, j| Some(map(i, j, dense.rows[i][j]?)));
        mapped(&|i, j, a| l[i] * a * r[j]).assert_is(&a.scaled(Some(&left), Some(&right)).unwrap());
        mapped(&|i, _, a| l[i] * a).assert_is(&a.scaled(Some(&left), None).unwrap());
        mapped(&|_, j, a| a * r[j]).assert_is(&a.scaled(None, Some(&right)).unwrap());
        Dense::from_fn(33, 33, |i, j| (i == j).then_some(l[i])).assert_is(&Matrix::from_diagonal(&left).unwrap());

        Dense::from_fn(41, 33, |i, j| dense.rows[j][i]).assert_is(&a.transpose().unwrap());
        Dense::from_fn(41, 33, |i, j| dense.rows[j][i].map(T::conjugate)).assert_is(&a.adjoint().unwrap());
    }
    everywhere(|context| for_each_scalar!(test(context)));
}

#[test]
fn ranks_submatrices_select_permute_and_redistribute() {
    fn test<T: Scalar>(context: &Context) {
        let dense = Dense::<T>::random(37, 290, 2, 1);
        let a = dense.spread(context, &uneven(context, 37, 1, 1), &uneven(context, 290, 1, 2));
        let cases = [
            (shuffled(37, 1), shuffled(290, 2)),
            (vec![5, 36, 5, 0, 5, 3], shuffled(290, 3)[..20].to_vec()),
            (Vec::from_iter(0..37), Vec::from_iter(0..290)),
            (Vec::new(), vec![7]),
            (vec![7], Vec::new()),
        ];
        for (rows, columns) in cases {
            let row_layout = uneven(context, rows.len(), 1, 3);
            let column_layout = uneven(context, columns.len(), 1, 4);
            let found = a.submatrix(&rows[row_layout.owned()], &columns[column_layout.owned()]).unwrap();
            assert_eq!((found.layout(), found.column_layout()), (&row_layout, &column_layout));
            dense.select(&rows, &columns).assert_is(&found);
        }
        let field = |indices: std::ops::Range<usize>| Vec::from_iter(indices.filter(|index| index % 3 != 1));
        let found = a.submatrix(&field(a.layout().owned()), &field(a.column_layout().owned())).unwrap();
        dense.select(&field(0..37), &field(0..290)).assert_is(&found);
    }
    everywhere(|context| for_each_scalar!(test(context)));
}

#[test]
fn ranks_subdomains_grow_by_whole_blocks_and_get_their_entries() {
    let dense = Dense::<f64>::random(120, 120, 90, 1);
    on_ranks(|context| {
        for size in [1, 3] {
            let layout = uneven(context, 120, size, 2);
            let a = dense.spread(context, &layout, &layout).with_block_size(size).unwrap();
            let scattered =
                BTreeSet::from_iter(shuffled(120, context.communicator().rank() as u64).into_iter().take(4));
            let blocks = |rows: BTreeSet<usize>| -> BTreeSet<usize> {
                rows.iter().flat_map(|row| row - row % size..row - row % size + size).collect()
            };
            for start in [layout.owned().collect(), scattered] {
                for layers in [0, 1, 2, usize::MAX] {
                    let mut expected = blocks(start.clone());
                    for _ in 0..layers.min(40) {
                        let reached = expected.iter().flat_map(|&row| dense.stored(row)).map(|(column, _)| column);
                        expected = blocks(reached.chain(expected.iter().copied()).collect());
                    }
                    let found = a.neighbourhood(start.iter().copied().collect(), layers).unwrap();
                    assert_eq!(found, Vec::from_iter(expected));
                    let local = a.local_submatrix(&found).unwrap();
                    assert_eq!((local.context().communicator().size(), local.block_size()), (1, size));
                    dense.select(&found, &found).assert_is(&local);
                }
            }
        }
    });
}

#[test]
fn ranks_results_keep_the_block_size_where_it_still_holds() {
    on_ranks(|context| {
        let layout = uneven(context, 24, 2, 1);
        let plain = Dense::<f64>::random(24, 24, 3, 1).spread(context, &layout, &layout);
        let a = plain.clone().with_block_size(2).unwrap();
        let owned = Vec::from_iter(layout.owned());
        let reversed = Vec::from_iter(layout.owned().rev());
        let size = |result: Result<Matrix<f64>>| result.unwrap().block_size();
        let kept = [a.multiply(&a), plain.add(1.0, &a), a.scaled(None, None), a.adjoint(), a.submatrix(&owned, &owned)];
        assert_eq!(kept.map(size), [2; 5]);
        assert_eq!([a.multiply(&plain), a.submatrix(&owned, &reversed)].map(size), [1; 2]);
    });
}

#[test]
fn ranks_zeroed_rows_and_columns_match_the_dense_ones() {
    fn test<T: Scalar>(context: &Context) {
        let ranks = context.communicator();
        let layout = uneven(context, 30, 1, 3);
        let dense = Dense::<T>::random(30, 30, 3, 1);
        let a = dense.spread(context, &layout, &layout);
        let fixed = [29, 3, 4, 17, 0, 11];
        let named: Vec<usize> = fixed.into_iter().skip(ranks.rank()).step_by(ranks.size()).chain([4]).collect();
        let two = T::from_parts(2.0, 1.0);
        for (diagonal, columns_too) in [(two, false), (two, true), (T::ZERO, false), (T::ZERO, true)] {
            let expected = Dense::from_fn(30, 30, |i, j| match dense.rows[i][j] {
                _ if i == j && fixed.contains(&i) && diagonal != T::ZERO => Some(diagonal),
                Some(_) if fixed.contains(&i) || (columns_too && fixed.contains(&j)) => Some(T::ZERO),
                entry => entry,
            });
            let mut found = a.clone();
            let zero = if columns_too { Matrix::zero_rows_and_columns } else { Matrix::zero_rows };
            zero(&mut found, &named, diagonal).unwrap();
            expected.assert_is(&found);
        }
        dense.assert_is(&a);

        let known = values::<T>(30, 4);
        let given = values::<T>(30, 5);
        let lifted = |i: usize| match fixed.contains(&i) {
            true => two * known[i],
            false => dense.stored(i).filter(|(j, _)| fixed.contains(j)).fold(given[i], |b, (j, a)| b - a * known[j]),
        };
        let x = Vec::from_iter((0..30).map(|i| if fixed.contains(&i) { known[i] } else { T::from_real(f64::NAN) }));
        let mut b = spread(context, &layout, &given);
        a.lift_boundary_values(&named, two, &spread(context, &layout, &x), &mut b).unwrap();
        assert_close(&collect(&b), &Vec::from_iter((0..30).map(lifted)), 10.0 * T::EPSILON);
    }
    everywhere(|context| for_each_scalar!(test(context)));
}

#[test]
fn a_matrix_with_zeroed_rows_still_takes_values_in_the_callers_order() {
    let mut a = Matrix::from_csr(&alone(1), 2, &[0, 3, 5], &[1, 0, 1, 1, 0], &[1.0; 5]).unwrap();
    a.zero_rows(&[0], 1.0).unwrap();
    a.set_values(&[1.0, 2.0, 3.0, 5.0, 6.0]).unwrap();
    assert_eq!(a.local().unwrap().values(), [2.0, 4.0, 6.0, 5.0]);
    let mut copy = a.scaled(None, None).unwrap();
    copy.set_values(&[1.0, 2.0, 3.0, 4.0]).unwrap();
    assert_eq!(copy.local().unwrap().values(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn ranks_bad_arguments_get_the_same_error_everywhere() {
    on_ranks(|context| {
        let ranks = context.communicator();
        let on_last = |indices: &[usize]| if ranks.rank() + 1 == ranks.size() { indices.to_vec() } else { Vec::new() };
        let [rows, columns] = [8, 6].map(|len| Layout::even(ranks, len, 1).unwrap());
        let dense = Dense::<f64>::random(8, 6, 1, 1);
        let mut a = dense.spread(context, &rows, &columns);
        let mut square = a.multiply(&a.transpose().unwrap()).unwrap();
        let huge = spread(context, &rows, &[1e300; 8]);
        let wide = Vector::from_columns(&[huge.duplicate().unwrap(), huge.duplicate().unwrap()]).unwrap();
        let mut cases = vec![
            (message(a.multiply(&a)), "the second factor has 8 rows, but 6 are needed"),
            (message(a.add(1.0, &square)), "a 8 x 8 matrix cannot be added to a 8 x 6 one"),
            (message(a.add(f64::NAN, &a)), "the sum: the entry in row 1, column 1 is NaN"),
            (message(a.scaled(None, Some(&huge))), "the right scaling has 8 rows, but 6 are needed"),
            (message(a.scaled(Some(&wide), None)), "the left scaling must have one column"),
            (message(square.scaled(Some(&huge), Some(&huge))), "which is not finite"),
            (message(a.submatrix(&on_last(&[8]), &[])), "row index 8"),
            (message(a.submatrix(&[], &on_last(&[usize::MAX]))), "is outside 0..6"),
            (message(a.submatrix(&[], &on_last(&[0, 5, 0]))), "column index 0 is given more than once"),
            (message(square.local_submatrix(&on_last(&[2, 1]))), "must rise"),
            (message(a.neighbourhood(Vec::new(), 1)), "must be square"),
            (message(a.zero_rows(&[0], 1.0)), "must be square"),
            (message(a.zero_rows_and_columns(&[0], 0.0)), "must be square"),
            (message(a.zero_rows(&on_last(&[1, 9]), 0.0)), "row index 9"),
            (message(square.zero_rows(&[0], f64::INFINITY)), "not finite"),
        ];
        if ranks.size() > 1 {
            let lopsided = Layout::from_local_len(ranks, on_last(&[0; 8]).len()).unwrap();
            cases.push((message(square.multiply(&dense.spread(context, &lopsided, &columns))), "in another way"));
            cases.push((message(a.add(1.0, &dense.spread(context, &lopsided, &columns))), "in another way"));
            cases.push((message(a.submatrix(&[], &[3])), "column index 3 is given more than once"));
        }
        for (found, expected) in cases {
            assert!(found.contains(expected), "{found}");
        }
        dense.assert_is(&a);
        a.zero_rows(&[1], 0.0).unwrap();
        Dense::from_fn(8, 6, |i, j| dense.rows[i][j].map(|value| if i == 1 { 0.0 } else { value })).assert_is(&a);
    });
}
