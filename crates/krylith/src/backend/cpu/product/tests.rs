use super::long_rows::{LONGEST_SHORT_ROW, PIECE};
use super::source::Symmetry;
use super::*;
use crate::backend::testing::{assert_product_by_columns, assert_same};
use crate::base::random::hash;
use crate::testing::{Reference, alone, for_each_scalar, values};
use std::ops::Range;

/// The documented order of summation.
fn row_sum<T: Scalar>(terms: Vec<T>) -> T {
    let in_order = |terms: &mut dyn Iterator<Item = T>| terms.fold(T::ZERO, |sum, term| sum + term);
    if terms.len() <= LONGEST_SHORT_ROW {
        return in_order(&mut terms.into_iter());
    }
    in_order(&mut terms.chunks(PIECE).map(|piece| {
        let lane = |lane: usize| in_order(&mut piece.iter().copied().skip(lane).step_by(8));
        ((lane(0) + lane(1)) + (lane(2) + lane(3))) + ((lane(4) + lane(5)) + (lane(6) + lane(7)))
    }))
}

/// Checks one column against the documented order.
fn assert_product<T: Scalar>(executor: &Arc<Executor>, product: &dyn Product<T>, csr: &Csr<T>, extent: Extent) {
    let rows = csr.rows();
    let finite = values::<T>(extent.width.max(rows), 1);
    let old = values::<T>(rows + 3, 2);
    let b = Array::from_vec(executor, values(rows, 3));
    let weights = Array::from_vec(executor, values(rows, 4));
    let mut infinite = finite.clone();
    infinite.iter_mut().step_by(97).skip(1).for_each(|entry| *entry = T::from_real(f64::INFINITY));
    let relax = Finish::Relax { b: &b, weights: &weights };
    for (x, finishes) in
        [(finite, &[Finish::Store, Finish::Add, Finish::Residual { b: &b }, relax][..]), (infinite, &[Finish::Add])]
    {
        let sum = |row: usize| match extent.skipped.binary_search(&(row as u32)) {
            Ok(_) => T::ZERO,
            Err(_) => row_sum(csr.pairs(row).map(|(column, value)| value * x[column as usize]).collect()),
        };
        let sums: Vec<T> = (0..rows).map(sum).collect();
        for &finish in finishes {
            let mut y = Array::from_vec(executor, old.clone());
            product.apply(&Array::from_vec(executor, x.clone()), finish, &mut y).unwrap();
            let finish = finish.try_map(Array::host).unwrap();
            let entry =
                |row: usize| if row < rows { finish.entry(row, 0, 1, sums[row], &x, old[row]) } else { old[row] };
            assert_same(y.host().unwrap(), &(0..old.len()).map(entry).collect::<Vec<_>>());
        }
    }
}

/// Checks a format on three threads, also with several columns and with new values, and returns its bytes.
fn check<T: Scalar>(csr: &Csr<T>, width: usize, choice: &Choice) -> usize {
    let executor = alone(3).executor().clone();
    let has_ghost = |row: &u32| csr.columns_of(*row as usize).iter().any(|&column| column as usize >= width);
    let skipped: Vec<u32> = (0..csr.rows() as u32).filter(has_ghost).collect();
    let extent = Extent { width, skipped: &skipped, block_size: 1 };
    let stored = HostProduct::new(&executor, csr, extent, |_| vec![choice.clone()]).unwrap();
    assert_product(&executor, &stored, csr, extent);
    assert_product_by_columns(&executor, &stored, csr.rows(), width);
    // One entry that no sample sees is enough to end a symmetry.
    let mut changed = csr.clone();
    changed.values_mut().iter_mut().skip(csr.entries() * 2 / 3).take(2).for_each(|value| *value += T::ONE);
    assert_product(
        &executor,
        &*stored.with_values(&Entries::new(&executor, changed.clone())).unwrap(),
        &changed,
        extent,
    );
    stored.format.bytes()
}

/// A grid with `size` unknowns per node. Some entries are zero and some are missing.
fn grid<T: Scalar>(sides: &[usize], size: usize, symmetry: Option<Symmetry>) -> Csr<T> {
    let entry = |row: usize, column: usize| {
        let key = hash(row.min(column) as u64, row.max(column) as u64);
        let value = if key.is_multiple_of(19) { T::ZERO } else { values::<T>(1, key)[0] };
        let below = symmetry.map_or(value + value, |symmetry| symmetry.reflect(value));
        (row == column || !key.is_multiple_of(53)).then_some((column as u32, if column < row { below } else { value }))
    };
    let nodes = Reference::<T>::laplacian(sides, 0.0).0;
    let row = |row: usize| {
        let columns = nodes[row / size].iter().flat_map(|&(node, _)| node * size..(node + 1) * size);
        columns.filter_map(move |column| entry(row, column))
    };
    Csr::from_rows(nodes.len() * size, (0..nodes.len() * size).map(row))
}

/// A rank's view of the rows and columns `owned`: the other columns become ghosts.
fn part<T: Scalar>(csr: &Csr<T>, owned: Range<usize>) -> Csr<T> {
    let local = |column: u32| (column as usize + csr.width() - owned.start) as u32 % csr.width() as u32;
    Csr::from_rows(csr.width(), owned.clone().map(|row| csr.pairs(row).map(|(column, value)| (local(column), value))))
}

const SYMMETRIES: [Option<Symmetry>; 3] = [None, Some(Symmetry::Plain), Some(Symmetry::Hermitian)];

fn diagonals_match<T: Scalar>() {
    let choice = Choice::Diagonals(vec![-37, -1, 0, 1, 37]);
    for symmetry in SYMMETRIES.into_iter().take(2 + usize::from(T::IS_COMPLEX)) {
        let bytes = check(&part(&grid::<T>(&[37, 100], 1, symmetry), 50..3651), 3601, &choice);
        assert_eq!(bytes, 3601 * size_of::<T>() * if symmetry.is_some() { 3 } else { 5 });
    }
    check(&grid::<T>(&[3], 1, Some(Symmetry::Plain)), 3, &choice);
}

#[test]
fn diagonals_give_the_reference_bits() {
    for_each_scalar!(diagonals_match());
}

/// A grid whose coefficients jump every 700 rows. One term is zero, and the last rows are empty.
fn layered<T: Scalar>(sides: &[usize]) -> Csr<T> {
    let rows = Reference::<T>::laplacian(sides, 0.0).0;
    let row = |row: usize| {
        let term = move |&(column, _): &(usize, T)| {
            let key = (row / 700 * 1000 + column).wrapping_sub(row) as u64;
            (column as u32, if column == row + 1 { T::ZERO } else { values::<T>(1, key)[0] })
        };
        rows[row].iter().map(term).take(if row + 40 < rows.len() { 9 } else { 0 })
    };
    Csr::from_rows(rows.len(), (0..rows.len()).map(row))
}

fn stencils_match<T: Scalar>() {
    for (sides, owned) in [([75, 70], 50..5240), ([2100, 2], 0..4200), ([9, 30], 4..200), ([1, 1], 0..1)] {
        let csr = part(&layered::<T>(&sides), owned.clone());
        let bytes = check(&csr, owned.len(), &Choice::Stencils);
        assert!(sides[0] < 75 || bytes < csr.entries() * size_of::<T>() / 5);
    }
}

#[test]
fn stencils_give_the_reference_bits() {
    for_each_scalar!(stencils_match());
}

#[test]
fn stencils_give_way_when_new_values_vary() {
    let (executor, mut csr) = (alone(1).executor().clone(), layered::<f64>(&[100, 30]));
    let extent = Extent { width: csr.width(), skipped: &[], block_size: 1 };
    let constant = build(&executor, &csr, extent).unwrap();
    let varying = values(csr.entries(), 1);
    csr.values_mut().copy_from_slice(&varying);
    assert!(stencils::build(&Source { team: &executor.team, csr: &csr, width: csr.width(), skipped: &[] }).is_none());
    assert_product(&executor, &*constant.with_values(&Entries::new(&executor, csr.clone())).unwrap(), &csr, extent);
}

fn blocks_match<T: Scalar>() {
    for size in blocks::SIZES {
        // Only the middle size is large enough for several tasks.
        let length = if size == 3 { 200 } else { 12 };
        let bytes = |symmetry| {
            let csr = part(&grid::<T>(&[4, length], size, symmetry), 2 * size..(4 * length - 1) * size);
            check(&csr, csr.rows(), &Choice::Blocks(size))
        };
        let whole = bytes(None);
        assert!(bytes(SYMMETRIES[1 + size % 2]) < whole * 4 / 5);
    }
}

#[test]
fn blocks_give_the_reference_bits() {
    for_each_scalar!(blocks_match());
}

/// Unsorted rows with the given lengths.
fn scattered<T: Scalar>(rows: usize, width: usize, length: impl Fn(usize) -> usize) -> Csr<T> {
    let row = |row: usize| {
        let column = move |k: usize| ((hash(5, row as u64) as usize % width + k * 7919) % width) as u32;
        (0..length(row)).map(column).zip(values(length(row), row as u64))
    };
    Csr::from_rows(width, (0..rows).map(row))
}

fn slices_match<T: Scalar>() {
    let uneven = |row: usize| match row {
        5 => LONGEST_SHORT_ROW,
        6 | 700 => LONGEST_SHORT_ROW + 1,
        1100 => 2 * PIECE + 13,
        _ => hash(1, row as u64) as usize % 12,
    };
    check(&scattered::<T>(2501, 9000, uneven), 9000, &Choice::Slices);
    check(&scattered::<T>(2501, 9000, uneven), 8990, &Choice::Slices);
    check(&scattered::<T>(70, 70_000, |row| row % 40), 70_000, &Choice::Slices);
    check(&grid::<T>(&[60, 9], 1, None), 540, &Choice::Slices);
    check(&scattered::<T>(9, 0, |_| 0), 0, &Choice::Slices);
    check(&scattered::<T>(0, 4, |_| 0), 4, &Choice::Slices);
}

#[test]
fn slices_and_long_rows_give_the_reference_bits() {
    for_each_scalar!(slices_match());
}

fn tiny_matches<T: Scalar>() {
    check(&grid::<T>(&[3, 3], 1, None), 9, &Choice::Tiny);
    check(&part(&grid::<T>(&[4, 25], 1, None), 1..99), 98, &Choice::Tiny);
    check(&scattered::<T>(0, 4, |_| 0), 4, &Choice::Tiny);
}

#[test]
fn tiny_matrices_give_the_reference_bits() {
    for_each_scalar!(tiny_matches());
}

#[test]
fn the_choice_follows_the_structure() {
    let context = alone(2);
    let ranked = |csr: &Csr<f64>| {
        Choice::ranked(&Source { team: context.team(), csr, width: csr.width(), skipped: &[] }, 1).remove(0)
    };
    assert_eq!(ranked(&grid(&[30, 30], 1, None)), Choice::Diagonals(vec![-30, -1, 0, 1, 30]));
    assert_eq!(ranked(&layered(&[200, 10])), Choice::Stencils);
    assert_eq!(ranked(&grid(&[6, 6, 6], 3, Some(Symmetry::Plain))), Choice::Blocks(3));
    assert_eq!(ranked(&grid(&[6, 6, 6], 4, None)), Choice::Blocks(4));
    assert_eq!(ranked(&scattered(600, 600, |row| row % 9)), Choice::Slices);
}

#[test]
fn a_row_that_the_sample_misses_leads_to_another_format() {
    let executor = alone(2).executor().clone();
    for size in [1, 3] {
        let regular = grid::<f64>(&[40, 50], size, None);
        let row = |row: usize| {
            let mut pairs: Vec<_> = regular.pairs(row).collect();
            pairs.rotate_left(usize::from(row == 1001));
            pairs
        };
        let csr = Csr::from_rows(regular.width(), (0..regular.rows()).map(row));
        let extent = Extent { width: csr.width(), skipped: &[], block_size: size };
        assert_product(&executor, &*build(&executor, &csr, extent).unwrap(), &csr, extent);
    }
}
