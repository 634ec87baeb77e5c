//! Builds a rank's part of a matrix, or of vectors, from entries as they arrive.

use super::entry::Entry;
use super::limits::{self, past_limit};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::{Result, invalid};
use crate::base::scalar::Scalar;
use crate::comm::layout::{Layout, MOST_LOCAL_ROWS};
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::ops::Range;

/// Takes entries of owned rows, with columns in range. Duplicates are summed in the order they come.
pub(super) trait Sink: Send {
    fn take(&mut self, entries: &[Entry]) -> Result<()>;
}

/// Entries that arrive row by row are CSR already, and are never copied.
pub(super) struct MatrixSink<T> {
    layouts: [Layout; 2],
    positions: Positions,
    values: Vec<T>,
    drop_zeros: bool,
    all_ones: bool,
}

struct Positions {
    first_row: usize,
    owned_columns: Range<usize>,
    /// Each row's length, one place after the row.
    lengths: Vec<usize>,
    last_row: usize,
    /// Each entry's row; kept only once a row has come after a later one.
    rows: Option<Vec<u32>>,
    /// Owned columns in local numbering; after those, places in `remote`.
    columns: Vec<u32>,
    remote: Vec<usize>,
}

impl Positions {
    fn take(&mut self, entries: &[Entry]) -> Result<()> {
        let (first_row, owned) = (self.first_row, self.owned_columns.clone());
        if self.rows.is_none() && !(entries[0].row >= self.last_row && entries.is_sorted_by_key(|entry| entry.row)) {
            let mut rows = memory::with_capacity(self.columns.capacity())?;
            (0..).zip(&self.lengths[1..]).for_each(|(row, &len)| rows.extend(std::iter::repeat_n(row, len)));
            self.rows = Some(rows);
        }
        self.last_row = entries[entries.len() - 1].row;
        if let Some(rows) = &mut self.rows {
            memory::reserve(rows, entries.len())?;
            rows.extend(entries.iter().map(|entry| (entry.row - first_row) as u32));
        }
        if owned.len() + self.remote.len() + entries.len() > u32::MAX as usize {
            return Err(past_limit(format!(
                "one rank has more than {MOST_LOCAL_ROWS} entries in other ranks' columns"
            )));
        }
        memory::reserve(&mut self.columns, entries.len())?;
        memory::reserve(&mut self.remote, entries.len())?;
        let (lengths, remote) = (&mut self.lengths[1..], &mut self.remote);
        self.columns.extend(entries.iter().map(|entry| {
            lengths[entry.row - first_row] += 1;
            if owned.contains(&entry.column) {
                return (entry.column - owned.start) as u32;
            }
            remote.push(entry.column);
            (owned.len() + remote.len() - 1) as u32
        }));
        Ok(())
    }

    /// Gives the columns their local numbers.
    fn number_ghosts(&mut self, team: &Team, layout: &Layout) -> Result<Numbering> {
        let remote = std::mem::take(&mut self.remote);
        let numbering = Numbering::new(layout, memory::collected(remote.iter().copied())?);
        numbering.check_len()?;
        if !remote.is_empty() {
            team.for_pieces(&mut self.columns, 1 << 16, |_, columns| {
                for column in columns.iter_mut().filter(|column| **column as usize >= numbering.owned) {
                    *column = numbering.local(remote[*column as usize - numbering.owned]);
                }
            });
        }
        Ok(numbering)
    }
}

/// `items` in the order of their rows, and otherwise as they came.
fn by_row<T: bytemuck::Pod>(items: Vec<T>, rows: &[u32], starts: &[usize]) -> Result<Vec<T>> {
    let (mut sorted, mut next) = (memory::zeroed(items.len())?, memory::collected(starts.iter().copied())?);
    for (item, &row) in items.into_iter().zip(rows) {
        sorted[next[row as usize]] = item;
        next[row as usize] += 1;
    }
    Ok(sorted)
}

/// Sorts each row by `order`, keeping duplicates as they came, and says whether there are any.
fn sort_rows<T: Scalar>(
    team: &Team,
    starts: &[usize],
    (mut columns, mut values): (&mut [u32], &mut [T]),
    order: impl Fn(u32) -> u32 + Sync,
) -> bool {
    let parts = pieces(starts.len() - 1, 4096).map(|rows| {
        let len = ..starts[rows.end] - starts[rows.start];
        (rows, columns.split_off_mut(len).unwrap_or_default(), values.split_off_mut(len).unwrap_or_default())
    });
    let found = team.map_with(parts, Vec::new, |pairs, (rows, columns, values)| {
        let (first, mut duplicates) = (starts[rows.start], false);
        for span in rows.map(|row| starts[row] - first..starts[row + 1] - first) {
            let (columns, values) = (&mut columns[span.clone()], &mut values[span]);
            if !columns.is_sorted_by(|&a, &b| order(a) < order(b)) {
                pairs.clear();
                pairs.extend(columns.iter().copied().zip(values.iter().copied()));
                pairs.sort_by_key(|pair: &(u32, T)| order(pair.0));
                pairs.iter().enumerate().for_each(|(at, &pair)| (columns[at], values[at]) = pair);
                duplicates |= columns.windows(2).any(|pair| pair[0] == pair[1]);
            }
        }
        duplicates
    });
    found.contains(&true)
}

fn sum_duplicates<T: Scalar>(starts: &mut [usize], columns: &mut Vec<u32>, values: &mut Vec<T>) {
    let (mut kept, mut from) = (0, 0);
    for end in &mut starts[1..] {
        let first = kept;
        for at in from..*end {
            let (column, value) = (columns[at], values[at]);
            if kept > first && columns[kept - 1] == column {
                values[kept - 1] += value;
            } else {
                (columns[kept], values[kept]) = (column, value);
                kept += 1;
            }
        }
        from = std::mem::replace(end, kept);
    }
    columns.truncate(kept);
    values.truncate(kept);
}

impl<T: Scalar> MatrixSink<T> {
    /// Makes room for this rank's share of about `entries`. Collective.
    pub fn new(context: &Context, layouts: [Layout; 2], entries: usize, drop_zeros: bool) -> Result<Self> {
        let ([rows, columns], communicator) = (&layouts, context.communicator());
        let bytes = rows.global_len() as f64 * 8.0 + entries as f64 * (4 + size_of::<T>()) as f64;
        limits::check_memory(communicator, bytes, format_args!("{} rows and {entries} entries", rows.global_len()))?;
        let share = entries.min(entries / communicator.size() / 8 * 9);
        let positions = || {
            let positions = Positions {
                first_row: rows.owned().start,
                owned_columns: columns.owned(),
                lengths: memory::zeroed(rows.local_len() + 1)?,
                last_row: 0,
                rows: None,
                columns: memory::with_capacity(share)?,
                remote: Vec::new(),
            };
            Ok((positions, memory::with_capacity(share)?))
        };
        let (positions, values) = communicator.agree(positions())?;
        Ok(MatrixSink { layouts, positions, values, drop_zeros, all_ones: false })
    }

    /// If so, duplicates are not summed, and every value is 1.
    pub fn with_all_ones(self, all_ones: bool) -> Self {
        MatrixSink { all_ones, ..self }
    }

    /// Collective.
    pub fn finish(self, context: &Context) -> Result<Matrix<T>> {
        let [rows, columns] = self.layouts.clone();
        let (local, ghosts, summed) = context.communicator().agree(self.into_rows(context.team()))?;
        let matrix = Matrix::from_local(context, &rows, &columns, local, ghosts)?;
        if context.communicator().any(summed)? {
            matrix.check_finite()?;
        }
        Ok(matrix)
    }

    fn into_rows(self, team: &Team) -> Result<(Csr<T>, Vec<usize>, bool)> {
        let MatrixSink { layouts: [_, column_layout], mut positions, mut values, all_ones, .. } = self;
        let numbering = positions.number_ghosts(team, &column_layout)?;
        let Positions { lengths: mut starts, mut columns, rows, .. } = positions;
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        if let Some(rows) = rows {
            values = by_row(values, &rows, &starts)?;
            columns = by_row(columns, &rows, &starts)?;
        }
        let order = numbering.order();
        let summed = sort_rows(team, &starts, (&mut columns, &mut values), |column| order.position(column));
        if summed {
            sum_duplicates(&mut starts, &mut columns, &mut values);
        }
        if all_ones {
            values.fill(T::from_parts(1.0, 0.0));
        }
        columns.shrink_to_fit();
        values.shrink_to_fit();
        Ok((Csr::new(numbering.len(), starts, columns, values), numbering.ghosts, summed))
    }
}

impl<T: Scalar> Sink for MatrixSink<T> {
    fn take(&mut self, entries: &[Entry]) -> Result<()> {
        let runs = entries.split(|entry| self.drop_zeros && entry.is_zero());
        for run in runs.filter(|run| !run.is_empty()) {
            self.positions.take(run)?;
            memory::reserve(&mut self.values, run.len())?;
            self.values.extend(run.iter().map(Entry::value::<T>));
        }
        Ok(())
    }
}

/// A vector for each column.
pub(super) struct VectorSink<T> {
    layout: Layout,
    columns: Vec<Vec<T>>,
    /// For each column, the greatest modulus of a part that the file gives.
    largest: Vec<f64>,
}

impl<T: Scalar> VectorSink<T> {
    /// Collective.
    pub fn new(context: &Context, layout: &Layout, count: usize) -> Result<Self> {
        context.check(layout)?;
        if count > limits::VECTORS {
            return Err(past_limit(format!("{count} vectors are past the limit of {}", limits::VECTORS)));
        }
        let (rows, communicator) = (layout.global_len(), context.communicator());
        let bytes = rows as f64 * count as f64 * size_of::<T>() as f64;
        limits::check_memory(communicator, bytes, format_args!("{rows} rows of {count} dense columns"))?;
        let columns = communicator.agree((0..count).map(|_| memory::zeroed(layout.local_len())).collect())?;
        Ok(VectorSink { layout: layout.clone(), columns, largest: vec![0.0; count] })
    }

    /// Collective.
    pub fn finish(mut self, context: &Context) -> Result<Vec<Vector<T>>> {
        if T::IS_SINGLE {
            context.communicator().fold_each(&mut self.largest, None, f64::max)?;
            if let Some(column) = self.largest.iter().position(|&size| size > 0.0 && size < f32::MIN_POSITIVE.into()) {
                return Err(invalid!("all of column {} is too small for single precision", column + 1));
            }
        }
        Ok(self.columns.into_iter().map(|column| Vector::from_local(context, &self.layout, column)).collect())
    }
}

impl<T: Scalar> Sink for VectorSink<T> {
    fn take(&mut self, entries: &[Entry]) -> Result<()> {
        let first = self.layout.owned().start;
        for entry in entries {
            self.largest[entry.column] = self.largest[entry.column].max(entry.re.abs()).max(entry.im.abs());
            let slot = &mut self.columns[entry.column][entry.row - first];
            // Adding to the initial zero would lose the sign of a negative zero.
            *slot = if *slot == T::ZERO { entry.value() } else { *slot + entry.value() };
            if !slot.finite() {
                let (row, column) = (entry.row + 1, entry.column + 1);
                return Err(invalid!("the sum of the entries in row {row}, column {column} is not finite"));
            }
        }
        Ok(())
    }
}
