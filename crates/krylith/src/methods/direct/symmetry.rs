//! Which symmetry the factorisation can use.

use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::supernodal::Symmetry;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::ties::Ties;
use crate::methods::ordering::PIECE;
use crate::methods::ordering::scaling::{Scaling, largest_in_row};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Scaled entries that differ by no more are taken as equal: assembly leaves such differences, and
/// refinement removes their effect.
const ROUNDING: f64 = 256.0 * f64::EPSILON;
/// Past this share of their rows' largest entries, no scaling is needed to tell.
const GROSS: f64 = 1e-6;

pub(super) struct Mirroring {
    pub symmetry: Symmetry,
    /// Whether the pattern is known to be symmetric.
    pub is_complete: bool,
}

struct Comparison<'a, T> {
    team: &'a Team,
    a: &'a Csr<T>,
    scaling: OnceLock<Scaling>,
    is_symmetric: AtomicBool,
    is_hermitian: AtomicBool,
}

#[derive(Default)]
struct Found {
    /// The entries in the other triangle, less those in this one that have their image.
    unmatched: isize,
    lacks_image: bool,
    /// Tiny entries whose images are far smaller still.
    one_way: Vec<[usize; 2]>,
}

impl<T: Scalar> Comparison<'_, T> {
    fn is_general(&self) -> bool {
        !self.is_symmetric.load(Relaxed) && !self.is_hermitian.load(Relaxed)
    }

    #[cold]
    fn is_rounding(&self, row: usize, column: usize, difference: f64) -> bool {
        let root_of_largest = |row: usize| largest_in_row(self.a, row, |_| 1.0).sqrt();
        if difference > GROSS * root_of_largest(row) * root_of_largest(column) {
            return false;
        }
        let factors = &self.scaling.get_or_init(|| Scaling::symmetric(self.team, self.a)).rows;
        difference * factors[row] * factors[column] <= ROUNDING
    }

    /// Compares the entries of one triangle with their images.
    fn compare(&self, is_lower: bool) -> Vec<Found> {
        let a = self.a;
        // Each row is asked for rising columns, so the next is most often just after the last.
        let cursors = || memory::scratch::<u32>(a.rows());
        self.team.map_with(pieces(a.rows(), PIECE), cursors, |cursors, rows| {
            let mut found = Found::default();
            for row in rows.take_while(|_| !self.is_general()) {
                let below = a.columns_of(row).iter().filter(|&&column| column as usize <= row).count();
                let len = a.span(row).len();
                let (own, others) = if is_lower { (0..below, len - below) } else { (below..len, 0) };
                found.unmatched += others as isize;
                for (column, value) in
                    a.pairs(row).take(own.end).skip(own.start).map(|(column, value)| (column as usize, value))
                {
                    let (columns, values) = a.row(column);
                    let expected = if column == row { below - 1 } else { cursors[column] as usize };
                    let guess = Some(expected).filter(|&at| columns.get(at) == Some(&(row as u32)));
                    let at = guess.or_else(|| columns.binary_search(&(row as u32)).ok());
                    at.into_iter().for_each(|at| cursors[column] = at as u32 + 1);
                    let image = at.map(|at| values[at]);
                    found.unmatched -= isize::from(column != row && image.is_some());
                    found.lacks_image |= image.is_none();
                    let image = image.unwrap_or(T::ZERO);
                    if !T::IS_COMPLEX && value == image {
                        continue;
                    }
                    for (holds, image) in [(&self.is_symmetric, image), (&self.is_hermitian, image.conjugate())] {
                        if value != image && holds.load(Relaxed) && !self.is_rounding(row, column, size(value - image))
                        {
                            holds.store(false, Relaxed);
                        }
                    }
                    if (size(value) - size(image)).abs() > 1e-3 * size(value) {
                        found.one_way.push([row, column]);
                    }
                }
            }
            found
        })
    }
}

impl Mirroring {
    /// For a matrix with rising rows.
    pub fn of<T: Scalar>(team: &Team, a: &Csr<T>) -> Result<Self> {
        let comparison =
            Comparison { team, a, scaling: OnceLock::new(), is_symmetric: true.into(), is_hermitian: true.into() };
        let mut found = comparison.compare(true);
        let has_unmatched = found.iter().map(|found| found.unmatched).sum::<isize>() != 0;
        if has_unmatched && !comparison.is_general() {
            found.extend(comparison.compare(false));
        }
        let mut is_general = comparison.is_general();
        // Between parts that may differ as much in size, the least one-way tie counts.
        if !is_general && found.iter().any(|found| !found.one_way.is_empty()) {
            let parts = Ties::new(team, a)?.local_parts(team)?;
            is_general =
                found.iter().flat_map(|found| &found.one_way).any(|&[row, column]| parts[row] != parts[column]);
        }
        let symmetry = match comparison.is_hermitian.into_inner() {
            _ if is_general => Symmetry::General,
            true => Symmetry::Hermitian,
            false => Symmetry::ComplexSymmetric,
        };
        Ok(Mirroring { symmetry, is_complete: !is_general && !found.iter().any(|found| found.lacks_image) })
    }
}
