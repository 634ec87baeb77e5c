//! Several columns through one cycle, and through the Chebyshev preconditioner.

use super::nodes::gauss_seidel;
use super::*;
use crate::ChebyshevOptions;
use crate::methods::chebyshev::Chebyshev;

/// Columns of very different sizes, one of them zero, each get the bits that they get alone.
#[track_caller]
fn assert_columns_are_independent<T: Scalar>(operator: &dyn Operator<T>, a: &Matrix<T>) {
    let range = if T::IS_SINGLE { 1e10f64 } else { 1e100 };
    let column = |k: usize| {
        let size = [1.0, range, 0.0, range.recip()][k % 4];
        let entries = values::<T>(a.shape().0, k as u64).into_iter().map(|value| value.times(size));
        spread(a.context(), a.layout(), &Vec::from_iter(entries))
    };
    for (op, count) in [(Op::Plain, 3), (Op::Plain, 17), (Op::Transpose, 4), (Op::Plain, 2)] {
        let columns: Vec<_> = (0..count).map(column).collect();
        let together = applied(operator, op, &Vector::from_columns(&columns).unwrap()).to_columns().unwrap();
        for k in [0, 1, count - 2, count - 1] {
            let alone = applied(operator, op, &columns[k]);
            assert!(bits(together[k].as_slice().unwrap()) == bits(alone.as_slice().unwrap()), "column {k} of {count}");
        }
    }
}

#[test]
fn ranks_each_column_gets_the_bits_that_it_gets_alone() {
    fn check<T: Scalar>(context: &Context) {
        let layout = uneven(context, 144, 2, 3);
        let symmetric = Reference::<T>::laplacian(&[12, 12], 0.0).spread(context, &layout);
        let flow = Reference::<T>::laplacian(&[12, 12], 2.0).spread(context, &layout);
        let blocks = flow.clone().with_block_size(2).unwrap();
        let smoothed = Settings { smoother: gauss_seidel(), coarse: gauss_seidel(), ..settings(Symmetry::Hermitian) };
        for (a, settings, reordering) in [
            (&symmetric, settings(Symmetry::Hermitian), None),
            (&blocks, settings(Symmetry::General), Reordering::new(&blocks).ok()),
            (&symmetric, smoothed, None),
        ] {
            assert_columns_are_independent(
                &Multigrid::in_order(a, settings, &Hints::default(), reordering).unwrap(),
                a,
            );
        }
        assert_columns_are_independent(&Chebyshev::new(&flow, &ChebyshevOptions::default()).unwrap(), &flow);
    }
    for_each_scalar!(check(&alone(2)));
    on_ranks(check::<f64>);
}
