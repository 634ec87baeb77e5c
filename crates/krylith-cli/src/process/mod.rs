//! The process and its place in the job: memory, signals, and ending together.

#[cfg(unix)]
mod allocator;
pub mod signals;

use crate::outcome::Failure;
use krylith::Communicator;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

/// How long a rank that has failed waits for the others to fail too.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Job {
    world: Communicator,
    /// Apart from `world`, so that a rank that leaves alone cannot pair with another's collective.
    exit: Communicator,
}

impl Job {
    /// Collective.
    pub fn join(world: Communicator) -> krylith::Result<Self> {
        if world.rank() > 0 {
            signals::be_quiet();
        }
        Ok(Job { exit: world.split(0)?, world })
    }

    pub fn world(&self) -> &Communicator {
        &self.world
    }

    /// Waits for rank 0 to have its say, since a launcher stops everyone at the first bad exit
    /// status. Failures are collective, save those of a device or of MPI in mid-solve: a rank that
    /// finds itself alone with one ends the job.
    pub fn leave(self, failure: Option<&Failure>) {
        let (all_here, waiting) = mpsc::channel::<()>();
        if let Some(failure) = failure.filter(|_| self.world.size() > 1).cloned() {
            let rank = self.world.rank();
            let watch = move || {
                if waiting.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    writeln!(std::io::stderr(), "krylith: rank {rank} failed alone: {failure}").ok();
                    signals::exit_now(failure.status as i32);
                }
            };
            std::thread::Builder::new().spawn(watch).ok();
        }
        self.exit.barrier().ok();
        drop(all_here);
    }
}
