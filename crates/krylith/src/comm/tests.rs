use super::halo::Halo;
use crate::base::error::invalid;
use crate::base::random::hash;
use crate::testing::on_ranks;
use crate::{
    Assembly, Communicator, Complex, ErrorKind, Layout, Message, Op, Options, Reduce, Request, Solver, Triangle,
    TriangularSolve, Vector,
};

#[test]
fn ranks_reduce_every_type() {
    on_ranks(|context| {
        let comm = context.communicator();
        let (rank, size) = (comm.rank(), comm.size());
        assert_eq!(
            comm.all_reduce(Reduce::Sum, rank as i32 - 1).unwrap(),
            (size * (size - 1) / 2) as i32 - size as i32
        );
        assert_eq!(comm.all_reduce(Reduce::Maximum, u64::MAX - rank as u64).unwrap(), u64::MAX);
        assert_eq!(comm.all_reduce(Reduce::Minimum, -(rank as i64)).unwrap(), 1 - size as i64);
        assert_eq!(
            comm.all_reduce(Reduce::Sum, Complex::new(1f32, -1.0)).unwrap(),
            Complex::new(size as f32, -(size as f32))
        );
        assert!(comm.all_reduce(Reduce::Maximum, Complex::new(1.0, 0.0)).is_err());
        let mut pair = [1u32, rank as u32];
        comm.reduce_slice(Reduce::Maximum, &mut pair, 0).unwrap();
        assert_eq!(pair, [1, if rank == 0 { size - 1 } else { rank } as u32]);
        assert_eq!(comm.reduce(Reduce::Sum, 0.5, size - 1).unwrap(), (rank == size - 1).then_some(0.5 * size as f64));
        assert!(comm.reduce(Reduce::Sum, 0.5, size).is_err());
    });
}

#[test]
fn ranks_reduce_slices_of_any_equal_length() {
    on_ranks(|context| {
        let comm = context.communicator();
        let (rank, size) = (comm.rank(), comm.size());
        for len in [0, 32, 33, 5000] {
            let own: Vec<usize> = (0..len).map(|i| i + rank).collect();
            let sums: Vec<usize> = (0..len).map(|i| i * size + size * (size - 1) / 2).collect();
            let (mut for_all, mut for_last) = (own.clone(), own.clone());
            comm.all_reduce_slice(Reduce::Sum, &mut for_all).unwrap();
            comm.reduce_slice(Reduce::Sum, &mut for_last, size - 1).unwrap();
            assert!(for_all == sums && for_last == if rank == size - 1 { sums } else { own });
        }
        let ragged = comm.reduce_slice(Reduce::Sum, &mut vec![1.0; 40 * rank], 0);
        assert_eq!(ragged.is_err_and(|fault| fault.to_string().contains("0 items on one rank")), size > 1);
    });
}

#[test]
fn ranks_broadcast_and_gather_from_and_to_any_root() {
    on_ranks(|context| {
        let comm = context.communicator();
        let items_of = |rank: usize| vec![Complex::new(rank as f32, 1.0); [3, 0, 40_000][rank % 3]];
        let own = items_of(comm.rank());
        let all: Vec<_> = (0..comm.size()).flat_map(items_of).collect();
        for root in 0..comm.size() {
            assert!(comm.broadcast(own.clone(), root).unwrap() == items_of(root));
            assert!(comm.gather(own.clone(), root).unwrap() == if comm.rank() == root { &all[..] } else { &[] });
        }
        assert!(comm.all_gather_slice(&own).unwrap() == all);
        let pairs = comm.all_gather([comm.rank() as u8, 7]).unwrap();
        assert!(pairs.into_iter().eq((0..comm.size() as u8).map(|rank| [rank, 7])));
    });
}

#[test]
fn ranks_scan_values_and_slices() {
    on_ranks(|context| {
        let comm = context.communicator();
        let rank = comm.rank();
        let sum_below = |end: usize| (0..end).sum::<usize>();
        assert_eq!(comm.scan(Reduce::Sum, rank).unwrap(), sum_below(rank + 1));
        assert_eq!(comm.exclusive_scan(Reduce::Maximum, rank as i32).unwrap(), (rank > 0).then(|| rank as i32 - 1));
        assert_eq!(comm.scan(Reduce::Minimum, if rank == 1 { f64::NAN } else { 1.0 }).unwrap().is_nan(), rank >= 1);
        assert!(comm.scan(Reduce::Minimum, Complex::new(1.0, 0.0)).is_err());
        for len in [0, 1, 20_000] {
            let up_to = |end: usize| (0..len).map(|i| i * end + sum_below(end)).collect::<Vec<_>>();
            let mut values: Vec<usize> = (0..len).map(|i| i + rank).collect();
            assert!(comm.exclusive_scan_slice(Reduce::Sum, &values).unwrap() == (rank > 0).then(|| up_to(rank)));
            comm.scan_slice(Reduce::Sum, &mut values).unwrap();
            assert!(values == up_to(rank + 1));
        }
    });
}

#[test]
fn ranks_that_disagree_on_a_collective_all_fail() {
    on_ranks(|context| {
        let comm = context.communicator();
        let is_first = comm.rank() == 0;
        let refused = |outcome: crate::Result<()>, words: &str| {
            assert_eq!(outcome.is_err_and(|fault| fault.to_string().contains(words)), comm.size() > 1, "{words}");
        };
        refused(comm.broadcast(vec![1], comm.rank()).map(drop), "the root of a broadcast");
        refused(comm.gather(vec![1], if is_first { 0 } else { comm.size() }).map(drop), "the root of a gather");
        let mixed = if is_first { comm.all_gather(1u64).map(drop) } else { comm.all_gather(1f64).map(drop) };
        refused(mixed, "the type of a gather");
        refused(comm.scan_slice(Reduce::Sum, &mut vec![1; comm.rank()]), "0 items on one rank");
        assert!(comm.broadcast(vec![1], comm.size()).unwrap_err().to_string().contains("there is no rank"));
        assert!(comm.gather(vec![()], 0).unwrap_err().to_string().contains("no bytes"));
    });
}

#[test]
fn ranks_go_on_after_a_forgotten_ghost_update() {
    on_ranks(|context| {
        let layout = Layout::even(context.communicator(), 30_000, 1).unwrap();
        let all: Vec<usize> = (0..30_000).collect();
        let mut x = Vector::<f64>::with_ghosts(context, &layout, &all).unwrap();
        for value in [1.0, 2.0] {
            std::mem::forget(x.begin_forward().unwrap());
            x.fill(value).unwrap();
            x.end_update(x.begin_forward().unwrap()).unwrap();
            assert!(x.as_ghosted_slice().unwrap().iter().all(|&entry| entry == value));
        }
    });
}

#[test]
fn ranks_exchange_parcels_in_quick_succession() {
    on_ranks(|context| {
        let comm = context.communicator();
        for round in 0..30 {
            let parcel = |from: usize, to: usize| {
                let draw = hash(round, (from * comm.size() + to) as u64);
                vec![draw; [0, 0, 1, 3000][draw as usize % 4]]
            };
            let arrived = comm.exchange((0..comm.size()).rev().map(|to| (to, parcel(comm.rank(), to)))).unwrap();
            let expected = (0..comm.size()).map(|from| (from, parcel(from, comm.rank())));
            assert!(arrived.into_iter().eq(expected.filter(|parcel| !parcel.1.is_empty())));
        }
    });
}

#[test]
fn ranks_notice_that_they_were_given_different_sizes() {
    on_ranks(|context| {
        let comm = context.communicator();
        let layout = Layout::even(comm, 20 + comm.rank(), 1).unwrap();
        let matrix = Assembly::<f64>::new(context, &layout).into_matrix().map(drop);
        for outcome in [matrix, Vector::<f64>::with_ghosts(context, &layout, &[19]).map(drop)] {
            assert_eq!(outcome.is_err_and(|fault| fault.to_string().contains("different sizes")), comm.size() > 1);
        }
    });
}

#[test]
fn ranks_all_see_a_nan_on_one() {
    on_ranks(|context| {
        let comm = context.communicator();
        for poisoned in 0..comm.size() {
            let value = if comm.rank() == poisoned { f64::NAN } else { comm.rank() as f64 };
            for how in [Reduce::Sum, Reduce::Minimum, Reduce::Maximum] {
                assert!(comm.all_reduce(how, value).unwrap().is_nan());
            }
        }
    });
}

#[test]
fn ranks_pass_messages_round_a_ring() {
    on_ranks(|context| {
        let comm = context.communicator();
        let (next, previous) = ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
        let requests = [
            comm.receive(previous, 7, vec![0u64; 200_000]).unwrap(),
            comm.receive(previous, 0, vec![0; 1]).unwrap(),
            comm.send(next, 0, vec![5]).unwrap(),
            comm.send(next, 7, vec![comm.rank() as u64; 100_000]).unwrap(),
        ];
        let buffers = Request::wait_all(requests).unwrap();
        assert_eq!((&buffers[0], &buffers[1]), (&vec![previous as u64; 100_000], &vec![5]));
        std::mem::forget(comm.send(next, 1, vec![9u32]).unwrap());
        assert_eq!(comm.receive(previous, 1, vec![0u32]).unwrap().wait().unwrap(), [9]);
    });
}

#[test]
fn ranks_split_and_agree() {
    on_ranks(|context| {
        let comm = context.communicator();
        let half = comm.split(comm.rank() as u16 % 2).unwrap();
        assert_eq!(half.rank(), comm.rank() / 2);
        assert_eq!(half.all_reduce(Reduce::Sum, 1usize).unwrap(), (comm.size() + 1 - comm.rank() % 2) / 2);
        let first = comm.size() / 2;
        let outcome = if comm.rank() >= first { Err(invalid!("from {}", comm.rank()).at_row(3)) } else { Ok(()) };
        let error = comm.agree(outcome).unwrap_err();
        assert_eq!(
            (error.kind(), error.row(), error.to_string()),
            (ErrorKind::InvalidInput, Some(3), format!("from {first}"))
        );
    });
}

#[test]
fn ranks_fetch_ghost_items_and_lists() {
    on_ranks(|context| {
        let comm = context.communicator();
        let layout = Layout::from_local_len(comm, if comm.rank() == 1 { 0 } else { 5 }).unwrap();
        let ghosts: Vec<usize> =
            (0..layout.global_len()).step_by(3).filter(|row| !layout.owned().contains(row)).collect();
        let halo = Halo::new(comm, &layout, ghosts.clone()).unwrap();
        let owned: Vec<usize> = layout.owned().collect();
        assert_eq!(halo.fetch(&owned).unwrap(), ghosts);
        let (starts, items) = halo.fetch_lists(|i, list| list.extend(vec![owned[i]; owned[i] % 4])).unwrap();
        for (k, ghost) in ghosts.into_iter().enumerate() {
            assert_eq!(items[starts[k]..starts[k + 1]], vec![ghost; ghost % 4]);
        }
    });
}

#[test]
fn ranks_refuse_a_halo_of_another_width() {
    on_ranks(|context| {
        let comm = context.communicator();
        let layout = Layout::even(comm, comm.size(), 1).unwrap();
        let others = (0..comm.size()).filter(|&rank| rank != comm.rank()).collect();
        let halo = Halo::new(comm, &layout, others).unwrap();
        let mut messages = super::messages::Messages::default();
        let mut forward = |columns: usize| {
            let items = (comm.size() - 1) * columns;
            halo.forward_beside(&mut messages, &vec![1.0; items], &mut vec![0.0; items], columns, || Ok(()))
        };
        assert_eq!(forward(if comm.rank() == 0 { 2 } else { 1 }).is_err(), comm.size() > 1);
        forward(3).unwrap();
    });
}

#[test]
fn ranks_merge_in_order_whatever_the_length() {
    // Runs of ranks join only with the run that follows them. MPI changes its algorithm with the length.
    let join = |a: [usize; 2], b: [usize; 2]| if a[1] == b[0] { [a[0], b[1]] } else { [usize::MAX; 2] };
    on_ranks(|context| {
        let comm = context.communicator();
        for len in [1, 300, 20_000] {
            for root in [None, Some(0), Some(comm.size() / 2), Some(comm.size() - 1)] {
                let mut runs = vec![[comm.rank(), comm.rank() + 1]; len];
                comm.fold_each(&mut runs, root, join).unwrap();
                assert!(root.is_some_and(|root| root != comm.rank()) || runs == vec![[0, comm.size()]; len]);
            }
        }
    });
}

#[test]
fn ranks_refuse_a_message_that_does_not_fit() {
    on_ranks(|context| {
        let comm = context.communicator();
        let (next, previous) = ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
        let sends = [comm.send(next, 0, vec![1u32; 100_000]).unwrap(), comm.send(next, 1, vec![1; 3]).unwrap()];
        let (short, mistyped) = (comm.receive(previous, 0, vec![0u32; 2]), comm.receive(previous, 1, vec![0u64; 2]));
        assert!(short.unwrap().wait().is_err() && mistyped.unwrap().wait().is_err());
        Request::wait_all(sends).unwrap();
        assert!(comm.send(comm.size(), 0, vec![0.0]).is_err() && comm.send(next, 32_001, vec![0.0]).is_err());
    });
}

#[test]
fn ranks_refuse_a_message_of_another_type() {
    fn passed<S: Message, R: Message>(comm: &Communicator, sent: Vec<S>) -> Result<Vec<R>, String> {
        let previous = (comm.rank() + comm.size() - 1) % comm.size();
        let len = sent.len();
        let send = comm.send((comm.rank() + 1) % comm.size(), 0, sent).unwrap();
        let received = comm.receive(previous, 0, vec![R::zeroed(); 8]).unwrap().wait();
        assert_eq!(send.wait().unwrap().len(), len);
        received.map_err(|fault| fault.to_string())
    }
    on_ranks(|context| {
        let comm = context.communicator();
        assert!(passed::<f64, i64>(comm, vec![1.0]).unwrap_err().ends_with("of f64, but it was received as i64"));
        assert!(passed::<i32, u32>(comm, vec![]).unwrap_err().ends_with("of i32, but it was received as u32"));
        assert!(passed::<f32, Complex<f32>>(comm, vec![1.0; 3]).unwrap_err().ends_with("as Complex<f32>"));
        assert!(passed::<Complex<f64>, f64>(comm, vec![Complex::I]).unwrap_err().contains("of Complex<f64>"));
        assert_eq!(passed::<usize, usize>(comm, vec![]), Ok(vec![]));
        assert_eq!(passed::<i32, i32>(comm, vec![-7; 8]), Ok(vec![-7; 8]));
        assert!(passed::<i32, i32>(comm, vec![-7; 9]).is_err());
    });
}

#[test]
fn ranks_must_give_the_same_number_of_columns() {
    on_ranks(|context| {
        let comm = context.communicator();
        let layout = Layout::even(comm, 8, 1).unwrap();
        let mut assembly = Assembly::new(context, &layout);
        layout.owned().for_each(|row| assembly.add(row, row, 4.0));
        let a = assembly.into_matrix().unwrap();
        let solver = Solver::new(&a, &Options::default()).unwrap();
        let lower = TriangularSolve::new(&a, Triangle::Lower).unwrap();
        let mut b = Vector::zero_columns(context, &layout, 2, "b").unwrap();
        let mut x = Vector::zero_columns(context, &layout, 2, "x").unwrap();
        b.iter_mut().for_each(|column| column.fill(2.0).unwrap());
        let count = if comm.rank() == 1 { 0 } else { 2 };
        let outcomes = [
            solver.solve_many(Op::Plain, &b[..count], &mut x[..count]).map(drop),
            lower.solve_columns(Op::Plain, 1.0, &mut x[..count]),
            Vector::<f64>::zero_columns(context, &layout, count, "b").map(drop),
        ];
        for outcome in outcomes {
            assert_eq!(outcome.is_err_and(|fault| fault.to_string().ends_with(": 0 or 2")), comm.size() > 1);
        }
        let lopsided = solver.solve_many(Op::Plain, &b, &mut x[..count]);
        assert_eq!(lopsided.is_err_and(|fault| fault.to_string().contains("but 0 solutions")), comm.size() > 1);
        solver.solve_many(Op::Plain, &b, &mut x).unwrap();
        assert!(x[1].as_slice().unwrap().iter().all(|value| (value - 0.5f64).abs() < 1e-12));
    });
}
