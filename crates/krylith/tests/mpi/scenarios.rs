//! What only separate processes can show. `scripts/test-mpi.sh` runs each scenario under `mpirun`.

use krylith::{Communicator, Context, ErrorKind, Reduce, Result};
use std::thread;

/// The last rank calls `fail` while the others wait for it in a collective.
fn last_rank_fails(fail: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
    let context = Context::builder().threads(1).build()?;
    let world = context.communicator();
    if world.rank() + 1 == world.size() {
        fail(&context)?;
    }
    world.barrier()
}

/// Two threads use a communicator each, and the ranks start them in opposite orders.
fn two_threads() -> Result<()> {
    let mut worlds = [Communicator::world()?, Communicator::world()?];
    if worlds[0].rank() % 2 == 1 {
        worlds.reverse();
    }
    let count = |world: &Communicator| assert_eq!(world.all_reduce(Reduce::Sum, 1).ok(), Some(world.size()));
    thread::scope(|scope| {
        scope.spawn(|| count(&worlds[0]));
        thread::sleep(std::time::Duration::from_millis(200));
        count(&worlds[1]);
    });
    Ok(())
}

fn main() -> Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "panic" => last_rank_fails(|_| panic!("on purpose")),
        "panic-with-live-handles" => last_rank_fails(|context| {
            std::mem::forget(context.clone());
            panic!("on purpose")
        }),
        "panic-on-another-thread" => last_rank_fails(|_| {
            thread::spawn(|| panic!("on purpose"));
            loop {
                thread::park();
            }
        }),
        "error-on-one-rank" => last_rank_fails(|_| Err(krylith::Error::new(ErrorKind::Io, "on purpose"))),
        "abort" => last_rank_fails(|context| {
            eprintln!("on purpose");
            context.communicator().abort(42)
        }),
        "two-threads" => two_threads(),
        unknown => panic!("unknown scenario `{unknown}`"),
    }?;
    println!("passed");
    Ok(())
}
