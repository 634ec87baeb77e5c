//! Kernels that a solve holds back stay in order with the caller's own work, and with the reuse of memory.

use super::device;
use crate::backend::gpu::pool::Pool;
use crate::testing::{Reference, values};
use crate::{Context, Op, Operator, Options, Solver, Vector};
use opencl3::command_queue as commands;
use std::ops::ControlFlow;
use std::ptr::null;

/// Reads a vector's memory through the stream, behind the library's back.
fn peek(context: &Context, address: u64, len: usize) -> Vec<f64> {
    let mut items = vec![0.0; len];
    let queue = context.stream().unwrap() as _;
    // SAFETY: the buffer holds these items, and the call blocks until they have come.
    unsafe { commands::enqueue_read_buffer(queue, address as _, 1, 0, 8 * len, items.as_mut_ptr().cast(), 0, null()) }
        .unwrap();
    items
}

#[test]
fn the_callers_operator_and_callback_find_all_work_on_the_stream() {
    let context = device();
    let whole = Reference::<f64>::laplacian(&[40], 0.0);
    let a = whole.matrix(&context);
    let check = |x: &Vector<f64>| assert_eq!(peek(&context, x.device_address().unwrap(), 40), x.as_slice().unwrap());
    let operator = |x: &Vector<f64>, y: &mut Vector<f64>| {
        check(x);
        a.apply(x, y).inspect(|()| check(y))
    };
    let options = Options::from_toml("method = 'cg'").unwrap();
    let solver = Solver::matrix_free(&context, a.layout(), operator).options(&options).build().unwrap();
    let b = [a.vector_from(&values(40, 1)).unwrap()];
    let mut x = [a.zero_vector().unwrap()];
    let report = solver.solve_observed(Op::Plain, &b, &mut x, |progress| {
        check(&progress.iterate().unwrap());
        ControlFlow::Continue(())
    });
    assert!(report.unwrap().iterations() > 10);
    check(&x[0]);
}

#[test]
fn held_back_kernels_keep_their_memory_and_are_queued_at_the_end() {
    for pooled_bytes in [0, 1 << 20] {
        let context = device();
        context.executor().needed_gpu().unwrap().queue.replace_pool(Pool::new(pooled_bytes));
        let mut sum = Vector::from_vec(&context, vec![0.0; 8]).unwrap();
        let address = sum.device_address().unwrap();
        let add_terms = || {
            for term in [1.0, 2.0, 4.0] {
                sum.axpy(1.0, &Vector::from_vec(&context, vec![term; 8])?)?;
            }
            assert_eq!(peek(&context, address, 8), [3.0; 8]);
            Ok(())
        };
        context.recording(add_terms).unwrap();
        assert_eq!(peek(&context, address, 8), [7.0; 8]);
    }
}
