//! The same references for factors that are formed on the first OpenCL device, which PoCL can be.

use super::*;
use crate::testing::on_threads_as_ranks;
use crate::{Communicator, Device};

fn device_of(communicator: &Communicator) -> Context {
    Context::builder().device(Device::OpenCl).communicator(communicator.clone()).threads(1).build().unwrap()
}

fn device() -> Context {
    device_of(&Communicator::single())
}

#[test]
fn ilu_is_exact_by_scalars_and_by_blocks() {
    let context = device();
    for_each_scalar!(every_block_size(&context));
    // A whole group takes such a block.
    check(&context, &Reference::<f64>::random(3 * 18, 9, 3), Some(18), BY_RANK);
}

#[test]
fn ic_is_exact_for_positive_and_negative_definite_matrices() {
    let context = device();
    for_each_scalar!(definite(&context));
}

#[test]
fn unusual_patterns_are_factored() {
    let context = device();
    dense_rows_and_columns(&context);
    missing_diagonal_entry(&context);
    for block in [None, Some(1), Some(2)] {
        check(&context, &dense::<f64>(&[&[2.0, 0.0], &[0.0, 3.0]]), block, BY_RANK);
    }
}

#[test]
fn levels_of_fill_match_dense_elimination() {
    levels_of_fill(&device());
}

/// These have levels that take several groups, and the chain has more levels than a launch takes.
#[test]
fn wide_and_many_levels_give_the_factors_of_the_host() {
    let contexts = [device(), alone(1)];
    let scattered = hermitian(&Reference::<f64>::random(3000, 6, 1));
    for a in [scattered, Reference::laplacian(&[14, 14, 15], 0.0), Reference::laplacian(&[4200], 0.0)] {
        let x = values(a.0.len(), 2);
        for block in [None, Some(1), Some(3)] {
            let [found, expected] = contexts.each_ref().map(|context| {
                let matrix = a.matrix(context).with_block_size(block.unwrap_or(1)).unwrap();
                let m = if block.is_some() { ilu0(&matrix, BY_RANK) } else { ic0(&matrix, BY_RANK) };
                applied(&*m.unwrap(), Op::Plain, &matrix, &x)
            });
            assert_close(&found, &expected, 1e-10);
        }
    }
}

#[test]
fn shifts_notes_and_errors_are_those_of_the_host() {
    breakdown(&device());
    for ranks in [1, 2] {
        on_threads_as_ranks(ranks, |cpu| notes_and_errors(&device_of(cpu.communicator()), BY_RANK));
    }
}

/// One of the three owns nothing.
#[test]
fn several_ranks_factor_their_subdomains() {
    let a = hermitian(&Reference::<f64>::random(36, 5, 5));
    on_threads_as_ranks(3, |cpu| {
        let context = device_of(cpu.communicator());
        for block in [None, Some(1), Some(3)] {
            check(&context, &a, block, BY_RANK);
        }
        check(&context, &a, Some(2), Decomposition { overlap: 1, ..BY_RANK });
    });
}
