#[cfg(feature = "opencl")]
mod device;

use super::*;
use crate::base::dense::Inverter;
use crate::data::operator::Node;
use crate::methods::schwarz::{Decomposition, Schwarz, Solvers};
use crate::testing::{
    Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values,
};
use crate::{Complex, Context};
use std::collections::BTreeSet;

const OPS: [Op; 3] = [Op::Plain, Op::Transpose, Op::Adjoint];

const BY_RANK: Decomposition = Decomposition { subdomains: 1, overlap: 0, symmetric: false };

fn ilu0<T: Scalar>(a: &Matrix<T>, decomposition: Decomposition) -> Result<Node<T>> {
    Ok(Box::new(Schwarz::new(a, decomposition, Solvers::Factors(&|local| Ok(Box::new(Incomplete::lu(local, 0, 0)?))))?))
}

fn ic0<T: Scalar>(a: &Matrix<T>, decomposition: Decomposition) -> Result<Node<T>> {
    Ok(Box::new(Schwarz::new(a, decomposition, Solvers::Factors(&|local| Ok(Box::new(Incomplete::cholesky(local)?))))?))
}

fn dense<T: Scalar>(rows: &[&[f64]]) -> Reference<T> {
    let row =
        |row: &&[f64]| row.iter().enumerate().filter(|e| *e.1 != 0.0).map(|(j, &v)| (j, T::from_real(v))).collect();
    Reference(rows.iter().map(row).collect())
}

fn scaled<T: Scalar>(a: &Reference<T>, factor: f64) -> Reference<T> {
    Reference(a.0.iter().map(|row| row.iter().map(|&(j, value)| (j, value.times(factor))).collect()).collect())
}

/// The Hermitian matrix with this lower triangle.
fn hermitian<T: Scalar>(a: &Reference<T>) -> Reference<T> {
    let rows = a.0.iter().zip(a.form(Op::Adjoint).0).enumerate().map(|(i, (own, mirrored))| {
        let lower = own.iter().filter(|e| e.0 <= i).map(|&(j, v)| (j, if j == i { T::from_real(v.real()) } else { v }));
        lower.chain(mirrored.into_iter().filter(|e| e.0 > i)).collect()
    });
    Reference(rows.collect())
}

/// The product L U of ILU(0) on the rows and columns `kept`, by dense right-looking elimination:
/// the matrix plus all the fill that is dropped.
fn product_of_factors<T: Scalar>(a: &Reference<T>, kept: &[usize], b: usize) -> Vec<T> {
    let (n, mut blocks) = (kept.len(), BTreeSet::new());
    let mut work = vec![T::ZERO; n * n];
    for (i, &row) in kept.iter().enumerate() {
        for (j, value) in a.0[row].iter().filter_map(|&(j, value)| Some((kept.binary_search(&j).ok()?, value))) {
            work[i * n + j] = value;
            blocks.extend([(i / b, j / b), (i / b, i / b)]);
        }
    }
    let mut product = work.clone();
    for k in (0..n).step_by(b) {
        let mut inverse: Vec<T> = (0..b * b).map(|at| work[(k + at / b) * n + k + at % b]).collect();
        assert!(Inverter::default().invert(b, &mut inverse));
        for i in (k + b..n).filter(|i| blocks.contains(&(i / b, k / b))) {
            for j in (k + b..n).filter(|j| blocks.contains(&(k / b, j / b))) {
                let term = |at: usize| work[i * n + k + at / b] * inverse[at] * work[(k + at % b) * n + j];
                let update = (0..b * b).map(term).fold(T::ZERO, |sum, term| sum + term);
                if blocks.contains(&(i / b, j / b)) { work[i * n + j] -= update } else { product[i * n + j] += update }
            }
        }
    }
    product
}

/// The whole preconditioner, for the ranks of `matrix`.
fn schwarz<T: Scalar>(a: &Reference<T>, matrix: &Matrix<T>, overlap: Decomposition) -> Reference<T> {
    let (layout, b, mut rows) = (matrix.layout(), matrix.block_size(), vec![Vec::new(); a.0.len()]);
    for owned in (0..layout.ranks()).map(|rank| layout.owned_by(rank)) {
        let mut kept: BTreeSet<usize> = owned.clone().collect();
        for _ in 0..overlap.overlap {
            let reached: Vec<_> = kept.iter().flat_map(|&i| &a.0[i]).map(|entry| entry.0 / b * b).collect();
            kept.extend(reached.into_iter().flat_map(|first| first..first + b));
        }
        let kept = Vec::from_iter(kept);
        let mut inverse = product_of_factors(a, &kept, b);
        assert!(Inverter::default().invert(kept.len(), &mut inverse));
        for (i, &row) in kept.iter().enumerate().filter(|(_, row)| overlap.symmetric || owned.contains(row)) {
            rows[row].extend(kept.iter().copied().zip(inverse[i * kept.len()..].iter().copied()));
        }
    }
    Reference(rows)
}

fn applied<T: Scalar>(m: &dyn Operator<T>, op: Op, a: &Matrix<T>, x: &[T]) -> Vec<T> {
    let mut y = spread(a.context(), a.layout(), &vec![T::from_real(f64::NAN); x.len()]);
    m.apply_op(op, &spread(a.context(), a.layout(), x), &mut y).unwrap();
    collect(&y)
}

/// Checks every form, before and after new values. Without a block size it is IC(0).
fn check<T: Scalar>(context: &Context, a: &Reference<T>, block: Option<usize>, overlap: Decomposition) {
    let (n, size) = (a.0.len(), block.unwrap_or(1));
    let place = |a: &Reference<T>| a.spread(context, &uneven(context, n, size, 6)).with_block_size(size).unwrap();
    let (matrix, x) = (place(a), values(n, 9));
    let mut m = if block.is_some() { ilu0(&matrix, overlap) } else { ic0(&matrix, overlap) }.unwrap();
    let expected = schwarz(a, &matrix, overlap);
    for factor in [1.0, -3.0] {
        for op in OPS {
            let expected = scaled(&expected, 1.0 / factor).form(op).times(&x);
            assert_close(&applied(&*m, op, &matrix, &x), &expected, 200.0 * T::EPSILON);
        }
        assert!(m.notes().is_empty());
        m.refresh(&place(&scaled(a, -3.0))).unwrap();
    }
}

fn every_block_size<T: Scalar>(context: &Context) {
    for block in 1..=5 {
        check(context, &Reference::<T>::random(8 * block.max(3), 4, 7), Some(block), BY_RANK);
    }
}

#[test]
fn ilu_is_exact_by_scalars_and_by_blocks() {
    for_each_scalar!(every_block_size(&alone(2)));
    for block in [6, 7] {
        check(&alone(1), &Reference::<f64>::random(5 * block, 2, 3), Some(block), BY_RANK);
    }
    // Dense blocks are copied by a shorter way, and a grid's rows share their indices.
    let nodes = Reference::<f64>::laplacian(&[4, 4], 0.5);
    let row = |i: usize| {
        let entries = nodes.0[i / 3].iter().flat_map(|&(node, value)| (0..3).map(move |j| (3 * node + j, value)));
        entries.map(|(j, value)| (j, if j % 3 == i % 3 { value } else { value / (7 + j + i % 2) as f64 })).collect()
    };
    check(&alone(1), &Reference((0..48).map(row).collect()), Some(3), BY_RANK);
}

fn definite<T: Scalar>(context: &Context) {
    check(context, &hermitian(&Reference::<T>::random(30, 8, 2)), None, BY_RANK);
}

#[test]
fn ic_is_exact_for_positive_and_negative_definite_matrices() {
    for_each_scalar!(definite(&alone(2)));
}

#[test]
fn ranks_overlap_in_restricted_and_symmetric_form() {
    on_ranks(|context| {
        let a = Reference::<Complex<f64>>::random(24, 3, 5);
        for (layers, symmetric) in [(0, false), (1, false), (1, true), (2, false), (30, true)] {
            check(context, &a, Some(1 + layers % 2), Decomposition { overlap: layers, symmetric, ..BY_RANK });
        }
        check(context, &hermitian(&a), None, Decomposition { overlap: 1, symmetric: true, ..BY_RANK });
    });
}

fn dense_rows_and_columns(context: &Context) {
    let n = 140;
    let row = |i: usize| -> Vec<usize> {
        if i == 0 || i == n - 2 { (0..n).collect() } else { Vec::from_iter(BTreeSet::from([0, i, n - 2])) }
    };
    let value = |i: usize, j: usize| if i == j { 400.0 } else { 1.0 / (1 + (i + j) % 3) as f64 };
    let a = Reference((0..n).map(|i| row(i).into_iter().map(|j| (j, value(i, j))).collect()).collect());
    let (matrix, x) = (a.matrix(context), values(n, 1));
    let inverts = |m: Result<Node<f64>>, block| {
        let product = product_of_factors(&a, &Vec::from_iter(0..n), block);
        let b: Vec<f64> = product.chunks(n).map(|row| row.iter().zip(&x).map(|(a, x)| a * x).sum()).collect();
        assert_close(&applied(&*m.unwrap(), Op::Plain, &matrix, &b), &x, 1e-13);
    };
    inverts(ilu0(&matrix, BY_RANK), 1);
    inverts(ic0(&matrix, BY_RANK), 1);
    inverts(ilu0(&matrix.clone().with_block_size(2).unwrap(), BY_RANK), 2);
}

#[test]
fn dense_rows_and_columns_are_searched_not_scanned() {
    dense_rows_and_columns(&alone(1));
}

fn missing_diagonal_entry(context: &Context) {
    check(context, &dense::<f64>(&[&[2.0, 0.0, 1.0], &[0.0, 3.0, 1.0], &[1.0, 1.0, 0.0]]), Some(1), BY_RANK);
}

#[test]
fn elimination_may_fill_a_missing_diagonal_entry() {
    missing_diagonal_entry(&alone(1));
}

fn breakdown(context: &Context) {
    let kershaw = dense::<f64>(&[
        &[3.0, -2.0, 0.0, 2.0],
        &[-2.0, 3.0, -2.0, 0.0],
        &[0.0, -2.0, 3.0, -2.0],
        &[2.0, 0.0, -2.0, 3.0],
    ]);
    let x = values(4, 1);
    let results = [1.0, -1.0, 2f64.powi(-900), 2f64.powi(900)].map(|factor| {
        let a = scaled(&kershaw, factor).matrix(context);
        let mut m = ic0(&a, BY_RANK).unwrap();
        assert_eq!(m.notes(), ["IC(0) broke down, so its diagonal was shifted by 2.50e-1 times itself"]);
        let y: Vec<f64> = applied(&*m, Op::Plain, &a, &x).iter().map(|y| y * factor).collect();
        let mut dominant = kershaw.clone();
        dominant.0.iter_mut().flatten().filter(|entry| entry.1 == 3.0).for_each(|entry| entry.1 = 5.0);
        m.refresh(&dominant.matrix(context)).unwrap();
        assert!(m.notes().is_empty());
        y
    });
    assert!(results.iter().all(|y| bits(y) == bits(&results[0])));
    assert!(results[0].iter().zip(&x).map(|(y, x)| y * x).sum::<f64>() > 0.0);
}

#[test]
fn ic_shifts_after_a_breakdown_at_any_scale_and_says_so() {
    breakdown(&alone(1));
}

fn notes_and_errors(context: &Context, overlap: Decomposition) {
    let with_tail = |tail: &[&[f64]]| {
        let mut a = Reference::<f64>::laplacian(&[26], 0.0);
        a.0.extend(dense::<f64>(tail).0.into_iter().map(|row| row.into_iter().map(|(j, v)| (26 + j, v)).collect()));
        a.matrix(context)
    };
    let failure = |outcome: Result<Node<f64>>, reason, row: usize| {
        let error = outcome.err().unwrap();
        assert_eq!((error.kind(), error.row()), (ErrorKind::NotSolved(reason), Some(row)));
        assert!(error.to_string().starts_with(&format!("row {}: ", row + 1)));
    };
    let (singular, hollow) = (with_tail(&[&[1.0, 1.0], &[1.0, 1.0]]), with_tail(&[&[0.0, 1.0], &[1.0, 1.0]]));
    failure(ilu0(&singular, overlap), Reason::ZeroPivot, 27);
    failure(ilu0(&hollow, overlap), Reason::MissingDiagonal, 26);
    failure(ic0(&hollow, overlap), Reason::MissingDiagonal, 26);
    failure(ilu0(&with_tail(&[&[1e-200, 1e200], &[1.0, 1.0]]), overlap), Reason::NonFinite, 26);
    failure(ic0(&with_tail(&[&[1.0, 1e9], &[1e9, 1.0]]), overlap), Reason::IndefiniteMatrix, 27);
    assert!(ic0(&singular, overlap).unwrap().notes()[0].contains("9.77e-4"));
    if let Ok(blocked) = singular.with_block_size(2) {
        failure(ilu0(&blocked, overlap), Reason::SingularBlock, 26);
    }
}

#[test]
fn ranks_share_notes_and_errors_with_global_rows() {
    on_ranks(|context| notes_and_errors(context, Decomposition { overlap: 2, ..BY_RANK }));
}

/// `a` with a stored zero wherever the level of fill, found by dense elimination, is at most `most`.
fn filled<T: Scalar>(a: &Reference<T>, block: usize, most: usize) -> Reference<T> {
    let nodes = a.0.len() / block;
    let mut levels = vec![vec![usize::MAX / 4; nodes]; nodes];
    for (i, row) in a.0.iter().enumerate() {
        row.iter().for_each(|&(j, _)| levels[i / block][j / block] = 0);
    }
    for k in 0..nodes {
        for i in k + 1..nodes {
            for j in k + 1..nodes {
                if levels[i][k] <= most && levels[k][j] <= most {
                    levels[i][j] = levels[i][j].min(levels[i][k] + levels[k][j] + 1);
                }
            }
        }
    }
    let value = |i: usize, j: usize| a.0[i].iter().find(|entry| entry.0 == j).map_or(T::ZERO, |entry| entry.1);
    let row =
        |i: usize| (0..a.0.len()).filter(|j| levels[i / block][j / block] <= most).map(|j| (j, value(i, j))).collect();
    Reference((0..a.0.len()).map(row).collect())
}

fn levels_of_fill(context: &Context) {
    let a = Reference::<Complex<f64>>::random(48, 3, 4);
    let x = values(48, 2);
    let mut sizes = Vec::new();
    for (block, level) in [(1, 1), (1, 2), (1, 48), (2, 1), (3, 2)] {
        let place = |a: &Reference<_>| a.matrix(context).with_block_size(block).unwrap();
        let matrix = place(&a);
        let padded = filled(&a, block, level);
        let mut m = Incomplete::lu(&place(&scaled(&a, 5.0)), level as u32, usize::MAX).unwrap();
        m.refresh(&matrix).unwrap();
        let entries = m.fill.as_ref().unwrap().entries();
        assert_eq!(entries, padded.0.iter().map(Vec::len).sum::<usize>());
        assert_close(&applied(&m, Op::Plain, &matrix, &x), &schwarz(&padded, &matrix, BY_RANK).times(&x), 1e-13);
        sizes.push(entries);
    }
    assert!(sizes[0] < sizes[1] && sizes[1] < sizes[2]);
    let refusal = Incomplete::lu(&a.matrix(context), 3, 1000).err().unwrap();
    assert!(refusal.kind() == ErrorKind::OutOfMemory && refusal.to_string().contains("memory_budget_mb"));
}

#[test]
fn levels_of_fill_match_dense_elimination() {
    levels_of_fill(&alone(2));
}
