use super::*;
use crate::testing::{
    Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values,
};
use crate::{Context, ErrorKind, Reason};

const TRIANGLES: [Triangle; 4] = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];

fn half<T: Scalar>(a: &Reference<T>, triangle: Triangle) -> Reference<T> {
    let mut half = a.clone();
    for (i, row) in half.0.iter_mut().enumerate() {
        row.retain(|&(j, _)| if triangle.side(Op::Plain) == Side::Lower { j <= i } else { j >= i });
        row.iter_mut().filter(|entry| entry.0 == i && triangle.is_unit()).for_each(|entry| entry.1 = T::ONE);
    }
    half
}

fn every_form<T: Scalar>(context: &Context) {
    let (n, alpha) = (90, T::from_parts(-1.5, 0.5));
    let (a, x, layout) = (Reference::<T>::random(n, 7, 3), values::<T>(n, 4), uneven(context, n, 1, 5));
    let (single, scaled) = (a.matrix(&alone(1)), x.iter().map(|&entry| alpha * entry).collect::<Vec<_>>());
    for triangle in TRIANGLES {
        let solve = TriangularSolve::new(&a.spread(context, &layout), triangle).unwrap();
        let serial = TriangularSolve::new(&single, triangle).unwrap();
        assert_eq!((solve.levels(), solve.longest_row()), (serial.levels(), serial.longest_row()));
        for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
            let mut expected = single.vector_from(&x).unwrap();
            serial.solve_in_place(op, alpha, &mut expected).unwrap();
            let expected = expected.as_slice().unwrap();
            assert_close(&half(&a, triangle).form(op).times(expected), &scaled, 100.0 * T::EPSILON);

            let mut columns = [(); 3].map(|()| spread(context, &layout, &x));
            let [given, first, _] = &mut columns;
            first.fill(T::from_real(f64::NAN)).unwrap();
            solve.solve(op, alpha, given, first).unwrap();
            assert_eq!(bits(&collect(first)), bits(expected));
            first.copy_from(given).unwrap();
            solve.solve_columns(op, alpha, &mut columns).unwrap();
            columns.iter().for_each(|column| assert_eq!(bits(&collect(column)), bits(expected)));
        }
    }
}

#[test]
fn ranks_solve_every_form_with_the_bits_of_one_process() {
    on_ranks(|context| for_each_scalar!(every_form(context)));
}

#[test]
fn ranks_solve_for_more_vectors_than_make_a_batch() {
    on_ranks(|context| {
        let a = Reference::<f64>::random(50, 7, 3).spread(context, &uneven(context, 50, 1, 5));
        let solve = TriangularSolve::new(&a, Triangle::Lower).unwrap();
        let given = |seed: usize| spread(context, a.layout(), &values(50, seed as u64));
        for count in [0, BATCH + 1, BATCH + 3] {
            let mut columns: Vec<_> = (0..count).map(given).collect();
            solve.solve_columns(Op::Plain, 2.0, &mut columns).unwrap();
            for (seed, found) in columns.iter().enumerate() {
                let mut expected = given(seed);
                solve.solve_in_place(Op::Plain, 2.0, &mut expected).unwrap();
                assert_eq!(bits(&collect(found)), bits(&collect(&expected)));
            }
        }
    });
}

#[test]
fn ranks_count_the_levels_of_a_grid() {
    on_ranks(|context| {
        let a = Reference::<f64>::laplacian(&[5, 4, 3], 0.0).spread(context, &uneven(context, 60, 1, 2));
        for triangle in TRIANGLES {
            let solve = TriangularSolve::new(&a, triangle).unwrap();
            assert_eq!((solve.levels(), solve.longest_row()), (10, 4));
        }
    });
}

#[test]
fn ranks_name_the_smallest_row_with_a_bad_diagonal() {
    on_ranks(|context| {
        for (missing, zero, reason) in [(13, 31, Reason::MissingDiagonal), (31, 13, Reason::ZeroPivot)] {
            let mut a = Reference::<f64>::laplacian(&[40], 0.0);
            a.0[missing].remove(1);
            a.0[zero][1].1 = 0.0;
            let a = a.matrix(context);
            for triangle in TRIANGLES {
                let found = TriangularSolve::new(&a, triangle).err();
                let found = found.map(|error| (error.kind(), error.row(), error.to_string().starts_with("row 14: ")));
                assert_eq!(found, (!triangle.is_unit()).then_some((ErrorKind::NotSolved(reason), Some(13), true)));
            }
        }
    });
}

#[test]
fn ranks_refresh_every_form_or_nothing() {
    on_ranks(|context| {
        let [old, new, singular] = [0.5, 2.0, -2.0].map(|flow| Reference::<f64>::laplacian(&[6, 7], flow));
        let mut solve = TriangularSolve::new(&old.matrix(context), Triangle::Upper).unwrap();
        let given = values(42, 1);
        let x = spread(context, solve.matrix.layout(), &given);
        let mut y = x.zeros_like().unwrap();
        solve.apply_op(Op::Transpose, &x, &mut y).unwrap();
        solve.refresh(&new.matrix(context)).unwrap();
        assert_eq!(solve.refresh(&singular.matrix(context)).unwrap_err().row(), Some(0));
        let other = Reference::laplacian(&[7, 6], 0.0).matrix(context);
        assert_eq!(solve.refresh(&other).unwrap_err().kind(), ErrorKind::InvalidInput);
        for op in [Op::Plain, Op::Transpose] {
            solve.apply_op(op, &x, &mut y).unwrap();
            assert_close(&half(&new, Triangle::Upper).form(op).times(&collect(&y)), &given, 1e-14);
        }
    });
}

#[test]
fn wrong_sizes_are_errors() {
    let context = alone(1);
    let wide = Matrix::from_triplets(&context, (2, 3), [(0, 0, 1.0), (1, 1, 1.0)]).unwrap();
    assert_eq!(TriangularSolve::new(&wide, Triangle::Lower).unwrap_err().kind(), ErrorKind::InvalidInput);
    let a = Reference::<f64>::laplacian(&[3], 0.0).matrix(&context);
    let solve = TriangularSolve::new(&a, Triangle::Lower).unwrap();
    let (mut fits, mut short) = (a.zero_vector().unwrap(), wide.zero_vector().unwrap());
    assert!(solve.apply(&fits, &mut short).is_err() && solve.apply(&short, &mut fits).is_err());
}
