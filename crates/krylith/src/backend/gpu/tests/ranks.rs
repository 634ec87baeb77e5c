//! Devices on several ranks, which are threads here.

use super::{born_on_device, device_of};
use crate::testing::{Reference, assert_close, bits, collect, on_threads_as_ranks, spread, uneven, values};
use crate::{
    Context, Layout, Method, Op, Operator, Options, PreconditionerKind, Reductions, Triangle, TriangularSolve,
};

const ROWS: usize = 2500;

#[test]
fn any_partition_gives_the_same_bits() {
    let (scattered, grid) = (Reference::<f64>::random(ROWS, 110, 1), Reference::<f64>::laplacian(&[5, 10, 50], 0.0));
    let x = values::<f64>(ROWS, 2);
    let outcome = |cpu: &Context| {
        let context = device_of(cpu.communicator());
        let layout = uneven(&context, ROWS, 1, 3);
        let (a, x) = (born_on_device(&context, &scattered, &layout), spread(&context, &layout, &x));
        let (mut y, mut found) = (x.zeros_like().unwrap(), Vec::new());
        a.apply(&x, &mut y).unwrap();
        found.push(collect(&y));
        found.push(Reductions::new().dot(&x, &y).norm2(&y).maximum(&y).begin().unwrap().finish().unwrap());
        TriangularSolve::new(&a, Triangle::Upper).unwrap().apply(&x, &mut y).unwrap();
        found.push(collect(&y));
        a.apply_op(Op::Transpose, &x, &mut y).unwrap();
        found.push(collect(&y));
        let mut options = Options { method: Method::Cg, rtol: Some(1e-3), ..Options::default() };
        options.pc.kind = PreconditionerKind::Jacobi;
        found.push(collect(&crate::solve_with(&grid.spread(&context, &layout), &x, &options).unwrap().x));
        found
    };
    let alone = on_threads_as_ranks(1, outcome).remove(0);
    assert_close(&alone[0], &scattered.times(&x), 1e-14);
    for found in on_threads_as_ranks(3, outcome) {
        assert!(bits(&found.concat()) == bits(&alone.concat()));
    }
}

#[test]
fn the_cpu_on_some_ranks_only_is_an_error() {
    on_threads_as_ranks(2, |cpu| {
        let device = [crate::Device::Cpu, crate::Device::OpenCl][cpu.communicator().rank()];
        let built = Context::builder().device(device).communicator(cpu.communicator().clone()).build();
        assert!(built.unwrap_err().to_string().contains("some ranks are on the cpu"));
    });
}

#[test]
fn only_the_halo_visits_the_host() {
    let grid = Reference::<f64>::laplacian(&[10, 100], 0.0);
    on_threads_as_ranks(2, |cpu| {
        let context = device_of(cpu.communicator());
        let a = born_on_device(&context, &grid, &Layout::even(context.communicator(), 1000, 1).unwrap());
        let [x, mut y] = [(); 2].map(|()| a.zero_vector().unwrap());
        let [first, second] = [(); 2].map(|()| {
            let before = context.counters();
            a.apply(&x, &mut y).unwrap();
            context.counters().since(&before)
        });
        assert!(first.transfer_bytes() < 8 * 500);
        assert_eq!((second.transfers(), second.transfer_bytes(), second.device_waits()), (2, 2 * 8 * 10, 1));
    });
}

#[test]
fn only_a_badly_ordered_matrix_visits_the_host_to_be_repartitioned() {
    let ordered = Reference::<f64>::laplacian(&[25; 3], 0.0);
    let shuffled = ordered.shuffled(1);
    let exact = values::<f64>(ordered.0.len(), 1);
    on_threads_as_ranks(2, |cpu| {
        let context = device_of(cpu.communicator());
        let layout = Layout::even(context.communicator(), exact.len(), 1).unwrap();
        let a = born_on_device(&context, &ordered, &layout);
        let before = context.counters();
        assert!(!crate::methods::partition::has_large_halos(&a).unwrap());
        assert_eq!(context.counters().since(&before).transfers(), 0);

        let options =
            Options::from_toml("method = 'cg'\npc = 'jacobi'\nrepartition = true\nerror_test = false").unwrap();
        let b = spread(&context, &layout, &shuffled.times(&exact));
        let solution = crate::solve_with(&born_on_device(&context, &shuffled, &layout), &b, &options).unwrap();
        assert!(solution.report.notes()[0].starts_with("repartitioned"));
        assert_close(&collect(&solution.x), &exact, 1e-5);
    });
}

#[test]
fn a_rank_with_nothing_to_send_does_not_wait_for_its_device() {
    on_threads_as_ranks(2, |cpu| {
        let context = device_of(cpu.communicator());
        let layout = Layout::even(context.communicator(), 8, 1).unwrap();
        // Each row reads itself and the first, so only rank 0 sends.
        let mut assembly = crate::Assembly::new(&context, &layout);
        for row in layout.owned() {
            assembly.add(row, row, 2.0);
            assembly.add(row, 0, 1.0);
        }
        let a = assembly.into_matrix().unwrap();
        let [mut x, mut y] = [(); 2].map(|()| a.zero_vector().unwrap());
        x.fill(1.0).unwrap();
        a.apply(&x, &mut y).unwrap();
        let before = context.counters();
        for _ in 0..2 {
            a.apply(&y, &mut x).unwrap();
            a.apply(&x, &mut y).unwrap();
        }
        let waits = context.counters().since(&before).device_waits();
        assert_eq!(waits, if context.communicator().rank() == 0 { 4 } else { 0 });
        assert_eq!(y.as_slice().unwrap(), [243.0; 4]);
    });
}

#[test]
fn ghosts_update_on_devices_in_kept_arrays() {
    on_threads_as_ranks(3, |cpu| {
        let context = device_of(cpu.communicator());
        let layout = Layout::even(context.communicator(), 6, 1).unwrap();
        let mut x = crate::Vector::<f64>::with_ghosts(&context, &layout, &[5, 0, 5]).unwrap();
        let [_, again] = [(); 2].map(|()| {
            let before = context.counters();
            x.fill(1.0).unwrap();
            x.end_update(x.begin_forward().unwrap()).unwrap();
            x.end_update(x.begin_reverse(crate::Reduce::Sum).unwrap()).unwrap();
            context.counters().since(&before)
        });
        assert_eq!(again.arrays(), 0);
        assert_eq!(collect(&x), [4.0, 1.0, 1.0, 1.0, 1.0, 7.0]);
    });
}
