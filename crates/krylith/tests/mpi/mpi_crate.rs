//! A program that uses MPI itself, through the `mpi` crate. `scripts/test-mpi.sh` runs it under `mpirun`.

use krylith::{Communicator, Context, ErrorKind, Layout, Result, Vector};
use mpi::topology::Color;
use mpi::traits::{AsRaw, Communicator as _, CommunicatorCollectives, Destination, Source};
use std::thread;

/// Krylith works on the caller's communicator and on halves of it, while the caller has a receive
/// pending that would match any of Krylith's messages.
fn main() -> Result<()> {
    let universe = mpi::initialize().expect("nobody has initialised MPI");
    let world = universe.world();
    let half = world.split_by_color(Color::with_value(world.rank() % 2)).expect("every rank has a colour");
    let mut kept = Vec::new();
    for theirs in [&world, &half] {
        let (rank, size) = (theirs.rank(), theirs.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        let mut letter = -1;
        mpi::request::scope(|scope| -> Result<()> {
            let pending = theirs.any_process().immediate_receive_into(scope, &mut letter);
            let raw = theirs.as_raw();
            // SAFETY: the communicator is alive.
            let (from_fortran, from_c) = unsafe {
                let fortran = Communicator::from_fortran_handle(mpi::ffi::RSMPI_Comm_c2f(raw))?;
                (fortran, Communicator::from_c_handle((&raw const raw).cast())?)
            };
            for ours in [Communicator::from_mpi(theirs)?, from_fortran, from_c] {
                assert_eq!((ours.rank(), ours.size()), (rank as usize, size as usize));
                let sent = ours.send(next as usize, 0, vec![7])?;
                assert_eq!(ours.receive(previous as usize, 0, vec![0])?.wait()?, [7]);
                sent.wait()?;
                let context = Context::builder().communicator(ours.clone()).build()?;
                assert_eq!(Vector::from_vec(&context, vec![1.0; 3])?.sum()?, 3.0 * f64::from(size));
                let mut ghosted = Vector::<f64>::with_ghosts(&context, &Layout::even(&ours, 9, 1)?, &[0, 8])?;
                ghosted.fill(2.0)?;
                ghosted.end_update(ghosted.begin_forward()?)?;
                assert!(ghosted.as_ghosted_slice()?.ends_with(&[2.0, 2.0]));
                let cores = thread::available_parallelism().map_or(1, usize::from);
                assert!(context.threads() <= (cores / size as usize).max(1), "unbound ranks share the cores");
                kept.push(ours);
            }
            theirs.process_at_rank(next).send(&(100 + rank));
            pending.wait();
            Ok(())
        })?;
        assert_eq!(letter, 100 + previous);
        theirs.barrier();
    }
    assert_eq!(Communicator::world()?.size(), world.size() as usize);
    // SAFETY: Open MPI recognises the null communicator and unknown handles.
    unsafe {
        for handle in [mpi::ffi::RSMPI_Comm_c2f(mpi::ffi::RSMPI_COMM_NULL), 123_456] {
            assert_eq!(Communicator::from_fortran_handle(handle).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    }

    let elsewhere = thread::scope(|scope| scope.spawn(|| kept[0].split(0)).join().expect("no panic"));
    assert!(elsewhere.unwrap_err().to_string().contains("main thread only"));
    let last = kept.swap_remove(0);
    drop(kept);
    assert!(!mpi::environment::is_finalized());
    world.barrier();
    drop((half, universe));
    assert_eq!(last.split(0).unwrap_err().kind(), ErrorKind::Communication);
    println!("passed");
    Ok(())
}
