//! The passes of an inspection.

use super::bsr::DeviceBsr;
use super::launch::{Source, arguments, source};
use crate::backend::array::Array;
use crate::backend::survey::{Asymmetry, PENALTY, Probe, RowSurvey};
use crate::base::error::Result;
use crate::comm::numbering::Numbering;

pub(super) const SURVEY: Source = source!("figures.h", "random.h", "survey.c");

/// # Safety
/// `inputs` are the kernel's arguments after the matrix, and cover what it reads and writes.
unsafe fn pass<const N: usize>(
    a: &DeviceBsr,
    columns: &Numbering,
    kernel: &'static str,
    sums: usize,
    inputs: &[u64],
) -> Result<[f64; N]> {
    let pattern = &a.pattern;
    assert_eq!((pattern.rows, pattern.width), (columns.owned, columns.len()));
    let ghosts = a.gpu().uploaded(&columns.ghosts)?;
    let matrix = arguments![pattern.rows, columns.first, ghosts, pattern.starts, pattern.columns, a.values];
    // SAFETY: the caller's promise, and each column is owned or a ghost.
    unsafe { a.gpu().figures(SURVEY.of(a.kind), kernel, pattern.rows, sums, &[&matrix, inputs].concat()) }
}

pub(crate) fn survey_rows(a: &DeviceBsr, columns: &Numbering) -> Result<(RowSurvey, Array<Probe>)> {
    let probes = a.gpu().allocate::<Probe>(columns.len())?;
    // SAFETY: there is a probe for each row.
    let found: [f64; RowSurvey::FIGURES] =
        unsafe { pass(a, columns, "survey_rows", RowSurvey::SUMS, &arguments![PENALTY, probes]) }?;
    Ok((bytemuck::cast(found), a.output(probes)))
}

pub(crate) fn asymmetry(a: &DeviceBsr, columns: &Numbering, probes: &Array<Probe>) -> Result<Asymmetry> {
    // SAFETY: there is a probe for each column.
    unsafe { pass::<5>(a, columns, "probe_asymmetry", 5, &arguments![a.input(probes, columns.len())?]) }
        .map(bytemuck::cast)
}

pub(crate) fn weigh_ties(a: &DeviceBsr, columns: &Numbering, names: &[usize]) -> Result<[f64; 2]> {
    let names = a.gpu().uploaded(&names[..columns.len()])?;
    // SAFETY: there is a name for each column.
    unsafe { pass(a, columns, "weigh_ties", 2, &arguments![names]) }
}

pub(crate) fn couples_fields(a: &DeviceBsr, columns: &Numbering, size: usize) -> Result<bool> {
    // SAFETY: the kernel reads the matrix alone.
    let [couplings] = unsafe { pass(a, columns, "count_field_couplings", 1, &arguments![size]) }?;
    Ok(couplings > 0.0)
}
