//! ILU(0) and IC(0) on the device, level by level of the lower triangle's analysis.

use super::csr::DevicePattern;
use super::factor_pattern::FactorPattern;
use super::launch::{Kind, Source, arguments, source};
use super::memory::Buffer;
use super::triangle::{Packed, Schedule};
use super::{GROUP, Gpu, LANES};
use crate::backend::array::Array;
use crate::backend::blocks::{Blocking, InverseBlocks};
use crate::backend::entries::Entries;
use crate::backend::factors::{Factorisation, Fault};
use crate::backend::triangle::{Form, Side, Substitution};
use crate::base::error::{Error, Result, invalid};
use crate::base::forms::Forms;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use std::ops::Range;
use std::sync::{Arc, Mutex};

const FACTORS: Source = source!("inverse.h", "factors.c");

/// By their numbers in `kernels/factors.c`, which take the low bits of a report.
const FAULTS: [Fault; 5] = [Fault::Overflow, Fault::Singular, Fault::Overflow, Fault::ZeroDiagonal, Fault::LostSign];
const FAULT_BITS: u32 = 3;
/// The most levels in one launch. A GPU that drives a display ends kernels that run for seconds.
const LONGEST_RUN: usize = 4096;

/// One level for any number of groups, or a run of levels that each fit one.
#[derive(Debug, PartialEq)]
struct Launch {
    levels: Range<usize>,
    groups: usize,
}

fn plan_launches(level_starts: &[u32], rows_per_group: usize) -> Vec<Launch> {
    let mut launches: Vec<Launch> = Vec::new();
    for (level, ends) in level_starts.windows(2).enumerate() {
        let groups = ((ends[1] - ends[0]) as usize).div_ceil(rows_per_group);
        match launches.last_mut() {
            Some(run) if groups == 1 && run.groups == 1 && run.levels.len() < LONGEST_RUN => run.levels.end += 1,
            _ => launches.push(Launch { levels: level..level + 1, groups }),
        }
    }
    launches
}

/// The unit triangles on the two sides of a pattern's diagonal.
struct Triangles {
    lower: Arc<Schedule>,
    upper: Arc<Schedule>,
    /// The lower and the upper one, once there are values.
    packed: Option<[Packed; 2]>,
}

impl Triangles {
    fn analyse(gpu: &Arc<Gpu>, pattern: &Arc<DevicePattern>) -> Result<Self> {
        let schedule = |side| Schedule::new(gpu, pattern, &Form::local(side, true)).map(Arc::new);
        Ok(Triangles { lower: schedule(Side::Lower)?, upper: schedule(Side::Upper)?, packed: None })
    }

    fn fill(&mut self, kind: Kind, values: &Buffer) -> Result<()> {
        // The earlier values make room first.
        let is_first = self.packed.take().is_none();
        let pack = |schedule: &Arc<Schedule>| Packed::new(schedule.clone(), is_first, kind, values);
        self.packed = Some([pack(&self.lower)?, pack(&self.upper)?]);
        Ok(())
    }
}

pub(crate) struct DeviceFactors<T> {
    gpu: Arc<Gpu>,
    factorisation: Factorisation,
    /// The matrix's pattern.
    given: Arc<DevicePattern>,
    pattern: FactorPattern,
    /// The threads that share a node's rows.
    lanes: usize,
    launches: Vec<Launch>,
    /// L and U in the order of `pattern`, and the inverse of D.
    values: Buffer,
    inverses: InverseBlocks<T>,
    forms: Forms<Triangles>,
    between: Mutex<Array<T>>,
}

impl<T: Scalar> DeviceFactors<T> {
    pub fn analyse(gpu: &Arc<Gpu>, a: &Entries<T>, factorisation: Factorisation) -> Result<Self> {
        let given = a.device_pattern(gpu)?.clone();
        let pattern = FactorPattern::new(gpu, &given, factorisation)?;
        let block = pattern.block;
        let nodes = given.rows / block;
        let entries = pattern.triangles.entries();
        // A thread for each entry of an average node's U, which is what one step subtracts.
        let lanes = entries.div_ceil(2 * nodes.max(1)).max(block * block).next_power_of_two().min(GROUP);
        let plain = Triangles::analyse(gpu, &pattern.triangles)?;
        let level_starts = &plain.lower.level_starts;
        let level_starts = gpu.downloaded(level_starts, 0..level_starts.bytes() / 4)?;
        Ok(DeviceFactors {
            gpu: gpu.clone(),
            factorisation,
            lanes,
            launches: plan_launches(&level_starts, GROUP / lanes * block),
            values: gpu.allocate::<T>(entries)?,
            inverses: InverseBlocks::new(a, Blocking::Fixed { size: block, count: nodes })?,
            forms: Forms::new(plain),
            between: Mutex::new(Array::zeroed(a.executor(), given.rows)?),
            given,
            pattern,
        })
    }

    /// As [`Factors::factor`](crate::backend::factors::Factors::factor).
    pub fn factor(&mut self, a: &Entries<T>, shift: f64) -> Result<()> {
        let report = self.eliminate(a, shift)?;
        if report != 0 {
            return Err(self.explain(!report)?);
        }
        let kind = Kind::of::<T>();
        let (plain, others) = self.forms.split_mut();
        plain.fill(kind, &self.values)?;
        for (op, form) in others {
            let (_, values) = self.pattern.triangles.transposed(&self.gpu, kind, &self.values, op == Op::Adjoint)?;
            form.fill(kind, &values)?;
        }
        Ok(())
    }

    /// Forms `values` and `inverses`. Returns the complement of the first row that failed with its fault, or zero.
    fn eliminate(&mut self, a: &Entries<T>, shift: f64) -> Result<u64> {
        let DeviceFactors { gpu, given, lanes, values, .. } = self;
        let FactorPattern { triangles, block, lower_lens } = &self.pattern;
        let kind = Kind::of::<T>();
        let rows = given.rows;
        let is_hermitian = self.factorisation == Factorisation::Cholesky;

        let work = gpu.zeroed::<T>(triangles.entries())?;
        let pivots = self.inverses.values_mut().device_output(gpu, rows * block)?;
        gpu.clear(pivots)?;
        let row_lanes = given.entries().div_ceil(rows.max(1)).next_power_of_two().min(LANES);
        let matrix = arguments![given.starts, given.columns, given.fitting(kind, a.device_values(gpu)?)];
        let targets = arguments![triangles.starts, triangles.columns, work, pivots];
        let arguments = [&arguments![rows, row_lanes, block, is_hermitian][..], &matrix, &targets].concat();
        // SAFETY: the factors' pattern was made from the matrix's, so each entry has a place.
        unsafe { gpu.launch(FACTORS.of(kind), "load_rows", rows * row_lanes, &arguments) }?;

        let has_blocks = *block > 1;
        let scales = has_blocks.then(|| gpu.allocate::<f64>(2 * rows)).transpose()?;
        let exchanges = has_blocks.then(|| gpu.allocate::<u32>(rows)).transpose()?;
        let report = gpu.zeroed::<u64>(1)?;
        let schedule = &self.forms.plain().lower;
        let common = [
            &arguments![schedule.level_starts, schedule.order, lanes, 1.0 + shift][..],
            &arguments![block, triangles.starts, triangles.columns, lower_lens, work, values, pivots],
            &arguments![report, scales.as_ref(), exchanges.as_ref()],
        ]
        .concat();
        let kernel = match self.factorisation {
            Factorisation::Cholesky => "factor_hermitian",
            Factorisation::Lu { block: 1 } => "factor_scalars",
            Factorisation::Lu { .. } => "factor_blocks",
        };
        for Launch { levels, groups } in &self.launches {
            let arguments = [&arguments![levels.start, levels.end][..], &common].concat();
            // SAFETY: every group has a node in each of its levels, and earlier launches formed the earlier levels.
            unsafe { gpu.launch(FACTORS.of(kind), kernel, groups * GROUP, &arguments) }?;
        }
        gpu.item(&report, 0)
    }

    fn explain(&self, failure: u64) -> Result<Error> {
        let row = (failure >> FAULT_BITS) as usize;
        let fault = FAULTS[failure as usize % (1 << FAULT_BITS)];
        // A lost sign, after which IC(0) tries again, implies a diagonal entry.
        let stored = fault == Fault::LostSign || self.stores_diagonal(row)?;
        Ok(fault.explain(row, self.pattern.block, stored))
    }

    fn stores_diagonal(&self, row: usize) -> Result<bool> {
        let span = self.gpu.item(&self.given.starts, row)?..self.gpu.item(&self.given.starts, row + 1)?;
        Ok(self.gpu.downloaded::<u32>(&self.given.columns, span)?.contains(&(row as u32)))
    }

    /// Solves op(L D U) y = x in each column.
    pub fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let form = self.forms.get_or_make(op, || {
            let kind = Kind::of::<T>();
            let (pattern, values) =
                self.pattern.triangles.transposed(&self.gpu, kind, &self.values, op == Op::Adjoint)?;
            let mut form = Triangles::analyse(&self.gpu, &Arc::new(pattern))?;
            form.fill(kind, &values).map(|()| form)
        })?;
        let [lower, upper] = form.packed.as_ref().ok_or_else(|| invalid!("the last factorisation failed"))?;
        let between = &mut *lock(&self.between);
        between.set_columns(x.columns())?;
        lower.solve(T::ONE, Some(x), between)?;
        self.inverses.apply(op, between, y)?;
        upper.solve(T::ONE, None, y)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_levels_that_fit_one_group_share_a_launch() {
        let launch = |levels, groups| Launch { levels, groups };
        let expected = [launch(0..2, 1), launch(2..3, 2), launch(3..4, 3), launch(4..6, 1)];
        assert_eq!(plan_launches(&[0, 1, 5, 10, 19, 23, 24], 4), expected);
        let chain = Vec::from_iter(0..=LONGEST_RUN as u32 + 1);
        assert_eq!(plan_launches(&chain, 4), [launch(0..LONGEST_RUN, 1), launch(LONGEST_RUN..LONGEST_RUN + 1, 1)]);
        assert_eq!(plan_launches(&[0], 4), []);
    }
}
