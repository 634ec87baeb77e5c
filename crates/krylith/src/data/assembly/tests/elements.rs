use super::{Mesh, assert_entries, assert_invalid, meshes};
use crate::testing::{alone, bits, collect, for_each_scalar, on_ranks, uneven};
use crate::{Assembly, Context, ElementAssembly, Layout, Reuse, Scalar, Solver};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn sums_in_order<T: Scalar>(context: &Context, mesh: &Mesh) {
    let layout = uneven(context, mesh.len(), mesh.block_size, 1);
    let all = 0..mesh.elements.len();
    let own = uneven(context, all.len(), 1, 2).owned();
    let builder = || ElementAssembly::builder(context, &layout).block_size(mesh.block_size).skip_negative_indices();
    let plan = builder().build(&mesh.elements[own.clone()]).unwrap();
    let add = |out: &mut [T], values: Vec<T>| {
        assert_eq!(out.len(), values.len());
        out.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    };
    let expected = [1, 2].map(|seed| mesh.sum::<T>(all.clone(), seed));
    let slice = |seed| Vec::from_iter(own.clone().flat_map(|element| mesh.matrix::<T>(element, seed)));

    let first = plan.matrix(|element, out| add(out, mesh.matrix(own.start + element, 1))).unwrap();
    assert_eq!((first.block_size(), first.entry_count()), (mesh.block_size, expected[0].len()));
    let mut a = first.clone();
    plan.refill_from_slice(&mut a, &slice(2)).unwrap();
    assert_entries(&a, &expected[1]);
    assert!(std::ptr::eq(a.halo(), first.halo()));
    assert_entries(&first, &expected[0]);

    let dropping = builder().drop_off_rank().build(&mesh.elements).unwrap();
    dropping.refill(&mut a, |element, out| add(out, mesh.matrix(element, 1))).unwrap();
    assert_entries(&a, &expected[0]);

    // Some of the elements, on the pattern of all.
    let some = own.start.min(all.end / 2)..own.end.min(all.end / 2);
    let part = ElementAssembly::on_pattern_of(&a).skip_negative_indices().build(&mesh.elements[some.clone()]).unwrap();
    part.refill(&mut a, |element, out| add(out, mesh.matrix(some.start + element, 2))).unwrap();
    let mut padded = mesh.sum(0..all.end / 2, 2);
    expected[0].keys().for_each(|&place| _ = padded.entry(place).or_insert(T::ZERO));
    assert_entries(&a, &padded);

    let loads = Vec::from_iter(own.clone().flat_map(|element| mesh.load::<T>(element)));
    let by_closure = plan.vector(|element, out| add(out, mesh.load(own.start + element)));
    for b in [by_closure, plan.vector_from_slice(&loads)] {
        assert_eq!(bits(&collect(&b.unwrap())), bits(&mesh.sum_loads::<T>()));
    }
}

#[test]
fn ranks_sum_elements_in_their_order() {
    on_ranks(|context| {
        meshes().iter().for_each(|mesh| sums_in_order::<f64>(context, mesh));
        for_each_scalar!(sums_in_order(context, &Mesh::random(15, 3, 20, 4)));
    });
}

#[test]
fn threads_give_the_same_bits() {
    let context = alone(3);
    meshes().iter().for_each(|mesh| sums_in_order::<f64>(&context, mesh));
}

#[test]
fn many_batches_evaluate_each_element_once() {
    // The first is cut by its values, and the second by its number of elements.
    for mesh in [Mesh::random(200, 3, 700, 12), Mesh::random(3000, 1, 70_000, 1)] {
        let expected = mesh.sum::<f64>(0..mesh.elements.len(), 1);
        for context in [alone(1), alone(3)] {
            let layout = Layout::even(context.communicator(), mesh.len(), 1).unwrap();
            let builder = ElementAssembly::builder(&context, &layout).block_size(mesh.block_size);
            let plan = builder.skip_negative_indices().build(&mesh.elements).unwrap();
            let calls = AtomicUsize::new(0);
            let a = plan.matrix(|element, out: &mut [f64]| {
                assert!(out.iter().all(|&value| value == 0.0));
                calls.fetch_add(1, Relaxed);
                out.copy_from_slice(&mesh.matrix(element, 1));
            });
            assert_entries(&a.unwrap(), &expected);
            assert_eq!(calls.into_inner(), mesh.elements.len());
            let slice = Vec::from_iter((0..mesh.elements.len()).flat_map(|element| mesh.matrix::<f64>(element, 1)));
            assert_entries(&plan.matrix_from_slice(&slice).unwrap(), &expected);
        }
    }
}

#[test]
fn ranks_refresh_a_solver_with_refilled_values() {
    on_ranks(|context| {
        let layout = Layout::even(context.communicator(), 40, 1).unwrap();
        let springs = layout.owned().map(|node| [node as i64 - 1, node as i64]);
        let plan = ElementAssembly::builder(context, &layout).skip_negative_indices().build(springs).unwrap();
        let mut a = plan.matrix(|_, k| k.copy_from_slice(&[1.0, -1.0, -1.0, 1.0])).unwrap();
        let b = a.vector_from(&Vec::from_iter(layout.owned().map(|row| f64::from(row == 39)))).unwrap();
        let mut solver = Solver::builder(&a).build().unwrap();
        plan.refill(&mut a, |_, k| k.copy_from_slice(&[4.0, -4.0, -4.0, 4.0])).unwrap();
        solver.update(&a, Reuse::Refresh).unwrap();
        let mut x = a.zero_vector().unwrap();
        solver.solve(&b, &mut x).unwrap();
        assert!((collect(&x)[39] - 10.0).abs() < 1e-5);
    });
}

#[test]
fn ranks_name_a_bad_element_and_keep_the_matrix() {
    on_ranks(|context| {
        let last = context.communicator().rank() + 1 == context.communicator().size();
        let layout = Layout::even(context.communicator(), 8, 2).unwrap();
        let on_last = |elements: &[[i32; 2]]| if last { elements.to_vec() } else { Vec::new() };
        let builder = || ElementAssembly::builder(context, &layout);
        let outside = builder().build(on_last(&[[0, 1], [2, -1]]));
        assert_invalid(outside.as_ref().map_err(Clone::clone), "element index 1");
        assert_invalid(outside, "node index -1 is outside 0..8");
        assert_invalid(builder().block_size(2).build(on_last(&[[0, 4]])), "node index 4 is outside 0..4");
        assert_invalid(builder().block_size(0).build(on_last(&[])), "block size 0");

        let plan = builder().build(on_last(&[[0, 1], [1, 7], [6, 7]])).unwrap();
        let mut a = plan.matrix(|_, k| k.fill(1.0)).unwrap();
        let before = a.clone();
        let poisoned = |element: usize, k: &mut [f64]| k[1] = if element == 1 { f64::NAN } else { 0.0 };
        assert_invalid(plan.refill(&mut a, poisoned), "element index 1");
        assert_invalid(plan.refill(&mut a, poisoned), "row 2, column 8 is NaN");
        assert_invalid(plan.matrix(poisoned), "element index 1");
        assert_invalid(plan.vector(poisoned), "element index 1");
        assert_invalid(plan.refill(&mut a, |_, k| k.fill(f64::MAX)), "row 2, column 2 is inf");
        let short = if last { &[1.0; 11][..] } else { &[] };
        assert_invalid(plan.refill_from_slice(&mut a, short), "11 values were given, but the elements have 12");
        assert!(std::ptr::eq(a.entries(), before.entries()));

        assert_invalid(ElementAssembly::on_pattern_of(&a).build(on_last(&[[0, 7]])), "row 1, column 8 is outside");
        assert_invalid(ElementAssembly::on_pattern_of(&a).build(on_last(&[[2, 2]])), "row 3, column 3 is outside");
        assert_invalid(ElementAssembly::on_pattern_of(&a).block_size(2).build(on_last(&[])), "dense blocks");
        let mut empty = Assembly::new(context, &layout).into_matrix().unwrap();
        assert_invalid(plan.refill(&mut empty, |_, k| k.fill(1.0)), "another pattern");
    });
}
