use super::{Entries, Mesh, assert_entries, assert_invalid, meshes};
use crate::base::random::hash;
use crate::testing::{alone, bits, collect, for_each_scalar, on_ranks, uneven, values};
use crate::{Assembly, Complex, Context, Layout, Matrix, Scalar};
use std::ops::Range;

/// Every other element goes by nodes.
fn add_elements<T: Scalar>(assembly: Assembly<T>, mesh: &Mesh, elements: Range<usize>, seed: u64) -> Matrix<T> {
    let mut assembly = assembly.skip_negative_indices();
    for element in elements {
        let nodes = &mesh.elements[element];
        let unknowns = mesh.unknowns(element);
        match element % 2 {
            0 => assembly.add_block(&unknowns, &unknowns, &mesh.matrix(element, seed)),
            _ => assembly.add_node_block(nodes, nodes, &mesh.matrix(element, seed)),
        }
    }
    assembly.into_matrix().unwrap()
}

fn sums_in_order<T: Scalar>(context: &Context, mesh: &Mesh) {
    let layout = uneven(context, mesh.len(), mesh.block_size, 1);
    let all = 0..mesh.elements.len();
    let own = uneven(context, all.len(), 1, 2).owned();
    let new = || Assembly::<T>::new(context, &layout).with_block_size(mesh.block_size);
    let a = add_elements(new(), mesh, own.clone(), 1);
    let expected = mesh.sum(all.clone(), 1);
    assert_eq!((a.block_size(), a.entry_count()), (mesh.block_size, expected.len()));
    let again = add_elements(Assembly::on_pattern_of(&a), mesh, own.clone(), 2);
    assert_entries(&again, &mesh.sum(all.clone(), 2));
    assert!(std::ptr::eq(a.halo(), again.halo()));
    assert_entries(&a, &expected);
    assert_entries(&add_elements(new().drop_off_rank(), mesh, all.clone(), 1), &expected);

    let own_first = own.clone().chain(0..own.start).chain(own.end..all.end);
    assert_entries(&add_elements(new().own_entries_first(), mesh, own.clone(), 1), &mesh.sum(own_first, 1));

    let mut load = new().skip_negative_indices();
    for element in own {
        match element % 2 {
            0 => load.add_entries(&mesh.unknowns(element), &mesh.load(element)),
            _ => load.add_node_entries(&mesh.elements[element], &mesh.load(element)),
        }
    }
    let mut b = a.zero_vector().unwrap();
    load.apply_to(&mut b).unwrap();
    assert_eq!(bits(&collect(&b)), bits(&mesh.sum_loads::<T>()));
}

#[test]
fn ranks_sum_blocks_in_the_order_of_the_calls() {
    on_ranks(|context| {
        meshes().iter().for_each(|mesh| sums_in_order::<f64>(context, mesh));
        for_each_scalar!(sums_in_order(context, &Mesh::random(15, 3, 20, 4)));
    });
}

/// The rows fill several tasks, and two of the waves that free old values.
#[test]
fn threads_give_the_same_bits() {
    sums_in_order::<Complex<f32>>(&alone(3), &Mesh::random(4500, 2, 1500, 3));
}

/// Runs of rows are given together and apart, so that they share chunks and then part.
#[test]
fn ranks_mix_insertions_and_additions_of_any_shape() {
    const HEIGHT: usize = 30;
    const WIDTH: usize = 700;
    const CALLS: usize = 1500;
    on_ranks(|context| {
        let own = uneven(context, CALLS, 1, 5).owned();
        let assemble = |mut assembly: Assembly<f64>| {
            let mut expected = Entries::new();
            for call in 0..CALLS {
                let draw = |k: usize| hash(call as u64, k as u64) as usize;
                let rows = Vec::from_iter((0..1 + draw(0) % 4).map(|k| (draw(1) % 10 * 3 + k) % HEIGHT));
                let columns = Vec::from_iter((0..[1, 1, 3, 20][draw(2) % 4]).map(|k| draw(9 + k) % WIDTH));
                let block = values::<f64>(rows.len() * columns.len(), call as u64);
                let inserts = draw(3) % 3 == 0;
                match (own.contains(&call), block.len(), inserts) {
                    (false, ..) => {}
                    (_, 1, true) => assembly.insert(rows[0], columns[0], block[0]),
                    (_, 1, false) => assembly.add(rows[0], columns[0], block[0]),
                    (_, _, true) => assembly.insert_block(&rows, &columns, &block),
                    (_, _, false) => assembly.add_block(&rows, &columns, &block),
                }
                for (at, value) in block.into_iter().enumerate() {
                    let entry = expected.entry((rows[at / columns.len()], columns[at % columns.len()])).or_default();
                    *entry = if inserts { value } else { *entry + value };
                }
            }
            let a = assembly.into_matrix().unwrap();
            assert_entries(&a, &expected);
            a
        };
        let rows = uneven(context, HEIGHT, 1, 3);
        let a = assemble(Assembly::new(context, &rows).with_columns(&uneven(context, WIDTH, 1, 4)));
        assemble(Assembly::on_pattern_of(&a));
    });
}

#[test]
fn many_single_entries_in_no_order_keep_theirs() {
    const ROWS: usize = 2100;
    let context = alone(1);
    let mut assembly = Assembly::new(&context, &Layout::even(context.communicator(), ROWS, 1).unwrap());
    let mut expected = Entries::new();
    for (call, value) in values::<f64>(40_000, 1).into_iter().enumerate() {
        let row = hash(1, call as u64) as usize % ROWS;
        let column = hash(2, call as u64) as usize % 5;
        let entry = expected.entry((row, column)).or_default();
        if call % 7 == 0 {
            assembly.insert(row, column, value);
            *entry = value;
        } else {
            assembly.add(row, column, value);
            *entry += value;
        }
    }
    assert_entries(&assembly.into_matrix().unwrap(), &expected);
}

#[test]
fn a_lone_minus_zero_keeps_its_sign() {
    let a = Matrix::from_triplets(&alone(1), (1, 2), [(0, 0, -0.0), (0, 1, 0.0)]).unwrap();
    assert_entries(&a, &Entries::from([((0, 0), -0.0), ((0, 1), 0.0)]));
}

#[test]
fn ranks_refuse_one_ranks_bad_block() {
    on_ranks(|context| {
        let last = context.communicator().rank() + 1 == context.communicator().size();
        let layout = Layout::even(context.communicator(), 8, 2).unwrap();
        let new = || Assembly::<f64>::new(context, &layout).with_block_size(2);
        let mut diagonal = new();
        layout.owned().for_each(|row| diagonal.add(row, row, 1.0));
        let a = diagonal.into_matrix().unwrap();
        let attempt = |mut assembly: Assembly<f64>, call: &dyn Fn(&mut Assembly<f64>)| {
            if last {
                call(&mut assembly);
            }
            assembly.into_matrix()
        };
        let known = || Assembly::on_pattern_of(&a);
        assert_invalid(attempt(known(), &|k| k.add_block(&[0], &[0, 1], &[1.0; 2])), "row 1, column 2 is outside");
        assert_invalid(attempt(known(), &|k| k.add(7, 0, 1.0)), "row 8, column 1 is outside");
        assert_invalid(attempt(known(), &|k| k.add(2, 2, f64::NAN)), "row 3, column 3 is NaN");
        assert_invalid(attempt(new(), &|k| k.add_node_block(&[4], &[0], &[1.0; 4])), "node index 4 is outside 0..4");
        assert_invalid(attempt(new(), &|k| k.add_block(&[3], &[8], &[1.0])), "at row index 3: column index 8");
        assert_invalid(attempt(new(), &|k| k.add_node_block(&[0], &[0], &[1.0])), "2 rows and 2 columns has 1 values");
        assert_invalid(attempt(new(), &|k| k.add_entries(&[0], &[1.0; 2])), "1 rows has 2 values");
        assert_invalid(new().with_block_size(3).into_matrix(), "block size 3");
        let mut late = new();
        late.add(0, 0, 1.0);
        assert_invalid(late.with_columns(&layout).into_matrix(), "before any entry");
        if layout.ranks() > 1 {
            assert_invalid(if last { known() } else { new() }.into_matrix(), "disagree");
        }
    });
}
