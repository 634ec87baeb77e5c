use super::naming::renumbered;
use super::*;
use crate::methods::edges::Edges;
use crate::methods::hints::{Coordinates, Hints};
use crate::testing::{Reference, assert_close, collect, on_ranks, on_threads_as_ranks, spread, uneven, values};
use crate::{Context, Layout, Operator, Vector};

fn partitioned(a: &Matrix<f64>, hints: &Hints<f64>) -> Option<Repartition> {
    Repartition::new(a, &node_groups(a, hints).unwrap()).unwrap()
}

fn moved(migration: &Migration, given: &Vector<f64>) -> Vector<f64> {
    let mut moved = Vector::zeros(given.context(), &migration.layout).unwrap();
    migration.vector(given, &mut moved).unwrap();
    moved
}

/// Each entry becomes a full block.
fn with_blocks(a: &Reference<f64>, size: usize) -> Reference<f64> {
    let widened = |&(node, value): &(usize, f64)| (node * size..(node + 1) * size).map(move |column| (column, value));
    Reference(a.0.iter().flat_map(|row| vec![row.iter().flat_map(widened).collect(); size]).collect())
}

/// The ghosts of all ranks in the new partition, which must be balanced and in a banded order.
fn ghosts_after(context: &Context, whole: &Reference<f64>) -> usize {
    let ranks = context.communicator();
    let a = whole.spread(context, &uneven(context, whole.0.len(), 1, 3));
    let (moved, _) = partitioned(&a, &Hints::default()).unwrap().migration.matrix(&a).unwrap();
    let local = moved.local().unwrap();
    assert!(local.rows() * ranks.size() <= whole.0.len() * 108 / 100, "a rank has {} rows", local.rows());
    let distance = |row: usize| {
        let owned = local.columns_of(row).iter().map(|&column| column as usize).filter(|&column| column < local.rows());
        owned.map(|column| column.abs_diff(row)).min_by_key(|&distance| distance.wrapping_sub(1)).unwrap_or(0)
    };
    assert!((0..local.rows()).map(distance).sum::<usize>() < local.rows() * local.rows() / 10);
    ranks.total(moved.halo().ghosts.len()).unwrap()
}

#[test]
fn shuffled_grids_are_cut_nearly_as_well_as_into_boxes() {
    // The cuts that boxes would need, in cross-sections.
    for (sides, ranks, cuts) in
        [(&[20, 20, 20][..], 2, 1.0), (&[20, 20, 20], 3, 1.7), (&[20, 20, 20], 8, 3.0), (&[96, 96], 16, 6.0)]
    {
        let grid = Reference::laplacian(sides, 0.0).shuffled(1);
        let of_boxes = 2.0 * cuts * (grid.0.len() / sides[0]) as f64;
        let ghosts = on_threads_as_ranks(ranks, |context| ghosts_after(context, &grid))[0];
        assert!((ghosts as f64) < 1.4 * of_boxes, "{ghosts} ghosts on {ranks} ranks, and boxes have {of_boxes}");
    }
}

#[test]
fn a_long_chain_takes_several_levels() {
    let chain = Reference::laplacian(&[60_000], 0.0).shuffled(1);
    assert!(on_threads_as_ranks(2, |context| ghosts_after(context, &chain))[0] <= 8);
}

#[test]
fn one_way_ties_fixed_rows_and_dense_lines_do_not_hide_the_cut() {
    let grid = Reference::<f64>::laplacian(&[80, 80], 0.0).0;
    let size = grid.len();
    let upwind = |(row, entries): (usize, Vec<(usize, f64)>)| entries.into_iter().filter(move |entry| entry.0 <= row);
    let mut rows: Vec<Vec<_>> = grid.into_iter().enumerate().map(|row| upwind(row).collect()).collect();
    rows.iter_mut().for_each(|row| row.push((size, 1.0)));
    rows.extend((size..size + 2000).map(|row| vec![(row, 1.0)]));
    let odd = Reference(rows).shuffled(1);
    let ghosts = on_threads_as_ranks(4, |context| ghosts_after(context, &odd))[0];
    assert!(ghosts < 350, "{ghosts}");
}

#[test]
fn the_threads_change_nothing() {
    let grid = Reference::laplacian(&[130, 130], 0.0).shuffled(1);
    on_threads_as_ranks(2, |context| {
        let [one, three] = [1, 3].map(|threads| {
            let context = Context::builder().communicator(context.communicator().clone()).threads(threads).build();
            partitioned(&grid.matrix(&context.unwrap()), &Hints::default()).unwrap().migration.sources
        });
        assert_eq!(one, three);
    });
}

#[test]
fn ranks_leave_a_graph_without_a_good_cut_as_it_is() {
    let random = Reference::<f64>::random(3000, 16, 1);
    on_ranks(|context| assert!(partitioned(&random.matrix(context), &Hints::default()).is_none()));
}

#[test]
fn only_a_bad_order_has_large_halos() {
    let grid = Reference::<f64>::laplacian(&[26, 26, 26], 0.0);
    let mut bordered = grid.clone();
    bordered.0[0] = (0..grid.0.len()).map(|column| (column, 1.0)).collect();
    let shuffled = grid.shuffled(1);
    for ranks in [2, 5, 32] {
        on_threads_as_ranks(ranks, |context| {
            let verdicts = [&grid, &bordered, &shuffled].map(|a| has_large_halos(&a.matrix(context)).unwrap());
            assert_eq!(verdicts, [false, false, true], "on {ranks} ranks");
        });
    }
}

#[test]
fn ranks_carry_matrices_vectors_and_hints_by_whole_blocks() {
    let whole = with_blocks(&Reference::laplacian(&[40, 40], 0.5).shuffled(1), 3);
    let size = whole.0.len();
    on_ranks(|context| {
        let layout = Layout::even(context.communicator(), size, 3).unwrap();
        let a = whole.spread(context, &layout).with_block_size(3).unwrap();
        let x = spread(context, &layout, &values(size, 2));
        let points: Vec<[f64; 3]> = layout.owned().step_by(3).map(|row| [row as f64, 0.5, 0.0]).collect();
        let hints = Hints {
            near_null: [x.duplicate().unwrap()].into(),
            coordinates: Some(Coordinates::from_points(&points, 2)),
            fields: Some(layout.owned().map(|row| row as u32).collect()),
            block_sizes: Some([1, 2].repeat(points.len()).into()),
            ..Hints::default()
        };
        let Some(Repartition { migration, .. }) = partitioned(&a, &hints) else {
            return assert_eq!(layout.ranks(), 1);
        };
        let (matrix, plan) = migration.matrix(&a).unwrap();
        assert_eq!(plan.values(&migration, &a).unwrap(), matrix.local().unwrap().values());
        let mut image = matrix.zero_vector().unwrap();
        matrix.apply(&moved(&migration, &x), &mut image).unwrap();
        let mut y = a.zero_vector().unwrap();
        migration.vector_back(&image, &mut y).unwrap();
        assert_close(&collect(&y), &whole.times(&collect(&x)), 1e-14);

        let sources = &migration.sources;
        assert!(sources.chunks(3).all(|node| node[0] % 3 == 0 && node == [node[0], node[0] + 1, node[0] + 2]));
        let hints = migration.hints(&a, &hints).unwrap();
        assert_eq!(hints.near_null[0].as_slice().unwrap(), moved(&migration, &x).as_slice().unwrap());
        assert!(hints.fields.unwrap().iter().map(|&label| label as usize).eq(sources.iter().copied()));
        let expected: Vec<f64> = sources.iter().step_by(3).flat_map(|&row| [row as f64, 0.5]).collect();
        assert_eq!(*hints.coordinates.unwrap().values, expected);
        assert_eq!(*hints.block_sizes.unwrap(), [1, 2].repeat(sources.len() / 3));
    });
}

#[test]
fn unknowns_at_one_point_stay_together() {
    let whole = with_blocks(&Reference::laplacian(&[40, 40], 0.0).shuffled(1), 2);
    on_threads_as_ranks(2, |context| {
        let a = whole.matrix(context);
        let points: Vec<[f64; 3]> = a.layout().owned().map(|row| [(row / 2) as f64; 3]).collect();
        let hints = Hints { coordinates: Some(Coordinates::from_points(&points, 2)), ..Hints::default() };
        let sources = partitioned(&a, &hints).unwrap().migration.sources;
        assert!(sources.chunks(2).all(|node| node[0] % 2 == 0 && node[1] == node[0] + 1));
    });
}

#[test]
fn the_vertices_of_a_gradient_follow_their_edges() {
    let grid = Reference::<f64>::laplacian(&[30, 30], 0.0).shuffled(1);
    let ends = |(from, row): (usize, &Vec<(usize, f64)>)| Vec::from_iter(row.iter().map(|entry| [from, entry.0]));
    let mut edges: Vec<[usize; 2]> = grid.0.iter().enumerate().flat_map(ends).filter(|[from, to]| from < to).collect();
    edges.sort_by_key(|&[from, to]| crate::base::random::hash(from as u64, to as u64));
    on_threads_as_ranks(3, |context| {
        let own = edges.iter().enumerate().filter(|_| context.communicator().rank() == 0);
        let triplets = own.flat_map(|(edge, &[from, to])| [(edge, from, -1.0), (edge, to, 1.0)]);
        let gradient = Matrix::from_triplets(context, (edges.len(), grid.0.len()), triplets).unwrap();
        let a = gradient.multiply(&gradient.transpose().unwrap()).unwrap();
        let heights = values::<f64>(grid.0.len(), 1)[gradient.column_layout().owned()].into();
        let given = Edges::new(gradient, Coordinates { values: heights, dimension: 1 }).unwrap();
        let rises = |Edges { gradient, vertices }: &Edges<f64>| {
            let mut rises = gradient.zero_vector().unwrap();
            gradient.apply(&Vector::from_vec(context, vertices.values.to_vec()).unwrap(), &mut rises).unwrap();
            rises
        };
        let hints = Hints { edges: Some(given.clone()), ..Hints::default() };
        let migration = partitioned(&a, &hints).unwrap().migration;
        let carried = migration.hints(&a, &hints).unwrap().edges.unwrap();
        assert_eq!(collect(&rises(&carried)), collect(&moved(&migration, &rises(&given))));
        assert!(carried.gradient.halo().ghosts.len() < 80);
    });
}

#[test]
fn texts_name_the_given_rows() {
    for (text, expected) in [
        ("row 3 is empty (2 more rows are like it)", "row 103 is empty (2 more rows are like it)"),
        ("block (rows 4 to 6) at iteration 7\none in row 1", "block (rows 104 to 106) at iteration 7\none in row 101"),
        ("narrow 5, row 0, row ", "narrow 5, row 0, row "),
        ("a part, counting its own rows: row 2", "a part, counting its own rows as repartitioned: row 2"),
    ] {
        assert_eq!(renumbered(text, |row| row + 100), expected);
    }
}
