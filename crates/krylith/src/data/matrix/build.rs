//! Makes a matrix from a rank's rows, and gives it new values.

use super::{Derived, Matrix, Shape};
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::vectorised;
use crate::backend::cpu::team::{Team, pieces};
use crate::backend::entries::Entries;
use crate::base::csr::Csr;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::{Index, Scalar};
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use std::ops::Range;
use std::sync::Arc;

const ROWS_PER_TASK: usize = 8192;

/// A rank's rows with global columns, as a caller or a file gave them.
struct Given<'a, I> {
    first_row: usize,
    starts: &'a [usize],
    columns: &'a [I],
    /// What the first column is called.
    base: usize,
}

impl<I: Index> Given<'_, I> {
    #[inline(always)]
    fn column(&self, at: usize) -> usize {
        self.columns[at].position().wrapping_sub(self.base)
    }

    fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    /// Whether all these rows rise strictly, within `owned`. Most do, and flat loops show it quickly.
    fn are_plain(&self, rows: Range<usize>, owned: &Range<usize>) -> bool {
        let starts = &self.starts[rows.start..=rows.end];
        let columns = &self.columns[starts[0]..starts[rows.len()]];
        let first = owned.start + self.base;
        let is_outside = |column: I| column.position().wrapping_sub(first) >= owned.len();
        let mut outside = columns.first().map_or(0, |&column| usize::from(is_outside(column)));
        let mut falls = 0;
        vectorised(
            #[inline(always)]
            || {
                for k in 1..columns.len() {
                    outside += usize::from(is_outside(columns[k]));
                    falls += usize::from(columns[k].position() <= columns[k - 1].position());
                }
            },
        );
        let later_rows = starts.windows(2).filter(|span| starts[0] < span[0] && span[0] < span[1]);
        outside == 0 && falls == later_rows.filter(|span| self.column(span[0]) <= self.column(span[0] - 1)).count()
    }

    /// Checks the columns. Returns their local numbering, and whether every row rises strictly.
    fn survey(&self, team: &Team, layout: &Layout) -> Result<(Numbering, bool)> {
        let owned = layout.owned();
        let width = layout.global_len();
        let surveys = team.map(pieces(self.starts.len() - 1, ROWS_PER_TASK), |rows| {
            let mut ghosts = Vec::new();
            let mut tidy = true;
            for row in if self.are_plain(rows.clone(), &owned) { 0..0 } else { rows } {
                let mut least = 0;
                for at in self.span(row) {
                    let column = self.column(at);
                    if column >= width {
                        let row = self.first_row + row;
                        let range = self.base..width + self.base;
                        return Err(invalid!(
                            "row {}: column index {} is outside {range:?}",
                            row + 1,
                            self.columns[at]
                        )
                        .at_row(row));
                    }
                    if !owned.contains(&column) {
                        memory::reserve(&mut ghosts, 1)?;
                        ghosts.push(column);
                    }
                    tidy &= column >= least;
                    least = column + 1;
                }
            }
            ghosts.sort_unstable();
            ghosts.dedup();
            Ok((ghosts, tidy))
        });
        let mut ghosts = Vec::new();
        let mut tidy = true;
        for survey in surveys {
            let (more, also_tidy) = survey?;
            memory::reserve(&mut ghosts, more.len())?;
            ghosts.extend(more);
            tidy &= also_tidy;
        }
        let numbering = Numbering::new(layout, ghosts);
        numbering.check_len()?;
        Ok((numbering, tidy))
    }

    /// The rows in local numbering, sorted and with duplicates summed, and the ghost columns. If
    /// entries had to move, also where each went.
    #[allow(clippy::type_complexity)]
    fn localise<T: Scalar>(
        &self,
        team: &Team,
        layout: &Layout,
        values: Vec<T>,
    ) -> Result<(Csr<T>, Vec<usize>, Option<Vec<usize>>)> {
        let (numbering, tidy) = self.survey(team, layout)?;
        let width = numbering.len();
        if tidy {
            let mut columns = memory::zeroed(values.len())?;
            team.for_pieces(&mut columns, 1 << 16, |span, out| {
                let pairs = out.iter_mut().zip(&self.columns[span]);
                let first = numbering.first + self.base;
                match numbering.ghosts.is_empty() {
                    true => pairs.for_each(|(out, column)| *out = (column.position() - first) as u32),
                    false => pairs.for_each(|(out, column)| *out = numbering.local(column.position() - self.base)),
                }
            });
            return Ok((
                Csr::new(width, memory::collected(self.starts.iter().copied())?, columns, values),
                numbering.ghosts,
                None,
            ));
        }
        let mut starts = memory::with_capacity(self.starts.len())?;
        let mut columns = memory::with_capacity(values.len())?;
        let mut destinations = memory::zeroed(values.len())?;
        let mut order = Vec::new();
        starts.push(0);
        for row in 0..self.starts.len() - 1 {
            order.clear();
            memory::reserve(&mut order, self.span(row).len())?;
            order.extend(self.span(row).map(|at| (self.column(at), at)));
            order.sort_unstable();
            for same in order.chunk_by(|a, b| a.0 == b.0) {
                same.iter().for_each(|&(_, at)| destinations[at] = columns.len());
                columns.push(numbering.local(same[0].0));
            }
            starts.push(columns.len());
        }
        columns.shrink_to_fit();
        let values = summed(&values, &destinations, columns.len())?;
        Ok((Csr::new(width, starts, columns, values), numbering.ghosts, Some(destinations)))
    }
}

fn summed<T: Scalar>(given: &[T], destinations: &[usize], len: usize) -> Result<Vec<T>> {
    // Minus zero leaves every first term as it is.
    let mut values = memory::collected(std::iter::repeat_n(-T::ZERO, len))?;
    given.iter().zip(destinations).for_each(|(&value, &at)| values[at] += value);
    Ok(values)
}

/// Row offsets that count from 0, and what the given ones counted from.
fn checked_starts<I: Index>(starts: &[I], columns: usize, values: usize) -> Result<(Vec<usize>, usize)> {
    let first = starts
        .first()
        .ok_or_else(|| invalid!("the row offsets are empty, but need one more item than there are rows"))?;
    let base = first.position();
    ensure!(base <= 1, "the first row offset is {first}, but must be 0, or 1 if indices count from 1");
    ensure!(columns == values, "there are {columns} column indices but {values} values");
    let offsets = memory::collected(starts.iter().map(|start| start.position().wrapping_sub(base)))?;
    if let Some(row) = offsets.windows(2).position(|pair| pair[1] < pair[0] || pair[1] > values) {
        return Err(invalid!(
            "local row {} runs from offset {} to {}, among {values} entries",
            row + 1,
            starts[row],
            starts[row + 1]
        ));
    }
    ensure!(
        offsets.last() == Some(&values),
        "the row offsets cover {} entries, but there are {values}",
        offsets[offsets.len() - 1]
    );
    Ok((offsets, base))
}

/// The layouts of rows that follow each other from rank to rank, and of their columns. Collective.
pub(super) fn layouts(context: &Context, local_rows: usize, width: usize) -> Result<(Layout, Layout)> {
    let communicator = context.communicator();
    communicator.agree_on_columns(Ok(width), "the matrix")?;
    let rows = Layout::from_local_len(communicator, local_rows)?;
    let columns = if width == rows.global_len() { rows.clone() } else { Layout::even(communicator, width, 1)? };
    Ok((rows, columns))
}

impl<T: Scalar> Matrix<T> {
    /// Copies this rank's rows from CSR arrays; the ranks' rows follow each other. Collective.
    ///
    /// `width` is the global number of columns. Offsets and global columns count from 0, or from 1
    /// if `starts[0]` is 1. Rows may be unsorted, and duplicates are summed. Values must be finite.
    pub fn from_csr<S: Index, I: Index>(
        context: &Context,
        width: usize,
        starts: &[S],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        let communicator = context.communicator();
        let checked = checked_starts(starts, columns.len(), values.len()).and_then(|starts| {
            let mut copy = memory::zeroed(values.len())?;
            context.team().for_pieces(&mut copy, 1 << 18, |range, part| part.copy_from_slice(&values[range]));
            Ok((starts, copy))
        });
        let ((starts, base), values) = communicator.agree(checked)?;
        let (rows, column_layout) = layouts(context, starts.len() - 1, width)?;
        let given = Given { first_row: rows.owned().start, starts: &starts, columns, base };
        let matrix = Self::from_given(context, &rows, &column_layout, &given, values)?;
        matrix.check_finite()?;
        Ok(matrix)
    }

    /// This rank's rows with global columns from 0, in any order; duplicates are summed. The
    /// offsets must be sound, and the values need not be finite. Collective.
    pub(crate) fn from_rows<I: Index>(
        context: &Context,
        rows: &Layout,
        column_layout: &Layout,
        starts: &[usize],
        columns: &[I],
        values: Vec<T>,
    ) -> Result<Self> {
        let given = Given { first_row: rows.owned().start, starts, columns, base: 0 };
        Ok(Matrix { destinations: None, ..Self::from_given(context, rows, column_layout, &given, values)? })
    }

    fn from_given<I: Index>(
        context: &Context,
        rows: &Layout,
        columns: &Layout,
        given: &Given<I>,
        values: Vec<T>,
    ) -> Result<Self> {
        let (local, ghosts, destinations) =
            context.communicator().agree(given.localise(context.team(), columns, values))?;
        Ok(Matrix {
            destinations: destinations.map(Arc::new),
            ..Self::from_local(context, rows, columns, local, ghosts)?
        })
    }

    /// Takes rows that are already as [`local`](Self::local) describes them. Collective.
    pub(crate) fn from_local(
        context: &Context,
        rows: &Layout,
        columns: &Layout,
        local: Csr<T>,
        ghosts: Vec<usize>,
    ) -> Result<Self> {
        context.check(rows)?;
        context.check(columns)?;
        assert_eq!((local.rows(), local.width()), (rows.local_len(), columns.local_len() + ghosts.len()));
        Self::from_entries(context, rows, columns, Entries::new(context.executor(), local), ghosts)
    }

    pub(crate) fn from_entries(
        context: &Context,
        rows: &Layout,
        columns: &Layout,
        local: Entries<T>,
        ghosts: Vec<usize>,
    ) -> Result<Self> {
        let halo = Halo::new(context.communicator(), columns, ghosts)?;
        let entries = context.communicator().total(local.counts().0)?;
        Ok(Matrix {
            shape: Arc::new(Shape {
                context: context.clone(),
                rows: rows.clone(),
                columns: columns.clone(),
                halo,
                entries,
            }),
            entries: Arc::new(local),
            block_size: 1,
            destinations: None,
            derived: Derived::from_template(None),
        })
    }

    /// Gives this rank's entries new values, and keeps all that depends on the pattern. Collective.
    ///
    /// After [`from_csr`](Self::from_csr) or [`from_device_csr`](Self::from_device_csr) they come in the order
    /// given there, duplicates included; otherwise row by row, as [`row`](Self::row) lists them. On an error nothing changes.
    pub fn set_values(&mut self, values: &[T]) -> Result<()> {
        let refilled = Array::lend(self.context().executor(), values, |array| array, |values| self.with_given(values));
        refilled.map(|refilled| *self = refilled)
    }

    /// With a caller's new values, which are placed and checked on the side where the matrix was made. Collective.
    pub(super) fn with_given(&self, values: &Array<T>) -> Result<Self> {
        let (stored, given) = self.entries.counts();
        let needed = self.destinations.as_ref().map_or(given, |destinations| destinations.len());
        let on_device = self.destinations.is_none() && (self.entries.was_made_on_device() || !values.is_on_host());
        let refill = || {
            ensure!(values.len() == needed, "{} values were given, but the pattern has {needed}", values.len());
            if on_device {
                let entries = self.entries.with_given_values(values);
                let entries = entries.map_err(|fault| fault.in_global_row(|row| self.layout().owned().start + row))?;
                return Ok(self.with_entries(entries, self.template()));
            }
            let refilled = self.refilled(match &self.destinations {
                Some(destinations) => summed(values.host()?, destinations, stored)?,
                None => memory::collected(values.host()?.iter().copied())?,
            })?;
            refilled.check_own_finite().map(|()| refilled)
        };
        self.context().communicator().agree(refill())
    }

    /// Fails on the first entry that is NaN or infinite. Collective.
    pub(crate) fn check_finite(&self) -> Result<()> {
        self.context().communicator().agree(self.check_own_finite())
    }

    fn check_own_finite(&self) -> Result<()> {
        let Some(row) = self.entries.first_not_finite()? else { return Ok(()) };
        let excerpt = self.entries.excerpt([row])?;
        let (column, value) = excerpt.pairs(row).find(|entry| !entry.1.finite()).expect("it was found in this row");
        let row = self.layout().owned().start + row;
        let column = self.global_column(column);
        Err(invalid!("the entry in row {}, column {} is {value}, which is not finite", row + 1, column + 1).at_row(row))
    }
}
