//! What crosses between host and device for ILU(0) and IC(0).

use super::{born_on_device, device_of};
use crate::methods::incomplete::Incomplete;
use crate::methods::schwarz::{Decomposition, Schwarz, Solvers};
use crate::testing::{Reference, on_threads_as_ranks};
use crate::{Context, Counters, Layout, Matrix, Method, Op, Operator, Options, PreconditionerKind, Solver};

const SIDES: [usize; 2] = [30, 40];
const ROWS: usize = SIDES[0] * SIDES[1];

/// The work of factoring, of a transposed solve, of new values and of a plain solve. Without a block size it is IC(0).
fn work_of_factors(a: &Matrix<f64>, block: Option<usize>) -> Counters {
    let a = a.clone().with_block_size(block.unwrap_or(1)).unwrap();
    let b = a.zero_vector().unwrap();
    let mut x = a.zero_vector().unwrap();
    let before = a.context().counters();
    let factorise = Solvers::Factors(&|local| {
        Ok(Box::new(if block.is_some() { Incomplete::lu(local, 0, 0) } else { Incomplete::cholesky(local) }?))
    });
    let mut m = Schwarz::new(&a, Decomposition { subdomains: 1, overlap: 0, symmetric: false }, factorise).unwrap();
    m.apply_op(Op::Transpose, &b, &mut x).unwrap();
    m.refresh(&a).unwrap();
    m.apply(&b, &mut x).unwrap();
    a.context().counters().since(&before)
}

/// The list of the levels' starts, which is all that the host needs to see.
fn assert_only_levels_cross(work: Counters) {
    assert_eq!(work.transfers(), 1);
    assert!(work.transfer_bytes() as usize <= 4 * (SIDES[0] + SIDES[1]));
}

fn on_one_device_and_two(test: impl Fn(&Context) + Sync) {
    for ranks in [1, 2] {
        on_threads_as_ranks(ranks, |cpu| test(&device_of(cpu.communicator())));
    }
}

#[test]
fn a_matrix_from_device_memory_is_factored_there() {
    let whole = Reference::<f64>::laplacian(&SIDES, 0.0);
    on_one_device_and_two(|context| {
        let a = born_on_device(context, &whole, &Layout::even(context.communicator(), ROWS, 1).unwrap());
        for block in [None, Some(1), Some(3)] {
            assert_only_levels_cross(work_of_factors(&a, block));
        }
    });
}

#[test]
fn a_matrix_from_the_host_is_uploaded_once() {
    let whole = Reference::<f64>::laplacian(&SIDES, 0.0);
    on_one_device_and_two(|context| {
        let a = whole.matrix(context);
        let csr_bytes = 8 * (a.layout().local_len() + 1) + 12 * a.entries().counts().0;
        let first = work_of_factors(&a, None);
        let second = work_of_factors(&a, Some(1));
        assert_eq!((first.transfer_bytes() - second.transfer_bytes()) as usize, csr_bytes);
        assert_only_levels_cross(second);
    });
}

#[test]
fn a_whole_solve_leaves_the_matrix_on_the_device() {
    let whole = Reference::<f64>::laplacian(&SIDES, 0.0);
    on_one_device_and_two(|context| {
        let a = born_on_device(context, &whole, &Layout::even(context.communicator(), ROWS, 1).unwrap());
        let mut b = a.zero_vector().unwrap();
        b.fill(1.0).unwrap();
        for (method, pc) in [(Method::Cg, PreconditionerKind::Ic0), (Method::BiCgStab, PreconditionerKind::Ilu0)] {
            let mut options = Options { method, ..Options::default() };
            options.pc.kind = pc;
            let before = context.counters();
            Solver::new(&a, &options).unwrap().solve(&b, &mut b.zeros_like().unwrap()).unwrap();
            assert!(a.entries().device_only().is_some(), "{pc}");
            if context.communicator().size() == 1 {
                assert_only_levels_cross(context.counters().since(&before));
            }
        }
    });
}

#[test]
fn an_overlap_grows_from_the_rows_near_the_boundary() {
    let whole = Reference::<f64>::laplacian(&SIDES, 0.0);
    on_threads_as_ranks(2, |cpu| {
        let context = device_of(cpu.communicator());
        let a = born_on_device(&context, &whole, &Layout::even(context.communicator(), ROWS, 1).unwrap());
        let owned = a.layout().owned();
        let reach = 3 * SIDES[0];
        let found = a.neighbourhood(owned.clone().collect(), 3).unwrap();
        assert_eq!(found, Vec::from_iter(owned.start.saturating_sub(reach)..ROWS.min(owned.end + reach)));
        let inner = owned.start + 5 * SIDES[0] + 5;
        let found = a.neighbourhood(vec![inner], 1).unwrap();
        assert_eq!(found, [inner - SIDES[0], inner - 1, inner, inner + 1, inner + SIDES[0]]);
        assert!(a.entries().device_only().is_some());
    });
}
