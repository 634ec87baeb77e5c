//! What the tests share: placements, seeded matrices and plain references.

use crate::base::random::{hash, uniform};
use crate::{Communicator, Context, Layout, Matrix, Op, Scalar, Vector};

/// Calls a generic function with each scalar type.
macro_rules! for_each_scalar {
    ($function:ident($($argument:expr),*)) => {{
        $function::<f32>($($argument),*);
        $function::<f64>($($argument),*);
        $function::<$crate::Complex<f32>>($($argument),*);
        $function::<$crate::Complex<f64>>($($argument),*);
    }};
}
pub(crate) use for_each_scalar;

/// One process on the CPU.
pub(crate) fn alone(threads: usize) -> Context {
    Context::builder().communicator(Communicator::single()).threads(threads).build().unwrap()
}

/// Runs `test` on ranks that are threads of this process, and returns what each gave.
pub(crate) fn on_threads_as_ranks<R: Send>(ranks: usize, test: impl Fn(&Context) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let test = &test;
        let start = |communicator| {
            scope.spawn(move || test(&Context::builder().communicator(communicator).threads(1).build().unwrap()))
        };
        let ranks: Vec<_> = Communicator::in_process(ranks).into_iter().map(start).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// Runs `test` on the ranks of `mpirun`, if that started the tests; else on 1, 2 and 4 ranks that are
/// threads. Tests that use it have names that start with `ranks_`, by which `mpirun` is given them.
pub(crate) fn on_ranks(test: impl Fn(&Context) + Sync) {
    if crate::comm::launcher::Launch::find().is_some() {
        return test(&Context::builder().build().unwrap());
    }
    for ranks in [1, 2, 4] {
        on_threads_as_ranks(ranks, &test);
    }
}

/// A seeded uneven layout of whole blocks. From three ranks on, the second owns nothing.
pub(crate) fn uneven(context: &Context, len: usize, block_size: usize, seed: u64) -> Layout {
    let (ranks, blocks) = (context.communicator().size(), len / block_size);
    let mut cuts: Vec<usize> =
        (1..ranks as u64).map(|k| hash(seed, k) as usize % (blocks + 1)).chain([0, blocks]).collect();
    cuts.sort();
    if ranks > 2 {
        cuts[2] = cuts[1];
    }
    Layout::from_counts(cuts.windows(2).map(|cut| (cut[1] - cut[0]) * block_size), context.communicator().rank())
        .unwrap()
}

/// Seeded values with parts in [−½, ½).
pub(crate) fn values<T: Scalar>(len: usize, seed: u64) -> Vec<T> {
    (0..len).map(|i| uniform::<T>(seed, i) - T::from_parts(0.5, 0.5)).collect()
}

/// This rank's part of a vector that every rank knows.
pub(crate) fn spread<T: Scalar>(context: &Context, layout: &Layout, whole: &[T]) -> Vector<T> {
    Vector::from_local(context, layout, whole[layout.owned()].to_vec())
}

/// The whole vector, on every rank.
pub(crate) fn collect<T: Scalar>(x: &Vector<T>) -> Vec<T> {
    let communicator = x.context().communicator();
    communicator.broadcast(communicator.gather(x.as_slice().unwrap().to_vec(), 0).unwrap(), 0).unwrap()
}

pub(crate) fn bits<T: Scalar>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// Asserts that the largest difference is within `tolerance` of the largest expected entry.
#[track_caller]
pub(crate) fn assert_close<T: Scalar>(found: &[T], expected: &[T], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let size = expected.iter().map(|value| value.modulus()).fold(0.0, f64::max);
    for (i, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).modulus() <= tolerance * size, "entry {i} is {found}, not {expected}");
    }
}

/// A whole square matrix that every rank knows, as sorted rows: the reference for every kernel.
#[derive(Clone, Debug)]
pub(crate) struct Reference<T>(pub Vec<Vec<(usize, T)>>);

impl<T: Scalar> Reference<T> {
    /// Up to `per_row` seeded entries beside a diagonal that dominates them.
    pub fn random(n: usize, per_row: usize, seed: u64) -> Self {
        let row = |i: usize| {
            let seed = hash(seed, i as u64);
            let count = hash(seed, 0) as usize % (per_row + 1);
            let mut row: std::collections::BTreeMap<_, _> =
                (1..).map(|k| hash(seed, k) as usize % n).zip(values(count, seed)).collect();
            row.insert(i, T::from_parts(per_row as f64 + 1.0, 0.25));
            row.into_iter().collect()
        };
        Reference((0..n).map(row).collect())
    }

    /// The Laplacian of a grid with these sides and zero boundary values, plus upwinded `flow`.
    pub fn laplacian(sides: &[usize], flow: f64) -> Self {
        let row = |i: usize| {
            let (mut row, mut stride) = (vec![(i, T::from_real((2.0 + flow) * sides.len() as f64))], 1);
            for &side in sides {
                let at = i / stride % side;
                row.extend((at > 0).then(|| (i - stride, T::from_real(-1.0 - flow))));
                row.extend((at + 1 < side).then(|| (i + stride, -T::ONE)));
                stride *= side;
            }
            row.sort_by_key(|entry| entry.0);
            row
        };
        Reference((0..sides.iter().product()).map(row).collect())
    }

    /// With its unknowns in a seeded order.
    pub fn shuffled(&self, seed: u64) -> Self {
        let mut places: Vec<usize> = (0..self.0.len()).collect();
        places.sort_by_cached_key(|&i| hash(seed, i as u64));
        let mut rows = vec![Vec::new(); places.len()];
        for (row, &place) in self.0.iter().zip(&places) {
            rows[place] = row.iter().map(|&(j, value)| (places[j], value)).collect();
            rows[place].sort_by_key(|entry| entry.0);
        }
        Reference(rows)
    }

    pub fn form(&self, op: Op) -> Self {
        let mut rows = vec![Vec::new(); self.0.len()];
        for (i, row) in self.0.iter().enumerate() {
            for &(j, value) in row {
                match op {
                    Op::Plain => rows[i].push((j, value)),
                    Op::Transpose => rows[j].push((i, value)),
                    Op::Adjoint => rows[j].push((i, value.conjugate())),
                }
            }
        }
        Reference(rows)
    }

    pub fn times(&self, x: &[T]) -> Vec<T> {
        self.0.iter().map(|row| row.iter().fold(T::ZERO, |sum, &(j, value)| sum + value * x[j])).collect()
    }

    pub fn spread(&self, context: &Context, layout: &Layout) -> Matrix<T> {
        let (mut starts, mut entries) = (vec![0], (Vec::<usize>::new(), Vec::new()));
        for row in &self.0[layout.owned()] {
            entries.extend(row.iter().copied());
            starts.push(entries.0.len());
        }
        Matrix::from_rows(context, layout, layout, &starts, &entries.0, entries.1).unwrap()
    }

    /// With the rows shared evenly.
    pub fn matrix(&self, context: &Context) -> Matrix<T> {
        self.spread(context, &Layout::even(context.communicator(), self.0.len(), 1).unwrap())
    }
}

/// Shapes, ghost widths and periodic axes: with ghosts wider than the grid, with none on an axis, and without points.
pub(crate) const GHOSTED_GRIDS: [(&[usize], &[usize], &[bool]); 5] = [
    (&[3], &[7], &[true]),
    (&[6, 5], &[2, 1], &[false, true]),
    (&[4, 5, 6], &[1, 0, 3], &[true; 3]),
    (&[3, 2, 4, 3], &[1; 4], &[true, true, false, false]),
    (&[0, 4], &[1, 1], &[true; 2]),
];
