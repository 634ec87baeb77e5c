//! The triangular solve with the warps of either kind of GPU, and with groups that give up.

use crate::Device;
use crate::backend::array::Array;
use crate::backend::entries::Entries;
use crate::backend::executor::Executor;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::drivers::Choice;
use crate::backend::triangle::{Form, Side, substitution};
use crate::testing::{Reference, alone, assert_close, bits, values};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn executor_with(change: impl FnOnce(&mut Gpu)) -> Arc<Executor> {
    let mut executor = Executor::new(Device::OpenCl, Choice::RankOnNode(0), 1).unwrap();
    change(Arc::get_mut(executor.gpu.as_mut().unwrap()).unwrap());
    Arc::new(executor)
}

#[test]
fn warps_of_32_and_64_lanes_solve_long_rows_and_chains() {
    let cpu = alone(1);
    for warp in [32, 64] {
        let executor = executor_with(|gpu| gpu.warp = warp);
        for whole in [Reference::<f64>::random(700, 400, 1), Reference::laplacian(&[700], 0.5)] {
            let a = whole.matrix(&cpu);
            for side in [Side::Lower, Side::Upper] {
                let [found, expected] = [&executor, cpu.executor()].map(|executor| {
                    let entries = Entries::new(executor, a.local().unwrap().clone());
                    let triangle = substitution(&entries, &Form::local(side, false)).unwrap();
                    let mut y = Array::from_vec(executor, values(700, 2));
                    (0..3).for_each(|_| triangle.solve(2.0, None, &mut y).unwrap());
                    (triangle.analysis(), y.into_vec().unwrap())
                });
                assert_eq!(found.0, expected.0);
                assert_close(&found.1, &expected.1, 1e-13);
            }
        }
    }
}

#[test]
fn a_stalled_launch_is_finished_and_later_ones_go_by_levels_with_the_same_bits() {
    const ROWS: usize = 1500;
    const COLUMNS: usize = 2;
    let cpu = alone(1);
    // A long row that needs another in its group takes a second try.
    let a = Reference::<f64>::random(ROWS, 400, 1).matrix(&cpu);
    for (side, patience) in [(Side::Lower, 0), (Side::Upper, 0), (Side::Lower, 1)] {
        let executors = [executor_with(|_| ()), executor_with(|gpu| gpu.patience = Some(patience))];
        let [patient, hasty] = executors.each_ref().map(|executor| {
            let entries = Entries::new(executor, a.local().unwrap().clone());
            let triangle = substitution(&entries, &Form::local(side, false)).unwrap();
            let gpu = executor.needed_gpu().unwrap();
            gpu.has_stalled.store(false, Relaxed);
            let solves = [(); 2].map(|()| {
                let mut y = Array::<f64>::zeroed(executor, ROWS).unwrap().zeros_with(COLUMNS).unwrap();
                y.host_mut().unwrap().copy_from_slice(&values(ROWS * COLUMNS, 2));
                let before = executor.tally.read();
                triangle.solve(2.0, None, &mut y).unwrap();
                (executor.tally.read().since(&before).launches() as usize, y.into_vec().unwrap())
            });
            (triangle.analysis(), solves)
        });
        let (analysis, [(_, expected), (usual_launches, _)]) = patient;
        let (hasty_analysis, [(_, finished), (launches, by_levels)]) = hasty;
        assert_eq!(hasty_analysis, analysis);
        assert!(bits(&finished) == bits(&expected) && bits(&by_levels) == bits(&expected));
        assert_eq!((usual_launches, launches), (2, analysis.levels));
    }
}

#[test]
fn the_analysis_of_a_long_chain_goes_on_after_each_stall() {
    const ROWS: usize = 200_000;
    let a = Reference::<f64>::laplacian(&[ROWS], 0.5).matrix(&alone(1));
    let executor = executor_with(|gpu| gpu.patience = Some(0));
    let entries = Entries::new(&executor, a.local().unwrap().clone());
    // It stalls only if two groups run at once, which a busy CPU may take some tries to do.
    for _ in 0..20 {
        let analysis = substitution(&entries, &Form::local(Side::Upper, false)).unwrap().analysis();
        assert_eq!((analysis.levels, analysis.longest_row), (ROWS, 2));
        if executor.needed_gpu().unwrap().has_stalled.load(Relaxed) {
            break;
        }
    }
}
