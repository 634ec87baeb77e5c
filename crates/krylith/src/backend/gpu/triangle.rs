//! The triangular solve in one launch, and its analysis. `kernels/triangle.h` says why neither can deadlock.
//!
//! Where a launch may stall, a second kernel finishes what it has left, so the host need not look before it goes on.
//! Once the host has heard of a stall, the device takes a launch for each level.

use super::csr::DevicePattern;
use super::drivers::DeviceInfo;
use super::launch::{Kind, Source, arguments, first_flagged, source};
use super::memory::Buffer;
use super::staging::Arrival;
use super::{GROUP, Gpu};
use crate::backend::array::Array;
use crate::backend::columns::same_columns;
use crate::backend::entries::Entries;
use crate::backend::triangle::{Analysis, Form, Side, Substitution, bad_diagonal};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use num_complex::Complex64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

const LEVELS: Source = source!("triangle.h", "levels.c");
const SUBSTITUTE: Source = source!("triangle.h", "substitute.c");

/// The patience of a group that never gives up; `FOR_EVER` in the kernels.
const FOR_EVER: usize = usize::MAX;

/// Seconds' worth of polls: a GPU's go to its memory, and a CPU's to its cache.
pub(super) fn patience(device: &DeviceInfo) -> usize {
    if device.is_gpu() { 1 << 22 } else { 1 << 30 }
}

fn note_stall(gpu: &Gpu) {
    if !gpu.has_stalled.swap(true, Relaxed) {
        tracing::warn!("groups stalled on {}, so triangles take a launch for each level", gpu.info.name());
    }
}

/// What depends on the pattern alone. A place is a row's position in the order of the levels.
pub(super) struct Schedule {
    gpu: Arc<Gpu>,
    pattern: Arc<DevicePattern>,
    form: Form,
    analysis: Analysis,
    /// The row at each place, and the place of each row.
    pub order: Buffer,
    places: Buffer,
    /// The first place of each level, and the number of rows.
    pub level_starts: Buffer,
    /// For each place, the places that it needs.
    starts: Buffer,
    needed: Buffer,
    /// The first place of each warp's set of rows, and the place that each group waits for first.
    set_starts: Buffer,
    gates: Buffer,
    /// `level_starts`, once a stall has made the host need them.
    host_level_starts: OnceLock<Vec<u32>>,
}

/// The arguments that say which entries of a pattern make up a triangle.
fn triangle_arguments(pattern: &DevicePattern, form: &Form) -> [u64; 6] {
    let upper = form.side == Side::Upper;
    arguments![pattern.rows, upper, form.known.start, form.known.end, pattern.starts, pattern.columns]
}

/// Fills in each row's key and length; see `find_levels` in the kernels.
fn find_levels(gpu: &Gpu, pattern: &DevicePattern, form: &Form, keys: &Buffer, lens: &Buffer) -> Result<Analysis> {
    let summary = gpu.allocate::<u32>(4)?;
    loop {
        // A group needs up to a try for each of its own rows, whatever the others do.
        let most_polls = if gpu.has_stalled.load(Relaxed) { GROUP } else { FOR_EVER };
        let patience = gpu.patience.unwrap_or(FOR_EVER).min(most_polls);
        let arguments = [&triangle_arguments(pattern, form)[..], &arguments![keys, lens, summary, patience]].concat();
        gpu.clear(&summary)?;
        // SAFETY: the pattern is sound, and there is a key and a length for each row.
        unsafe { gpu.launch(LEVELS, "find_levels", pattern.rows, &arguments) }?;
        match gpu.item::<[u32; 4]>(&summary, 0)?.map(|count| count as usize) {
            [_, levels, longest_row, 0] => return Ok(Analysis { levels, longest_row }),
            _ => note_stall(gpu),
        }
    }
}

impl Schedule {
    /// Leaves `needed` and `gates` to be filled with the first values.
    pub fn new(gpu: &Arc<Gpu>, pattern: &Arc<DevicePattern>, form: &Form) -> Result<Self> {
        let rows = pattern.rows;
        let keys = gpu.zeroed::<u32>(rows)?;
        let lens = gpu.allocate::<u32>(rows)?;
        let Analysis { levels, longest_row } = find_levels(gpu, pattern, form, &keys, &lens)?;

        let sorted = gpu.sort(&keys, None, 2 * levels + 1)?;
        let (order, places) = (gpu.allocate::<u32>(rows)?, gpu.allocate::<u32>(rows)?);
        let (starts, set_numbers) = (gpu.zeroed::<u64>(rows + 1)?, gpu.zeroed::<u64>(rows + 1)?);
        let arguments =
            arguments![rows, gpu.warp, sorted.keys, sorted.origins, lens, order, places, starts, set_numbers];
        // SAFETY: the origins permute the rows.
        unsafe { gpu.launch(LEVELS, "place_rows", rows, &arguments) }?;
        let sets = gpu.offsets_from_counts(&set_numbers)?;
        let set_starts = gpu.allocate::<u32>(sets + 1)?;
        // SAFETY: there is room for each set's number, and for their count.
        unsafe { gpu.launch(LEVELS, "list_sets", rows + 1, &arguments![rows, set_numbers, set_starts]) }?;
        let level_starts = gpu.zeroed::<u32>(levels + 1)?;
        // SAFETY: the keys name these levels.
        unsafe { gpu.launch(LEVELS, "list_levels", rows, &arguments![rows, sorted.keys, level_starts]) }?;
        Ok(Schedule {
            gpu: gpu.clone(),
            pattern: pattern.clone(),
            form: form.clone(),
            analysis: Analysis { levels, longest_row },
            needed: gpu.allocate::<u32>(gpu.offsets_from_counts(&starts)?)?,
            order,
            places,
            level_starts,
            starts,
            set_starts,
            gates: gpu.allocate::<u32>((sets * gpu.warp).div_ceil(GROUP))?,
            host_level_starts: OnceLock::new(),
        })
    }

    /// Empty if the device has failed, and this rank carries on.
    fn host_level_starts(&self) -> Result<&[u32]> {
        if self.host_level_starts.get().is_none() {
            let starts = self.gpu.downloaded(&self.level_starts, 0..self.analysis.levels + 1);
            self.host_level_starts.set(self.gpu.queue.tolerate(starts)?.unwrap_or_default()).ok();
        }
        Ok(self.host_level_starts.get().expect("they have just been set"))
    }

    fn entries(&self) -> usize {
        self.needed.bytes() / 4
    }

    fn groups(&self) -> usize {
        self.gates.bytes() / 4
    }
}

/// A schedule with values, all by place.
pub(super) struct Packed {
    schedule: Arc<Schedule>,
    kind: Kind,
    values: Buffer,
    diagonal: Option<Buffer>,
    ticket_counter: Buffer,
    /// A word that is set for good by the first launch that stalls.
    stalled: Buffer,
    progress: Mutex<Progress>,
}

/// Flags and tickets count on from one launch to the next, modulo 2³².
struct Progress {
    /// With room for the most columns so far.
    solved: Option<Buffer>,
    epoch: u32,
    tickets: u32,
    /// A copy of `stalled`, which the host reads once it has waited for something else.
    news: Option<Arrival>,
}

impl Packed {
    pub fn new(schedule: Arc<Schedule>, is_first: bool, kind: Kind, given: &Buffer) -> Result<Self> {
        let Schedule { gpu, pattern, form, set_starts, starts, needed, gates, .. } = &*schedule;
        let scalars = |len: usize| gpu.allocate::<u8>(len * kind.bytes());
        let (values, faults) = (scalars(schedule.entries())?, gpu.zeroed::<u32>(2)?);
        let diagonal = (!form.unit).then(|| scalars(pattern.rows)).transpose()?;
        let (words, part_words) = (kind.bytes() / 4, if kind.single { 1usize } else { 2 });
        let from = arguments![pattern.fitting(kind, given), words, part_words, schedule.places, starts];
        let to = arguments![is_first.then_some(needed), values, diagonal.as_ref(), faults];
        let arguments = [&triangle_arguments(pattern, form)[..], &from, &to].concat();
        // SAFETY: each row writes the entries that the analysis counted for it.
        unsafe { gpu.launch(LEVELS, "pack_rows", pattern.rows, &arguments) }?;
        if is_first {
            let arguments = arguments![schedule.groups(), pattern.rows, gpu.warp, set_starts, starts, needed, gates];
            // SAFETY: every group has a set, and `needed` has just been filled.
            unsafe { gpu.launch(LEVELS, "find_gates", schedule.groups(), &arguments) }?;
        }
        let solved = Some(gpu.zeroed::<u64>(pattern.rows * words)?);
        let progress = Mutex::new(Progress { solved, epoch: 0, tickets: 0, news: None });
        let ticket_counter = gpu.zeroed::<u32>(1)?;
        let stalled = gpu.zeroed::<u32>(1)?;
        let [missing, zero] = gpu.item::<[u32; 2]>(&faults, 0)?;
        match first_flagged(missing.max(zero)) {
            Some(row) => Err(bad_diagonal(row, missing > zero)),
            None => Ok(Packed { schedule, kind, values, diagonal, ticket_counter, stalled, progress }),
        }
    }

    fn substitute(&self, alpha: Complex64, columns: usize, x: &Buffer, y: &Buffer) -> Result<()> {
        let Schedule { gpu, pattern, form, order, starts, needed, .. } = &*self.schedule;
        let rows = pattern.rows;
        let row_bytes = columns * self.kind.bytes();
        let x = x.holding::<u8>(rows * row_bytes);
        let y = y.holding::<u8>(if form.known.is_empty() { rows } else { form.known.end } * row_bytes);
        let matrix = arguments![rows, columns, gpu.warp, order, starts, needed, self.values, self.diagonal.as_ref()];
        let system = [&matrix[..], &arguments![alpha.re, alpha.im, x, y]].concat();
        let progress = &mut *lock(&self.progress);
        let news = progress.news.take_if(|news| news.has_come());
        if news.is_some_and(|news| news.wait::<u32>().is_ok_and(|stalled| stalled[0] != 0)) {
            note_stall(gpu);
        }
        // SAFETY: the vectors were checked.
        unsafe {
            match gpu.has_stalled.load(Relaxed) {
                true => self.by_levels(&system, columns),
                false => self.at_once(&system, columns, progress),
            }
        }
    }

    /// # Safety
    /// `system` is the kernels' `SYSTEM` for this triangle, and for vectors that fit it.
    unsafe fn at_once(&self, system: &[u64], columns: usize, progress: &mut Progress) -> Result<()> {
        let schedule = &*self.schedule;
        let Schedule { gpu, pattern, analysis, level_starts, set_starts, gates, .. } = schedule;
        if progress.epoch == u32::MAX {
            // Columns that have lain idle may hold any earlier flag.
            progress.solved = None;
            progress.epoch = 0;
        }
        let solved = gpu.room_in(&mut progress.solved, 2 * pattern.rows * columns * self.kind.bytes())?;
        let epoch = progress.epoch + 1;
        let groups = schedule.groups() * columns;
        let source = SUBSTITUTE.of(self.kind);
        let flags = arguments![solved, epoch as usize, self.stalled];
        let sets = arguments![gpu.patience.unwrap_or(FOR_EVER), set_starts.bytes() / 4 - 1, set_starts, gates];
        let tickets = arguments![self.ticket_counter, progress.tickets as usize];
        // SAFETY: the caller's promise, and `progress` is locked, which keeps launches in the order of their tickets.
        unsafe { gpu.launch(source, "substitute", groups * GROUP, &[system, &flags, &sets, &tickets].concat()) }?;
        progress.epoch = epoch;
        progress.tickets = progress.tickets.wrapping_add(groups as u32);
        if gpu.patience.is_none() || groups == 0 {
            return Ok(());
        }
        let levels = arguments![analysis.levels, level_starts];
        // SAFETY: the caller's promise, and the levels are the triangle's.
        unsafe { gpu.launch(source, "substitute_rest", GROUP, &[system, &flags, &levels].concat()) }?;
        if progress.news.is_none() {
            progress.news = Some(gpu.begin_fetch(&self.stalled, 4)?);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`at_once`](Self::at_once).
    unsafe fn by_levels(&self, system: &[u64], columns: usize) -> Result<()> {
        for level in self.schedule.host_level_starts()?.windows(2) {
            let places = level[0] as usize..level[1] as usize;
            let arguments = [system, &arguments![places.start, places.end]].concat();
            let source = SUBSTITUTE.of(self.kind);
            // SAFETY: the caller's promise, and the levels before have been queued.
            unsafe { self.schedule.gpu.launch(source, "substitute_level", places.len() * columns, &arguments) }?;
        }
        Ok(())
    }
}

pub(crate) fn build<T: Scalar>(gpu: &Arc<Gpu>, entries: &Entries<T>, form: &Form) -> Result<Box<dyn Substitution<T>>> {
    let schedule = Arc::new(Schedule::new(gpu, entries.device_pattern(gpu)?, form)?);
    Ok(Box::new(Packed::new(schedule, true, Kind::of::<T>(), entries.device_values(gpu)?)?))
}

impl<T: Scalar> Substitution<T> for Packed {
    fn solve(&self, alpha: T, x: Option<&Array<T>>, y: &mut Array<T>) -> Result<()> {
        let gpu = &self.schedule.gpu;
        let rows = self.schedule.pattern.rows;
        let columns = x.map_or(Ok(y.columns()), |x| same_columns(x, y))?;
        let entries = self.schedule.entries();
        let values = entries + self.diagonal.as_ref().map_or(0, |_| rows);
        let bytes = (values + 2 * rows * columns) * size_of::<T>() + entries * 4 + rows * 12;
        gpu.tally.kernel::<T>(values * columns, bytes);
        let y = y.device_output(gpu, x.map_or(0, |_| rows * columns))?;
        self.substitute(alpha.cast(), columns, x.map_or(Ok(y), |x| x.device(gpu))?, y)
    }

    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Substitution<T>>> {
        Ok(Box::new(Packed::new(self.schedule.clone(), false, self.kind, entries.device_values(&self.schedule.gpu)?)?))
    }

    fn analysis(&self) -> Analysis {
        self.schedule.analysis
    }
}
