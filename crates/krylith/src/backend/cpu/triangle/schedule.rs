//! The analysis of a triangle's pattern: the order in which its rows are stored and solved.
//!
//! Neighbouring rows form a *window*, which one thread solves by rising level. A window is cut into
//! *stages*, between which threads wait for each other.

use super::pipeline::{LEAD, Pipeline};
use super::survey::Survey;
use super::sync::Crowding;
use super::window::{Arranger, Stage, Window};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::backend::triangle::{Analysis, Form, Side};
use crate::base::error::Result;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

/// How work is cut up and shared. No result depends on it. Sizes count scalars, not blocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grain {
    /// Rows in a window. One with narrow levels grows to four times as many.
    pub window: usize,
    /// Entries in a stage.
    pub stage: usize,
    pub workers: usize,
}

impl Grain {
    pub fn for_team(team: &Team) -> Self {
        // A window has too few stages for more than 16 threads to trail each other, and threads
        // without a core could only hold up the others.
        // Counting the cores reads several files.
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        let workers = if team.threads() > 1 { team.threads().min(*CORES).min(16) } else { 1 };
        Grain { window: 8192, stage: 1024, workers }
    }
}

/// A row has a *slot* for each dependency, farthest first, and then one for a stored diagonal.
/// A slot holds a block of values.
pub(super) struct Schedule {
    pub form: Form,
    pub block: usize,
    /// In the order of the solve, which is that of their slots.
    pub windows: Vec<Window>,
    /// Each row's first slot, and the number of its dependencies.
    pub places: Vec<usize>,
    pub lens: Vec<u32>,
    pub analysis: Analysis,
    /// The greatest distance from a row to a dependency.
    pub reach: usize,
    pub workers: usize,
    crowding: Crowding,
    /// Only where there are several workers.
    pipeline: Option<Mutex<Pipeline>>,
}

/// Whether a quarter of the stages can run while the window before theirs is still at work.
fn overlap_pays(windows: &[Window]) -> bool {
    let overlapping = windows.windows(2).map(|pair| {
        let late = pair[0].stages[pair[0].stages.len().saturating_sub(1 + LEAD)].levels.first;
        pair[1].stages.partition_point(|stage| stage.levels.last <= late)
    });
    4 * overlapping.sum::<usize>() > windows.iter().map(|window| window.stages.len()).sum()
}

impl Schedule {
    pub fn new(team: &Team, survey: Survey) -> Result<Self> {
        let mut places = memory::zeroed(survey.lens.len())?;
        let mut rest = &mut places[..];
        let tasks = survey.cuts.iter().map(|cut| {
            let own = match survey.form.side {
                Side::Lower => rest.split_off_mut(..cut.rows.len()),
                Side::Upper => rest.split_off_mut(cut.rows.start..),
            };
            (cut, own.expect("windows that tile the rows"))
        });
        let windows =
            team.map_with(tasks, Arranger::default, |arranger, (cut, own)| arranger.arrange(&survey, cut, own));
        let windows = windows.into_iter().collect::<Result<Vec<_>>>()?;
        let Survey { form, block, lens, analysis, reach, grain, .. } = survey;
        let workers = if overlap_pays(&windows) { grain.workers } else { 1 };
        let pipeline = (workers > 1).then(|| Mutex::new(Pipeline::new(windows.len(), workers)));
        Ok(Schedule {
            pipeline,
            form,
            block,
            windows,
            places,
            lens,
            analysis,
            reach,
            workers,
            crowding: Crowding::default(),
        })
    }

    pub fn rows(&self) -> usize {
        self.lens.len()
    }

    pub fn slots(&self) -> usize {
        self.windows.last().map_or(0, |window| window.slots.end)
    }

    /// The slots of a row's dependencies. That of its diagonal comes next.
    #[inline(always)]
    pub fn slots_of(&self, row: usize) -> Range<usize> {
        self.places[row]..self.places[row] + self.lens[row] as usize
    }

    /// Calls `open` on each window, and then, on the same thread, `run` on each of its stages. A
    /// stage starts after every row of other stages that it depends on. Neither may panic.
    /// `scratch` is called at most once for each worker.
    pub fn traverse<S>(
        &self,
        team: &Team,
        scratch: impl Fn() -> S + Sync,
        open: impl Fn(&Window) + Sync,
        run: impl Fn(&mut S, &Window, &Stage) + Sync,
    ) {
        // A pass that runs beside another has one thread anyway.
        let pipeline = self.pipeline.as_ref().filter(|_| !self.crowding.sits_out());
        let Some(mut pipeline) = pipeline.and_then(|pipeline| pipeline.try_lock().ok()) else {
            let mut scratch = scratch();
            return self.windows.iter().for_each(|window| {
                open(window);
                window.stages.iter().for_each(|stage| run(&mut scratch, window, stage));
            });
        };
        pipeline.restart(self.windows.len(), self.workers);
        let pipeline = &*pipeline;
        team.run(&|| {
            let mut own = None;
            let open = |window: usize| {
                open(&self.windows[window]);
                &self.windows[window].stages[..]
            };
            pipeline.work(open, |window, stage| run(own.get_or_insert_with(&scratch), &self.windows[window], stage));
        });
        self.crowding.record(pipeline.was_crowded());
    }
}
