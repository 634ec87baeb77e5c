//! The device's kernels against the host's, and both against dense references.

use super::aggregation::{Aggregates, NONE};
use super::candidates::{ScalarLevel, factor_grams, grams};
use super::coupling::{Coupling, Weighing};
use super::diagonal::Diagonal;
use super::galerkin::Galerkin;
use super::prolongator::{Interpolation, Smoothing};
use crate::backend::algebra::ExtendedColumns;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::cpu::coarsening::dense::Elimination;
use crate::backend::cpu::sparse::bsr::{Bsr, Tile};
use crate::backend::cpu::sparse::builder::RowBuffer;
use crate::backend::gpu::bsr::DeviceBsr;
use crate::base::random::hash;
use crate::base::scalar::Field;
use crate::comm::numbering::Numbering;
use crate::testing::{alone, assert_close, values};
use crate::{Communicator, Complex, Context, Layout, Scalar};

/// The host, and a device if the build has one.
fn sides() -> Vec<Context> {
    let device = Context::builder().device(crate::Device::OpenCl).communicator(Communicator::single()).threads(1);
    [alone(2)].into_iter().chain(cfg!(feature = "opencl").then(|| device.build().unwrap())).collect()
}

fn placed<T: Scalar>(context: &Context, a: &Bsr<'static, T>) -> BlockEntries<'static, T> {
    match context.executor().gpu {
        Some(_) => Device(DeviceBsr::upload(context.executor(), a).unwrap()),
        None => Host(a.clone()),
    }
}

fn dense<T: Scalar>(a: &BlockEntries<T>) -> Vec<Vec<T>> {
    let a = match a {
        Host(host) => host.clone(),
        Device(device) => device.download().unwrap(),
    };
    let Tile { height, width } = a.tile;
    let mut dense = vec![vec![T::ZERO; a.width() * width]; a.rows() * height];
    for (i, line) in dense.iter_mut().enumerate() {
        let row = a.row(i / height);
        assert!(row.columns.is_sorted_by(|one, next| one < next));
        for (at, &column) in row.columns.iter().enumerate() {
            line[column as usize * width..][..width].copy_from_slice(row.line(at, i % height, width));
        }
    }
    dense
}

fn nodes(count: usize) -> Numbering {
    Numbering::new(&Layout::from_counts([count], 0).unwrap(), [])
}

/// Seeded blocks on the diagonal, which `shift` is added to, and on about a third of the other places.
fn random_blocks<T: Scalar>(rows: usize, width: usize, tile: Tile, shift: f64, seed: u64) -> Bsr<'static, T> {
    let mut out = RowBuffer::default();
    for node in 0..rows {
        let is_stored =
            |&column: &usize| column == node || hash(seed, (node * width + column) as u64).is_multiple_of(3);
        out.columns.extend((0..width).filter(is_stored).map(|column| column as u32));
        for r in 0..tile.height {
            let line = values::<T>(width * tile.width, hash(seed, (node * tile.height + r) as u64));
            let entry = |c: usize| line[c] + T::from_real(if c == node * tile.width + r { shift } else { 0.0 });
            out.values.extend((0..line.len()).filter(|c| is_stored(&(c / tile.width))).map(entry));
        }
        out.end_row();
    }
    out.into_bsr(width, tile)
}

#[test]
fn the_coarse_matrix_is_the_dense_triple_product() {
    fn check<T: Scalar>(context: &Context, height: usize, width: usize) {
        let tile = Tile { height, width };
        let a = placed(context, &random_blocks::<T>(12, 12, Tile::square(height), 0.0, 1));
        let p = placed(context, &random_blocks::<T>(12, 5, tile, 0.0, 2));
        let (dense_a, dense_p) = (dense(&a), dense(&p));
        let no_ghosts =
            (RowBuffer::default().into_bsr(5, tile), ExtendedColumns { sorted: nodes(5), renumbered: Vec::new() });
        let mut galerkin = Galerkin::new(p.adjoint(context.team()).unwrap(), &a, p, no_ghosts).unwrap();
        // Too low an estimate must do no harm.
        galerkin.blocks = 3;
        let [coarse, again] = [(); 2].map(|()| dense(&galerkin.product(context.team(), &a).unwrap()));
        assert!(coarse == again);
        let pairs = || (0..12 * height).flat_map(|k| (0..12 * height).map(move |l| (k, l)));
        for (i, found) in coarse.iter().enumerate() {
            let term = |j: usize, (k, l): (usize, usize)| dense_p[k][i].conjugate() * dense_a[k][l] * dense_p[l][j];
            let expected: Vec<T> =
                (0..5 * width).map(|j| pairs().fold(T::ZERO, |sum, pair| sum + term(j, pair))).collect();
            assert_close(found, &expected, 1e-12);
        }
        let fine = Array::from_vec(context.executor(), (0..12 * height).map(|k| k as f64).collect());
        let squares =
            |i: usize| 2.0 * (0..12 * height).map(|k| k as f64 * dense_p[k][i].modulus().powi(2)).sum::<f64>();
        let expected: Vec<f64> = (0..5 * width).map(squares).collect();
        assert_close(galerkin.restrict_magnitudes(2.0, &fine).unwrap().host().unwrap(), &expected, 1e-12);
    }
    for context in &sides() {
        for (height, width) in [(1, 1), (1, 2), (2, 3), (3, 6), (4, 4), (6, 6), (5, 7)] {
            check::<f64>(context, height, width);
        }
        check::<Complex<f64>>(context, 1, 1);
        check::<Complex<f64>>(context, 2, 3);
    }
}

/// All that the kernels make of a level with nodes of size `n`, `count` candidates and fixed aggregates.
fn coarsened<T: Scalar>(context: &Context, n: usize, count: usize) -> Vec<Vec<T>> {
    const NODES: usize = 40;
    let executor = context.executor();
    let a = placed(context, &random_blocks::<T>(NODES, NODES, Tile::square(n), -3.0, 3));
    let mut found: Vec<Vec<T>> = Vec::new();
    let reals = |items: &[f64]| items.iter().map(|&item| T::from_real(item.min(1e30))).collect::<Vec<T>>();
    let listed = |array: &Array<T>| array.host().unwrap().to_vec();

    let mut magnitudes = None;
    let diagonal = Diagonal::new(executor, &a, &mut magnitudes, 1e-14).unwrap();
    found.push(listed(&diagonal.inverses));
    found.push(reals(magnitudes.unwrap().host().unwrap()));
    found.push(reals(&[&diagonal.range[..], bytemuck::cast_slice(&[diagonal.balance])].concat()));
    found.push(listed(&diagonal.weighted(&a, 0.7, n == 1, true).unwrap()));
    found.push(listed(&diagonal.random_start(&a, 5, 2.0).unwrap()));

    let candidates = Array::from_vec(executor, values::<T>(NODES * n * count, 4));
    let scales = (n * count > 1).then(|| diagonal.unit_scales(&a).unwrap());
    let candidate = scales.is_none().then_some(&candidates);
    let inverses = &diagonal.inverses;
    let coupling = Weighing { inverses, candidate, scales: scales.as_ref(), strength: 0.3 }.couplings(&a).unwrap();
    let Coupling { weights, thresholds, absolute, .. } = &coupling;
    for singles in [weights, thresholds] {
        found.push(reals(&singles.host().unwrap().iter().map(|&item| f64::from(item)).collect::<Vec<_>>()));
    }
    found.push(reals(absolute.host().unwrap()));

    let aggregates = Aggregates {
        of: Array::from_vec(executor, (0..NODES as u32).map(|node| if node == 9 { NONE } else { node / 8 }).collect()),
        numbering: nodes(NODES / 8),
        ordinals: Array::from_vec(executor, (0..NODES as u32).map(|node| u32::from(node % 8 == 0)).collect()),
    };
    let grams = grams(&a, &aggregates, count, &candidates).unwrap();
    let [triangles, bases] = factor_grams(&a, &grams, NODES / 8, count, 1e-13).unwrap();
    found.extend([&grams, &triangles, &bases].map(listed));
    let orthonormalisers = (count > 1).then_some(&bases);
    let interpolation = Interpolation {
        inverses,
        coupling: &coupling,
        aggregates: &aggregates,
        candidates: Some(&candidates),
        count,
        orthonormalisers,
    };
    for smoothing in [None, Some(Smoothing { damping: 0.6, most: 3, least_share: 0.0, filter: 1.0 })] {
        found.push(dense(&interpolation.prolongator(&a, smoothing).unwrap()).concat());
    }
    if n == 1 {
        let level = ScalarLevel { a: &a, inverses };
        found.push(listed(&level.relax(0.5, &level.start_relaxing(Some(2.0)).unwrap()).unwrap()));
        found.push(listed(&level.spread_phases(&aggregates, true, &level.start_phases(&aggregates).unwrap()).unwrap()));
    }
    found
}

#[test]
fn a_device_coarsens_as_the_host_does() {
    fn check<T: Scalar>(sides: &[Context], n: usize, count: usize) {
        let expected = coarsened::<T>(&sides[0], n, count);
        for (found, expected) in coarsened::<T>(&sides[sides.len() - 1], n, count).iter().zip(&expected) {
            // Weights are in single precision.
            assert_close(found, expected, 1e-5);
        }
    }
    let sides = sides();
    for (n, count) in [(1, 1), (1, 2), (3, 6), (4, 4), (7, 7)] {
        check::<f64>(&sides, n, count);
    }
    check::<Complex<f64>>(&sides, 1, 1);
    check::<Complex<f64>>(&sides, 2, 3);
}

#[test]
fn a_singular_block_is_named_unless_its_rows_are_empty() {
    for context in &sides() {
        let first_singular = |n: usize, blocks: &[f64]| {
            let a = BlockEntries::diagonal(Array::from_vec(alone(1).executor(), blocks.to_vec()), n).unwrap();
            let Host(a) = a else { unreachable!() };
            let diagonal = Diagonal::new(context.executor(), &placed(context, &a), &mut None, 1e-14).unwrap();
            (diagonal.first_singular, diagonal.inverses.host().unwrap()[..2 * n * n].to_vec())
        };
        let blocks = [0.0, 4.0, 1.0, 0.0, 4.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 4.0];
        assert_eq!(first_singular(2, &blocks), (Some(2), vec![0.0, 1.0, 0.25, 0.0, 0.25, 0.0, 0.0, 0.0]));
        assert_eq!(first_singular(1, &[2.0, 0.0, 1e-320]), (Some(2), vec![0.5, 0.0]));
    }
}

#[test]
fn elimination_gives_a_generalised_inverse() {
    let n = 7;
    let product = |a: &[Complex<f64>], b: &[Complex<f64>]| -> Vec<Complex<f64>> {
        (0..n * n).map(|at| (0..n).map(|k| a[at / n * n + k] * b[k * n + at % n]).sum()).collect()
    };
    for rank in [n, n - 2] {
        let mut factor = values::<Complex<f64>>(n * n, 8);
        factor[rank * n..].fill(Field::ZERO);
        let a = product(&values(n * n, 9), &factor);
        let mut inverse = a.clone();
        assert_eq!(Elimination::default().invert(&mut inverse, &vec![1.0; n], 1e-12).skipped, n - rank);
        assert_close(&product(&product(&a, &inverse), &a), &a, 1e-9);
    }
}
