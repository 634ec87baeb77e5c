//! Repeated calls allocate nothing, on any thread.

use krylith::{
    Communicator, Context, Layout, Matrix, Op, Operator, Options, PointBlockJacobi, Problem, Reduce, Reductions,
    Solver, Triangle, TriangularSolve, Vector,
};

use std::alloc::{self, GlobalAlloc, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on unchanged. The default `realloc` and `alloc_zeroed` go through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: alloc::Layout) {
        // SAFETY: the caller's promises.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations that `call` makes in three runs after a first.
fn repeated(mut call: impl FnMut()) -> usize {
    call();
    let before = ALLOCATIONS.load(Relaxed);
    (0..3).for_each(|_| call());
    ALLOCATIONS.load(Relaxed) - before
}

fn random(context: &Context, rows: usize, seed: u64) -> Vector<f64> {
    let mut x = Vector::zeros(context, &Layout::even(context.communicator(), rows, 1).unwrap()).unwrap();
    x.fill_random(seed).unwrap();
    x
}

fn updates_and_reductions(context: &Context, rows: usize) {
    let x = random(context, rows, 1);
    let mut y = random(context, rows, 2);
    let mut z = random(context, rows, 3);
    let calls = || {
        y.axpy(0.5, &x).unwrap();
        z.axpbypcz(0.5, &x, 0.25, &y, 0.0).unwrap();
        y.swap(&mut z).unwrap();
        z.pointwise_product(&x, &y).unwrap();
        x.dot(&y).unwrap();
        z.norm1_and_norm2().unwrap();
        z.norm_inf().unwrap();
    };
    assert_eq!(repeated(calls), 0, "{rows} rows, {context:?}");
}

fn passes_over_many_vectors(context: &Context, rows: usize) {
    let basis: Vec<_> = (0..40).map(|seed| random(context, rows, seed)).collect();
    let terms: Vec<_> = basis.iter().map(|x| (0.5, x)).collect();
    let mut y = random(context, rows, 40);
    let calls = || {
        y.axpy_many(&terms).unwrap();
        let dots = basis.iter().fold(Reductions::new(), |all, x| all.dot(x, &y)).begin().unwrap();
        let norms: [_; 16] = std::array::from_fn(|k| Reductions::new().norm2(&basis[k]).begin().unwrap());
        drop((dots, norms));
    };
    assert_eq!(repeated(calls), 0, "{rows} rows, {context:?}");
}

fn columns_and_slices(context: &Context, rows: usize) {
    let weights = random(context, rows, 1);
    let mut wide = Vector::from_columns(&[2, 3, 4].map(|seed| random(context, rows, seed))).unwrap();
    let mut buffer = vec![0.0; rows];
    let layout = weights.layout();
    let calls = || {
        wide.axpy(0.5, &weights).unwrap();
        wide.dot(&weights).unwrap();
        Vector::with_slice_mut(context, layout, &mut buffer, |x| x.copy_from(&weights)).unwrap().unwrap();
        Vector::with_slice(context, layout, &buffer, Vector::sum).unwrap().unwrap();
    };
    assert_eq!(repeated(calls), 0, "{rows} rows, {context:?}");
}

/// With `long_row`, the first row is full.
fn banded(context: &Context, rows: usize, long_row: bool) -> Matrix<f64> {
    let band = (0..rows).flat_map(|i| [0, 1, rows / 20 + 2].map(|distance| (i, i.saturating_sub(distance))));
    let first_row = (0..if long_row { rows } else { 0 }).map(|j| (0, j));
    let entries = band.chain(first_row).map(|(i, j)| (i, j, if i == j { 9.0 } else { 1.0 / (1 + i + j) as f64 }));
    Matrix::from_triplets(context, (rows, rows), entries).unwrap()
}

fn kernels_on_columns(context: &Context, rows: usize) {
    let band = banded(context, rows, false);
    let lower = TriangularSolve::new(&band, Triangle::Lower).unwrap();
    let blocks = PointBlockJacobi::new(&band, 1).unwrap();
    let operators: [&dyn Operator<f64>; 4] = [&band, &banded(context, rows, true), &lower, &blocks];
    for columns in [1, 3] {
        let mut singles: Vec<_> = (0..columns).map(|seed| random(context, rows, seed)).collect();
        singles[0].as_mut_slice().unwrap()[4] = f64::NAN;
        let x = Vector::from_columns(&singles).unwrap();
        let mut y = Vector::from_columns(&singles).unwrap();
        let calls = || {
            operators.iter().for_each(|operator| operator.apply(&x, &mut y).unwrap());
            lower.solve_columns(Op::Transpose, 2.0, &mut singles).unwrap();
        };
        assert_eq!(repeated(calls), 0, "{rows} rows, {columns} columns, {context:?}");
    }
}

/// Solves of one column and of four. The caller holds each report until the next is there.
fn solves(a: &Matrix<f64>, options: &str) {
    let solver = Solver::new(a, &Options::from_toml(&options.replace(';', "\n")).unwrap()).unwrap();
    let mut b = [1, 2, 3, 4].map(|seed| random(a.context(), a.shape().0, seed));
    // A load of both signs needs the probe.
    b[1].as_mut_slice().unwrap()[0] = -1.0;
    let mut x = [(); 4].map(|()| a.zero_vector().unwrap());
    let mut slice = vec![0.0; a.shape().0];
    let mut held = None;
    let mut calls = || {
        slice.fill(0.0);
        held = Some(solver.solve_slice(b[0].as_slice().unwrap(), &mut slice).unwrap());
        x.iter_mut().for_each(|x| x.fill(0.0).unwrap());
        held = Some(solver.solve_many(Op::Transpose, &b, &mut x).unwrap());
    };
    // The second round starts from what the first has learnt.
    calls();
    assert_eq!(repeated(calls), 0, "{options} on {a:?}, {:?}", a.context());
}

/// Products, and ghost updates of which two are in flight at once.
fn halos(context: &Context) {
    let a = "poisson2d:20".parse::<Problem>().unwrap().matrix::<f64>(context).unwrap();
    let x = Vector::from_columns(&[(); 2].map(|()| a.zero_vector().unwrap())).unwrap();
    let mut y = x.duplicate().unwrap();
    let mut ghosted = Vector::<f64>::with_ghosts(context, a.layout(), &[399, 0, 200, 0]).unwrap();
    let calls = || {
        a.apply(&x, &mut y).unwrap();
        let updates = [ghosted.begin_forward().unwrap(), ghosted.begin_reverse(Reduce::Sum).unwrap()];
        updates.into_iter().rev().for_each(|update| ghosted.end_update(update).unwrap());
    };
    assert_eq!(repeated(calls), 0, "{context:?}");
}

const SOLVERS: [&str; 13] = [
    "",
    "method = 'cg'; pc = 'none'",
    "method = 'cg'; pc.kind = 'amg'; pc.amg.coarse_rows = 10",
    "method = 'pipecg'; pc = 'chebyshev'",
    "method = 'minres'; pc = 'ic0'",
    "method = 'bicgstab'; pc = 'iluk'",
    "method = 'gmres'; pc = 'pbjacobi'",
    "method = 'fgmres'; pc = 'ilut'",
    "method = 'idr'; pc = 'ssor'",
    "pc.kind = 'amg'; pc.amg = { coarse_rows = 10, smoother = 'ilu0', coarse = 'direct' }",
    "pc.kind = 'schwarz'; pc.overlap = 1; pc.schwarz.subdomains = 3",
    "block_size = 2; pc.kind = 'split'; pc.split.solvers = ['jacobi', { method = 'cg', max_iters = 3 }]",
    "block_size = 2; pc.kind = 'split'; pc.split.combination = 'schur'",
];

/// The count covers the whole process, so there is no harness, whose threads allocate when they like.
fn main() {
    assert_eq!(repeated(|| drop(std::hint::black_box(Box::new(0)))), 3);
    halos(&Context::builder().threads(1).build().unwrap());
    // Under a launcher, only the halos are the ranks' common work.
    if std::env::args().nth(1).is_none_or(|argument| argument != "ranks") {
        alone();
    }
    println!("allocations ... ok");
}

fn alone() {
    for threads in [1, 2] {
        let context = Context::builder().communicator(Communicator::single()).threads(threads).build().unwrap();
        for rows in [9, 1000, 40_000] {
            updates_and_reductions(&context, rows);
            passes_over_many_vectors(&context, rows);
            columns_and_slices(&context, rows);
            kernels_on_columns(&context, rows);
        }
        let poisson = |side: usize| format!("poisson2d:{side}").parse::<Problem>().unwrap().matrix(&context).unwrap();
        match threads {
            1 => SOLVERS.iter().for_each(|options| solves(&poisson(8), options)),
            _ => solves(&poisson(130), "method = 'cg'; pc = 'amg'; rtol = 0.1; error_test = false"),
        }
    }
}
