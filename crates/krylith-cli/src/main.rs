//! The `krylith` command.

mod arguments;
mod commands;
mod console;
mod hints;
mod insight;
mod outcome;
mod outputs;
mod process;
mod rhs;
mod system;

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use console::Console;
use krylith::Communicator;
use outcome::{Failure, Status};
use std::process::ExitCode;

/// Whether it only shows a text. A rank may ask for that alone, and still join its job later.
fn needs_no_job(parsed: &Result<Arguments, clap::Error>) -> bool {
    match parsed {
        Ok(arguments) => matches!(arguments.command, Command::Completions { .. }),
        Err(usage) => !usage.use_stderr(),
    }
}

fn run(parsed: Result<Arguments, clap::Error>, console: &Console) -> Result<Status, Failure> {
    let arguments = match parsed {
        Ok(arguments) => arguments,
        Err(usage) => return console.usage(&usage),
    };
    match arguments.command {
        Command::Solve(solve) => commands::solve::run(&solve, console),
        Command::Lstsq(lstsq) => commands::lstsq::run(&lstsq, console),
        Command::Trisolve(trisolve) => commands::trisolve::run(&trisolve, console),
        Command::Bench(bench) => commands::bench::run(&bench, console),
        Command::Convert(convert) => commands::convert::run(&convert, console),
        Command::Info(info) => commands::info::run(&info, console),
        Command::Devices(devices) => commands::devices::run(&devices, console),
        Command::Selftest(selftest) => commands::selftest::run(&selftest, console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "krylith", &mut script);
            console.print(String::from_utf8_lossy(&script).trim_end()).map(|()| Status::Done)
        }
    }
}

fn main() -> ExitCode {
    process::signals::install();
    let parsed = Arguments::try_parse();
    let world = if needs_no_job(&parsed) { Ok(Communicator::single()) } else { Communicator::world() };
    let job = world.and_then(process::Job::join);
    let console = Console::new(job.as_ref().map_or_else(|_| Communicator::single(), |job| job.world().clone()));
    let outcome = job.as_ref().map_err(|fault| fault.clone().into()).and_then(|_| run(parsed, &console));
    if let Err(failure) = &outcome {
        console.note(failure);
    }
    if let Ok(job) = job {
        job.leave(outcome.as_ref().err());
    }
    ExitCode::from(outcome.unwrap_or_else(|failure| failure.status) as u8)
}
