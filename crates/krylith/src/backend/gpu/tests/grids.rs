//! The ghost exchange of a field on the device.

use super::{device, device_of};
use crate::grid::{Element, Grid};
use crate::testing::{alone, for_each_scalar, on_threads_as_ranks};
use crate::{Context, Scalar, Vector};

/// A field whose only current copy is the device's.
fn resident<T: Scalar>(context: &Context, values: Vec<T>) -> Vector<T> {
    let mut field = Vector::from_vec(&context.local(), values).unwrap();
    field.device_address_mut().unwrap();
    field
}

fn label<T: Scalar>(point: &[usize]) -> T {
    let key = point.iter().fold(0, |key, index| 10 * key + index + 1) as f64;
    T::from_parts(key, -key)
}

fn fills_every_ghost<T: Scalar + Element>(context: &Context) {
    for (shape, ghosts, periodic) in crate::testing::GHOSTED_GRIDS {
        let grid = Grid::builder(context, shape).ghosts(ghosts).periodic(periodic).build().unwrap();
        let mut field = resident(context, grid.sample(label::<T>).unwrap());
        grid.exchange(&mut field).unwrap();
        let strides = grid.strides();
        for (position, &found) in field.as_slice().unwrap().iter().enumerate() {
            let image = |d: usize| {
                let local = position / strides[d] % grid.local_shape()[d];
                let index = (grid.owned()[d].start + local) as isize - ghosts[d] as isize;
                let wrapped = index.rem_euclid(shape[d] as isize);
                (periodic[d] || wrapped == index).then_some(wrapped as usize)
            };
            let source: Option<Vec<usize>> = (0..shape.len()).map(image).collect();
            assert_eq!(found, source.map_or(T::ZERO, |source| label(&source)), "{position} of {shape:?}");
        }
    }
}

#[test]
fn every_ghost_and_corner_is_filled() {
    for ranks in [1, 4] {
        on_threads_as_ranks(ranks, |cpu| {
            let context = device_of(cpu.communicator());
            for_each_scalar!(fills_every_ghost(&context));
        });
    }
}

#[test]
fn only_the_faces_for_other_ranks_cross() {
    for ranks in [1, 2] {
        on_threads_as_ranks(ranks, |cpu| {
            let context = device_of(cpu.communicator());
            let builder = Grid::builder(&context, &[20, 10]).ghosts(&[1, 1]).periodic(&[true, true]);
            let grid = builder.ranks(&[0, 1]).build().unwrap();
            let mut field = resident(&context, grid.sample(label::<f64>).unwrap());
            let [first, second] = [(); 2].map(|()| {
                let before = context.counters();
                grid.exchange(&mut field).unwrap();
                context.counters().since(&before)
            });
            // Two faces with their corners leave, and two arrive.
            let [transfers, bytes, launches] = if ranks == 1 { [0, 0, 1] } else { [2, 4 * 12 * 8, 3] };
            for work in [first, second] {
                assert_eq!((work.transfers(), work.transfer_bytes()), (transfers, bytes));
            }
            assert_eq!((second.launches(), second.arrays(), second.device_waits()), (launches, 0, transfers / 2));
        });
    }
}

#[test]
fn a_field_is_exchanged_where_it_is_whatever_the_context_of_the_grid() {
    let grid = Grid::builder(&alone(1), &[2]).ghosts(&[1]).periodic(&[true]).build().unwrap();
    for context in [device(), device()] {
        let mut on_host = Vector::from_vec(&context, vec![0.0, 1.0, 2.0, 0.0]).unwrap();
        grid.exchange(&mut on_host).unwrap();
        assert_eq!(on_host.as_slice().unwrap(), [2.0, 1.0, 2.0, 1.0]);
        assert_eq!(context.counters().transfers(), 0);
        let mut on_device = resident(&context, vec![0.0, 3.0, 4.0, 0.0]);
        grid.exchange(&mut on_device).unwrap();
        assert_eq!(on_device.as_slice().unwrap(), [4.0, 3.0, 4.0, 3.0]);
    }
}

#[test]
fn a_field_of_the_wrong_length_is_an_error_for_its_neighbours_too() {
    let messages = on_threads_as_ranks(2, |cpu| {
        let context = device_of(cpu.communicator());
        let grid = Grid::builder(&context, &[8]).ghosts(&[1]).build().unwrap();
        let mut field = resident(&context, vec![0.0; grid.local_len() - cpu.communicator().rank()]);
        grid.exchange(&mut field).unwrap_err().to_string()
    });
    assert!(messages[0].starts_with("the field of rank 1 does not fit"));
    assert_eq!(messages[1], "a field has 5 entries, but its box of the grid needs 6");
}
