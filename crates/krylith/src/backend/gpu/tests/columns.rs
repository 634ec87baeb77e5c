//! Several columns at once on a device.

use super::{device, device_of};
use crate::backend::tests::{inverses_match, moves_match, products_match, transposes_match, triangles_match};
use crate::data::vector::columns::tests::operators_take_columns;
use crate::data::vector::tests::columns_match;
use crate::testing::{Reference, on_threads_as_ranks, values};
use crate::{Complex, Operator, Scalar, Vector};

fn kernels_match<T: Scalar>() {
    let context = device();
    transposes_match::<T>(context.executor());
    moves_match::<T>(context.executor());
    products_match::<T>(context.executor());
    inverses_match::<T>(context.executor());
    triangles_match::<T>(context.executor());
}

#[test]
fn each_column_gets_the_bits_that_it_gets_alone() {
    kernels_match::<f64>();
    kernels_match::<Complex<f32>>();
}

#[test]
fn so_it_does_on_several_ranks() {
    on_threads_as_ranks(3, |cpu| operators_take_columns::<f64>(&device_of(cpu.communicator())));
}

#[test]
fn passes_treat_all_columns_alike_and_repeat_a_single_one() {
    columns_match::<Complex<f64>>(&device(), 301, 3);
    on_threads_as_ranks(2, |cpu| columns_match::<f64>(&device_of(cpu.communicator()), 701, 5));
}

#[test]
fn no_column_visits_the_host() {
    let context = device();
    let a = Reference::<f64>::laplacian(&[10, 10], 0.0).matrix(&context);
    let mut singles: Vec<_> = (0..3).map(|seed| a.vector_from(&values(100, seed)).unwrap()).collect();
    let mut x = Vector::from_columns(&singles).unwrap();
    let mut y = Vector::from_columns(&singles).unwrap();
    let [_, again] = [(); 2].map(|()| {
        let before = context.counters();
        x.pack_slice(&singles).unwrap();
        a.apply(&x, &mut y).unwrap();
        let mut norms = [0.0; 3];
        y.column_norms_inf(&mut norms).unwrap();
        x.convert_scaled(&y, &norms).unwrap();
        x.unpack_slice(&mut singles).unwrap();
        context.counters().since(&before)
    });
    assert_eq!((again.transfers(), again.arrays(), again.device_waits()), (0, 0, 1));
}
