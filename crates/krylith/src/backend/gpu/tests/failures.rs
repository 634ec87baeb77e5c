//! A device that fails at any point of a set-up or a solve.

use super::{device, device_of};
use crate::backend::gpu::drivers::fault;
use crate::base::lock;
use crate::testing::{Reference, on_threads_as_ranks, spread, values};
use crate::{Context, Error, ErrorKind, Layout, Operator, Options, Result, Solver, Triangle, TriangularSolve};
use std::sync::Mutex;

/// Counts a queue's calls of its driver, and makes some fail.
#[derive(Default)]
pub(in crate::backend::gpu) struct Faults(Mutex<Plan>);

#[derive(Default)]
struct Plan {
    calls: usize,
    failing: std::ops::Range<usize>,
    error: Option<Error>,
}

impl Faults {
    pub fn strike(&self) -> Result<()> {
        let plan = &mut *lock(&self.0);
        plan.calls += 1;
        plan.error.clone().filter(|_| plan.failing.contains(&(plan.calls - 1))).map_or(Ok(()), Err)
    }
}

/// Counts the calls anew.
pub(super) fn fail_calls(context: &Context, failing: std::ops::Range<usize>, error: Error) {
    let faults = &context.executor().needed_gpu().unwrap().queue.faults;
    *lock(&faults.0) = Plan { calls: 0, failing, error: Some(error) };
}

fn fail_from(context: &Context, call: usize) {
    fail_calls(context, call..usize::MAX, fault("it fell off the bus"));
}

fn calls(context: &Context) -> usize {
    lock(&context.executor().needed_gpu().unwrap().queue.faults.0).calls
}

/// Makes the device of the second rank fail at `points` of its calls in `work`, from the first to near the last.
fn every_rank_hears<S>(
    ranks: usize,
    points: usize,
    set_up: impl Fn(&Context) -> S + Sync,
    work: impl Fn(&mut S) -> Result<()> + Sync,
) {
    let run = |first_failing: usize| {
        on_threads_as_ranks(ranks, |cpu| {
            let context = device_of(cpu.communicator());
            let mut state = set_up(&context);
            fail_from(&context, if cpu.communicator().rank() == 1 { first_failing } else { usize::MAX });
            let outcome = work(&mut state);
            // It would not return if a rank had skipped a collective.
            assert_eq!(cpu.communicator().total(1).unwrap(), ranks);
            (calls(&context), outcome)
        })
    };
    let (all, outcome) = run(usize::MAX).remove(1);
    outcome.unwrap();
    for point in (0..points).map(|point| point * (all - 1) / (points - 1)) {
        let errors: Vec<Error> = run(point).into_iter().map(|(_, outcome)| outcome.unwrap_err()).collect();
        for error in &errors {
            let message = error.to_string();
            assert!(error.kind() == ErrorKind::Device && message.contains("off the bus"), "call {point}: {message}");
            assert_eq!(message, errors[0].to_string());
        }
    }
}

fn system(context: &Context) -> (crate::Matrix<f64>, crate::Vector<f64>) {
    let layout = Layout::even(context.communicator(), 120, 1).unwrap();
    (Reference::laplacian(&[6, 20], 0.0).spread(context, &layout), spread(context, &layout, &values(120, 1)))
}

fn options(toml: &str) -> Options {
    let mut options = Options::from_toml(&format!("rtol = 1e-3\n{toml}")).unwrap();
    options.pc.amg.coarse_rows = 20;
    options
}

#[test]
fn a_failure_in_a_solve_reaches_every_rank() {
    for (ranks, toml) in [
        (3, "method = 'cg'\npc = 'amg'"),
        (2, "method = 'pipecg'\npc = 'ic0'"),
        (2, "method = 'gmres'\npc = 'ssor'"),
        (2, "method = 'cg'\npc = 'schwarz'"),
        (2, "method = 'direct'"),
        (2, ""),
    ] {
        let set_up = |context: &Context| {
            let (a, b) = system(context);
            (Solver::new(&a, &options(toml)).unwrap(), b.zeros_like().unwrap(), b)
        };
        every_rank_hears(ranks, 8, set_up, |(solver, x, b)| solver.solve(b, x).map(drop));
    }
}

#[test]
fn so_does_one_among_columns_in_step() {
    let set_up = |context: &Context| {
        let (a, b) = system(context);
        let other = spread(context, b.layout(), &values(120, 2));
        let b = crate::Vector::from_columns(&[b, other]).unwrap();
        (Solver::new(&a, &options("method = 'bicgstab'\npc = 'ilu0'")).unwrap(), b.zeros_like().unwrap(), b)
    };
    every_rank_hears(2, 8, set_up, |(solver, x, b)| solver.solve(b, x).map(drop));
}

#[test]
fn so_does_one_in_a_set_up() {
    for toml in ["method = 'cg'\npc = 'chebyshev'", "method = 'cg'\npc = 'amg'", "block_size = 2\npc = 'amg'"] {
        every_rank_hears(2, 8, system, |(a, b)| Ok(crate::solve_with(a, b, &options(toml)).map(drop)?));
        every_rank_hears(2, 8, system, |(a, _)| Solver::new(a, &options(toml)).map(drop));
    }
}

#[test]
fn one_in_a_product_or_a_triangle_comes_with_the_next_reduction() {
    let set_up = |context: &Context| {
        let (a, x) = system(context);
        let mut y = x.zeros_like().unwrap();
        a.apply(&y.duplicate().unwrap(), &mut y).unwrap();
        (TriangularSolve::new(&a, Triangle::Lower).unwrap(), a, x, y)
    };
    every_rank_hears(3, 12, set_up, |(triangle, a, x, y)| {
        a.apply(x, y)?;
        triangle.apply(y, x)?;
        x.norm2().map(drop)
    });
}

#[test]
fn so_does_one_in_a_ghost_update() {
    let set_up = |context: &Context| {
        let layout = Layout::even(context.communicator(), 6, 1).unwrap();
        let mut x = crate::Vector::<f64>::with_ghosts(context, &layout, &[5, 0]).unwrap();
        x.fill(1.0).unwrap();
        x
    };
    every_rank_hears(2, 12, set_up, |x| {
        x.end_update(x.begin_forward()?)?;
        x.end_update(x.begin_reverse(crate::Reduce::Sum)?)?;
        x.norm2().map(drop)
    });
}

#[test]
fn alone_a_solve_ends_with_the_failure_and_nothing_stale_can_be_read() {
    let context = device();
    let (a, b) = system(&context);
    let solver = Solver::new(&a, &options("method = 'cg'\npc = 'jacobi'")).unwrap();
    let mut x = b.zeros_like().unwrap();
    x.fill(1.0).unwrap();
    solver.solve(&b, &mut b.zeros_like().unwrap()).unwrap();
    // The solve's first call is for a kernel that was held back.
    fail_calls(&context, 0..1, fault("it fell off the bus"));
    assert!(solver.solve(&b, &mut x).unwrap_err().to_string().contains("off the bus"));
    assert_eq!(x.as_slice().unwrap_err().kind(), ErrorKind::Device);
}
