use crate::backend::product::Finish;
use crate::base::random::hash;
use crate::base::scalar::Field;
use crate::testing::{
    Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values,
};
use crate::{Assembly, Context, ErrorKind, Layout, Matrix, Op, Operator, Result, Scalar, Vector};

fn rows_of<T: Scalar>(a: &Matrix<T>) -> Vec<Vec<(usize, T)>> {
    a.layout().owned().map(|row| a.row(row).unwrap().collect()).collect()
}

fn times<T: Scalar>(a: &Matrix<T>, op: Op, x: &[T]) -> Vec<T> {
    let (from, to) = if op == Op::Plain { (a.column_layout(), a.layout()) } else { (a.layout(), a.column_layout()) };
    let mut y = Vector::zeros(a.context(), to).unwrap();
    y.fill(T::from_real(f64::NAN)).unwrap();
    a.apply_op(op, &spread(a.context(), from, x), &mut y).unwrap();
    collect(&y)
}

#[track_caller]
fn assert_invalid<R: std::fmt::Debug>(outcome: Result<R>, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains(words), "`{error}` lacks `{words}`");
}

#[test]
fn every_spelling_gives_the_same_matrix() {
    let context = alone(2);
    let spellings = [
        Matrix::from_csr(&context, 4, &[0usize, 2, 2, 4], &[0u32, 3, 1, 2], &[1.0, 2.0, 0.0, 4.0]),
        Matrix::from_csr(&context, 4, &[1i32, 3, 3, 5], &[1i32, 4, 2, 3], &[1.0, 2.0, 0.0, 4.0]),
        Matrix::from_csr(&context, 4, &[0i64, 3, 3, 5], &[3u64, 0, 3, 2, 1], &[0.5, 1.0, 1.5, 4.0, 0.0]),
        Matrix::from_triplets(&context, (3, 4), [(2, 2, 5.0), (0, 3, 2.0), (2, 1, 0.0), (0, 0, 1.0), (2, 2, -1.0)]),
    ];
    for a in spellings.map(Result::unwrap) {
        assert_eq!((a.shape(), a.entry_count(), a.block_size()), ((3, 4), 4, 1));
        assert_eq!(rows_of(&a), [vec![(0, 1.0), (3, 2.0)], vec![], vec![(1, 0.0), (2, 4.0)]]);
        assert_eq!(times(&a, Op::Plain, &[1.0, 2.0, 3.0, 4.0]), [9.0, 0.0, 12.0]);
    }
}

#[test]
fn matrices_without_rows_columns_or_entries_multiply() {
    for (rows, columns) in [(0, 0), (0, 3), (3, 0), (6, 6)] {
        let a = Matrix::<f64>::from_triplets::<usize>(&alone(2), (rows, columns), []).unwrap();
        assert_eq!(times(&a, Op::Plain, &vec![f64::NAN; columns]), vec![0.0; rows]);
        assert_eq!(times(&a, Op::Transpose, &vec![1.0; rows]), vec![0.0; columns]);
    }
}

#[test]
fn bad_input_is_named() {
    let context = alone(1);
    let csr = |starts: &[i32], columns: &[i32], values: &[f64]| Matrix::from_csr(&context, 2, starts, columns, values);
    assert_invalid(csr(&[], &[], &[]), "offsets are empty");
    assert_invalid(csr(&[2, 3], &[0], &[1.0]), "first row offset is 2");
    assert_invalid(csr(&[0, 1], &[0], &[]), "1 column indices but 0 values");
    assert_invalid(csr(&[0, 2, 1], &[0, 1], &[1.0; 2]), "row 2 runs from offset 2 to 1");
    assert_invalid(csr(&[0, -1, 2], &[0, 1], &[1.0; 2]), "row 1 runs");
    assert_invalid(csr(&[0, 1, 1], &[0, 1], &[1.0; 2]), "cover 1 entries");
    assert_invalid(csr(&[0, 1, 2], &[0, 2], &[1.0; 2]), "row 2: column index 2");
    assert_invalid(csr(&[0, 1, 2], &[-1, 1], &[1.0; 2]), "row 1: column index -1");
    assert_invalid(csr(&[1, 2, 3], &[1, 0], &[1.0; 2]), "row 2: column index 0");
    assert_invalid(csr(&[0, 1, 2], &[0, 0], &[1.0, f64::NAN]), "row 2, column 1 is NaN");
    assert_invalid(csr(&[0, 2], &[1, 1], &[f64::MAX; 2]), "row 1, column 2 is inf");
    assert_invalid(Matrix::from_triplets(&context, (2, 2), [(2, 0, 1.0)]), "row index 2");
    assert_invalid(Matrix::from_triplets(&context, (2, 2), [(0, -3, 1.0)]), "column index -3");
    let huge = Matrix::<f64>::from_triplets::<usize>(&context, (1 << 40, 1), []);
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::OutOfMemory);

    let wide = csr(&[0, 1], &[0], &[1.0]).unwrap();
    assert_invalid(wide.diagonal(), "must be square");
    assert_invalid(wide.clone().with_block_size(2), "block size 2");
    assert_invalid(wide.clone().with_block_size(0), "block size 0");
    assert_invalid(wide.row(1).map(drop), "row index 1");
    assert_invalid(wide.vector_from(&[1.0; 2]), "has 2 entries");
    assert_invalid(wide.apply(&wide.zero_vector().unwrap(), &mut wide.zero_vector().unwrap()), "but 2 are needed");
}

#[test]
fn new_values_follow_the_given_order_and_spare_clones() {
    let mut a = Matrix::from_csr(&alone(1), 2, &[0, 3, 4], &[1, 0, 1, 1], &[1.0; 4]).unwrap();
    let (old, x) = (a.clone(), [1.0, 10.0]);
    assert_eq!(times(&a, Op::Transpose, &x), [1.0, 12.0]);
    assert_eq!(times(&a, Op::Plain, &x), [21.0, 10.0]);
    a.set_values(&[1.0, 2.0, 3.0, 5.0]).unwrap();
    assert_invalid(a.set_values(&[1.0; 3]), "3 values were given");
    assert_invalid(a.set_values(&[1.0, f64::INFINITY, 1.0, 1.0]), "row 1, column 1");
    assert_eq!(times(&a, Op::Plain, &x), [42.0, 50.0]);
    assert_eq!(times(&a, Op::Transpose, &x), [2.0, 54.0]);
    assert_eq!(times(&old, Op::Plain, &x), [21.0, 10.0]);
}

/// One matrix for each storage format, with its block size.
fn patterns<T: Scalar>() -> [(Reference<T>, usize); 4] {
    let nodes = Reference::<T>::laplacian(&[3, 40], 0.0).0;
    let block_row = |row: usize| {
        let columns = nodes[row / 3].iter().flat_map(|&(node, _)| 3 * node..3 * node + 3);
        columns.map(|column| (column, values(1, (row * column) as u64)[0])).collect()
    };
    let mut arrow = Reference::random(600, 2, 2);
    arrow.0[301] = (0..).zip(values(600, 3)).collect();
    [
        (Reference::laplacian(&[9, 31], 0.0), 1),
        (Reference((0..360).map(block_row).collect()), 3),
        (Reference::random(203, 9, 1), 1),
        (arrow, 1),
    ]
}

fn products_agree<T: Scalar>(context: &Context) {
    for (seed, (reference, block_size)) in patterns::<T>().into_iter().enumerate() {
        let (n, single) = (reference.0.len(), reference.matrix(&alone(1)));
        let layout = uneven(context, n, block_size, seed as u64);
        let (mut a, x) = (reference.spread(context, &layout).with_block_size(block_size).unwrap(), values::<T>(n, 7));
        for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
            let y = times(&a, op, &x);
            assert_close(&y, &reference.form(op).times(&x), 50.0 * T::EPSILON);
            assert_eq!(bits(&y), bits(&times(&single, op, &x)));
            let fresh = reference.spread(context, &layout);
            let mut in_place = fresh.zero_vector().unwrap();
            fresh.form(op).unwrap().multiply_seldom(&spread(context, &layout, &x), None, &mut in_place).unwrap();
            assert_eq!(bits(&collect(&in_place)), bits(&y));
        }
        let doubled: Vec<T> = rows_of(&a).concat().iter().map(|entry| entry.1 + entry.1).collect();
        a.set_values(&doubled).unwrap();
        let sums: Vec<T> = times(&single, Op::Plain, &x).into_iter().map(|sum| sum + sum).collect();
        let (b, weights, old) = (values::<T>(n, 8), values::<T>(n, 9), values::<T>(n, 10));
        for finish in [Finish::Store, Finish::Add, Finish::Residual { b: 0 }, Finish::Relax { b: 0, weights: 1 }] {
            let (whole, mut y) = ([&b[..], &weights[..]], spread(context, &layout, &old));
            let parts = whole.map(|whole| spread(context, &layout, whole));
            let on_parts = finish.try_map(|k| Ok(&parts[k])).unwrap();
            a.product().unwrap().apply(&spread(context, &layout, &x), on_parts, &mut y).unwrap();
            let finish = finish.try_map(|k| Ok(whole[k])).unwrap();
            assert_eq!(
                collect(&y),
                (0..n).map(|row| finish.entry(row, 0, 1, sums[row], &x, old[row])).collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn ranks_give_the_same_products_on_uneven_partitions() {
    on_ranks(|context| for_each_scalar!(products_agree(context)));
}

#[test]
fn ranks_multiply_rectangular_matrices_both_ways() {
    on_ranks(|context| {
        let (rank, ranks) = (context.communicator().rank(), context.communicator().size());
        let entry = |k: usize| (hash(1, k as u64) as usize % 50, hash(2, k as u64) as usize % 13, (k % 9) as f64 - 4.0);
        let mut assembly = Assembly::new(context, &uneven(context, 50, 1, 3)).with_columns(&uneven(context, 13, 1, 4));
        (rank..200).step_by(ranks).map(entry).for_each(|(row, column, value)| assembly.add(row, column, value));
        let a = assembly.into_matrix().unwrap();
        let (x, mut plain, mut transposed) = (Vec::from_iter((0..50).map(f64::from)), [0.0; 50], [0.0; 13]);
        for (row, column, value) in (0..200).map(entry) {
            plain[row] += value * x[column];
            transposed[column] += value * x[row];
        }
        assert_eq!(times(&a, Op::Plain, &x), plain);
        assert_eq!(times(&a, Op::Transpose, &x), transposed);
    });
}

#[test]
fn ranks_summarise_rows() {
    on_ranks(|context| {
        let (reference, x) = (Reference::<f64>::random(40, 5, 1), values::<f64>(40, 2));
        let a = reference.spread(context, &uneven(context, 40, 1, 5));
        assert_eq!(collect(&a.diagonal().unwrap()), [6.0; 40]);
        let mut magnitudes = a.zero_vector().unwrap();
        a.magnitude_product(&spread(context, a.layout(), &x), &mut magnitudes).unwrap();
        let magnitude = |row: &Vec<(usize, f64)>| row.iter().map(|&(j, value)| (value * x[j]).modulus()).sum::<f64>();
        assert_eq!(collect(&magnitudes), reference.0.iter().map(magnitude).collect::<Vec<_>>());
    });
}

#[test]
fn ranks_assemble_in_rank_order() {
    on_ranks(|context| {
        let (rank, ranks) = (context.communicator().rank() as f64, context.communicator().size() as f64);
        let layout = uneven(context, 9, 1, 6);
        let assembled = |mut assembly: Assembly<f64>| {
            for row in 0..9 {
                assembly.add(row, 0, rank + 1.0);
                assembly.add(row, 1, 100.0);
                assembly.insert(row, 1, rank);
                assembly.add_block(&[row, -1], &[-1, 1], &[7.0, 0.5, 7.0, 7.0]);
            }
            assembly.into_matrix().map(|a| rows_of(&a))
        };
        let skipping = || Assembly::new(context, &layout).skip_negative_indices();
        let (all, own) =
            (vec![(0, ranks * (ranks + 1.0) / 2.0), (1, ranks - 0.5)], vec![(0, rank + 1.0), (1, rank + 0.5)]);
        assert_eq!(assembled(skipping()).unwrap(), vec![all; layout.local_len()]);
        assert_eq!(assembled(skipping().drop_off_rank()).unwrap(), vec![own; layout.local_len()]);
        assert_invalid(assembled(Assembly::new(context, &layout)), "index -1");

        let (mut vector, mut assembly) = (spread(context, &layout, &[1.0; 9]), skipping());
        assembly.add_entry(0, 2.0);
        assembly.insert_entry(8, rank);
        assembly.add_entry(-1, 5.0);
        assembly.apply_to(&mut vector).unwrap();
        assert_eq!(collect(&vector), [1.0 + 2.0 * ranks, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, ranks - 1.0]);
    });
}

#[test]
fn ranks_share_one_ranks_bad_input() {
    on_ranks(|context| {
        let (rank, ranks) = (context.communicator().rank(), context.communicator().size());
        let last = rank + 1 == ranks;
        let build = |column: usize, value: f64| Matrix::from_csr(context, ranks, &[0, 1], &[column], &[value]);
        assert_invalid(build(if last { ranks } else { 0 }, 1.0), &format!("row {ranks}: column index"));
        assert_invalid(build(0, if last { f64::NAN } else { 1.0 }), &format!("row {ranks}, column 1"));
        assert_invalid(build(0, 1.0).unwrap().set_values(&[1.0; 2][..1 + usize::from(last)]), "2 values");
        let mut assembly = Assembly::new(context, &Layout::even(context.communicator(), 4, 1).unwrap());
        assembly.add_block(&[0], &[0], &[1.0; 2][..1 + usize::from(last)]);
        assert_invalid(assembly.into_matrix(), "has 2 values");
    });
}

#[test]
fn every_short_list_of_columns_is_sorted_summed_or_refused() {
    let context = alone(1);
    for starts in [[0, 0, 2, 4], [0, 1, 1, 4], [0, 3, 4, 4]] {
        for digits in 0..256 {
            let columns: [usize; 4] = std::array::from_fn(|k| (digits >> (2 * k)) & 3);
            let built = Matrix::from_csr(&context, 3, &starts, &columns, &[1.0; 4]);
            assert_eq!(built.is_err(), columns.contains(&3));
            for (a, row) in built.iter().flat_map(|a| (0..3).map(move |row| (a, row))) {
                let count = |column| columns[starts[row]..starts[row + 1]].iter().filter(|&&own| own == column).count();
                let expected = (0..3).map(|column| (column, count(column) as f64)).filter(|entry| entry.1 > 0.0);
                assert!(a.row(row).unwrap().eq(expected), "{starts:?} {columns:?}");
            }
        }
    }
}
