//! Runs the library's own `handover.rs` under loom, which tries the interleavings and the stale reads that the
//! memory model allows.

#[path = "../krylith/src/backend/cpu/crew/handover.rs"]
mod handover;
#[path = "team/sync.rs"]
mod sync;

use handover::{Handover, Turn};
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use sync::{FAULT, Fault, SLEEPY, Thread};

/// Memory that only the handover protects. Loom fails on any two accesses that it has not ordered.
#[derive(Default)]
struct Plain(loom::cell::Cell<usize>);

// SAFETY: loom runs all the threads of a model on the test's own.
unsafe impl Sync for Plain {}

/// What a caller writes before a job, and what the job's tasks write.
#[derive(Default)]
struct Data {
    input: Plain,
    outputs: [Plain; 2],
    tickets: AtomicUsize,
}

impl Data {
    /// Shares out the tasks as a team does, and checks that each ran once.
    fn round(&self, turn: Turn, input: usize) {
        self.input.0.set(input);
        self.outputs.iter().for_each(|output| output.0.set(0));
        self.tickets.store(0, Relaxed);
        turn.run(&|_| {
            let input = self.input.0.get();
            while let Some(Plain(output)) = self.outputs.get(self.tickets.fetch_add(1, Relaxed)) {
                output.set(output.get() + input);
            }
        });
    }

    /// Afterwards the memory is the caller's again, to read and to reuse.
    fn check(&self, input: usize) {
        assert!(self.outputs.iter().all(|output| output.0.get() == input));
        self.input.0.set(0);
    }
}

struct Team {
    handover: Handover,
    helpers: Vec<Thread>,
    data: Data,
}

impl Team {
    fn turn(&self) -> Option<Turn<'_>> {
        self.handover.turn(&self.helpers)
    }
}

/// Starts the helpers, lets `caller` use them, and dismisses them. Loom also fails if any thread waits for ever.
fn check(helpers: usize, preemptions: usize, caller: fn(&Rc<Team>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let threads = (0..helpers).map(|_| Thread::default()).collect();
        let team = Rc::new(Team { handover: Handover::default(), helpers: threads, data: Data::default() });
        let start = |helper: usize| {
            let team = team.clone();
            loom::thread::spawn(move || {
                team.helpers[helper].become_current();
                team.handover.help(helper + 1);
            })
        };
        let handles: Vec<_> = (0..helpers).map(start).collect();
        caller(&team);
        team.handover.dismiss(&team.helpers);
        handles.into_iter().for_each(|handle| handle.join().unwrap());
    });
}

fn one_round(team: &Rc<Team>) {
    team.data.round(team.turn().unwrap(), 1);
    team.data.check(1);
}

/// A helper that saw the first round may get to the door only during the second.
fn two_rounds(team: &Rc<Team>) {
    for input in [1, 2] {
        team.data.round(team.turn().unwrap(), input);
        team.data.check(input);
    }
}

/// Whoever gets a turn uses the same memory, as callers use the tickets.
fn two_callers(team: &Rc<Team>) {
    let call = |team: &Team| team.turn().into_iter().for_each(|turn| team.data.round(turn, 1));
    let shared = team.clone();
    let other = loom::thread::spawn(move || call(&shared));
    call(team);
    other.join().unwrap();
    team.data.check(1);
}

/// Runs a job that ends only once a helper has joined it and done its `part`.
fn with_a_helper(team: &Team, part: impl Fn() + Sync) {
    let has_joined = AtomicBool::new(false);
    team.turn().unwrap().run(&|thread| {
        if thread > 0 {
            has_joined.store(true, Relaxed);
            part();
        }
        while !has_joined.load(Relaxed) {
            loom::thread::yield_now();
        }
    });
}

#[test]
fn a_spinning_helper_has_no_race_or_deadlock() {
    check(1, 3, two_rounds);
}

#[test]
fn a_sleeping_helper_has_no_race_or_deadlock() {
    SLEEPY.set(true);
    check(1, 3, two_rounds);
}

#[test]
fn the_caller_waits_for_each_of_two_helpers() {
    SLEEPY.set(true);
    check(2, 2, one_round);
}

#[test]
fn callers_take_turns() {
    SLEEPY.set(true);
    check(1, 2, two_callers);
}

#[test]
fn a_nested_call_gets_no_turn() {
    check(1, 2, |team| {
        let team = &**team;
        team.turn().unwrap().run(&|_| assert!(team.turn().is_none()));
        assert!(team.turn().is_some());
    });
}

#[test]
fn a_sleeping_helper_wakes_for_every_job() {
    SLEEPY.set(true);
    check(1, 2, |team| (0..2).for_each(|_| with_a_helper(team, || ())));
}

#[test]
fn a_panic_of_a_helper_reaches_the_caller_and_leaves_the_team_usable() {
    SLEEPY.set(true);
    check(1, 2, |team| {
        let outcome = catch_unwind(AssertUnwindSafe(|| with_a_helper(team, || resume_unwind(Box::new(7)))));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&7));
        one_round(team);
    });
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_a_helper_that_enters_without_acquiring() {
    FAULT.set(Some(Fault::RelaxedEntry));
    check(1, 3, two_rounds);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_a_helper_that_leaves_without_releasing() {
    FAULT.set(Some(Fault::RelaxedExit));
    check(1, 3, two_rounds);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_notices_a_turn_that_does_not_acquire() {
    FAULT.set(Some(Fault::RelaxedTurn));
    check(0, 2, two_callers);
}

#[test]
#[should_panic(expected = "deadlock")]
fn the_model_notices_a_lost_wake_up() {
    SLEEPY.set(true);
    FAULT.set(Some(Fault::LostWakeUp));
    check(1, 2, one_round);
}
