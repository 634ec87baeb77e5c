//! All that the rules read of a matrix.

use crate::auto::cost::{Costs, Factoring};
use crate::auto::inspect::Inspection;
use crate::auto::options::Symmetry;
use crate::auto::sample::Sample;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::border::dense_lines;
use crate::methods::direct::Forecast;
use crate::methods::standard::{Licence, Standard, may_be_symmetrised};

/// Up to so many nonzeros, ordering a matrix costs little more than predicting its fill.
const FEW_NONZEROS: f64 = 1e5;
/// The multiply-adds for each nonzero of a matrix that is factored in its own order.
const NARROW: f64 = 16.0;
/// Nested dissection of a mesh takes about so many times the cube of its first separator.
const WORK_PER_CUBE: f64 = 8.0;

/// What the rules were applied to, if it is not the given matrix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Core {
    Whole,
    /// Without its dense rows and columns.
    Interior,
    Standard {
        changes_symmetry: bool,
    },
}

impl Core {
    /// Whether the given matrix is as symmetric as this.
    pub fn keeps_symmetry(self) -> bool {
        matches!(self, Core::Whole | Core::Standard { changes_symmetry: false })
    }
}

pub(super) struct Study {
    pub core: Core,
    /// Of the core.
    pub found: Inspection,
    pub sample: Sample,
    pub costs: Costs,
    pub factoring: Factoring,
    pub is_small: bool,
    /// The steps across the mesh.
    pub diameter: f64,
}

/// The matrix without its border, if it has one that is in the way. Collective.
fn interior<T: Scalar>(a: &Matrix<T>, whole: &Inspection) -> Result<Option<Matrix<T>>> {
    if whole.rows.zero_diagonal == 0.0 && whole.has_one_sign() && whole.symmetry != Symmetry::General {
        return Ok(None);
    }
    let lines = dense_lines(a)?;
    if lines.is_empty() || whole.rows.zero_diagonal > lines.len() as f64 {
        return Ok(None);
    }
    let inner: Vec<usize> = a.layout().owned().filter(|row| lines.binary_search(row).is_err()).collect();
    a.submatrix(&inner, &inner).map(Some)
}

fn sample<T: Scalar>(a: &Matrix<T>, found: &Inspection) -> Result<Sample> {
    Sample::new(a, found.block_size, (found.rows.constant_energy / found.size.max(1) as f64).abs())
}

/// Whether other units would make it symmetric, and the rules could not tell its kind without them. Collective.
fn hides_symmetry<T: Scalar>(a: &Matrix<T>, found: &Inspection, sample: &Sample) -> Result<bool> {
    let is_scalar_diffusion = sample.is_dominant && found.block_size == 1 && found.rows.zero_diagonal == 0.0;
    Ok(found.symmetry == Symmetry::General && !is_scalar_diffusion && may_be_symmetrised(a)?)
}

impl Study {
    /// Of the matrix as it is. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, found: Inspection) -> Result<Self> {
        let sample = sample(a, &found)?;
        Self::of(a, Core::Whole, found, sample)
    }

    /// Of what a preconditioner with this licence would be built from. Gives that too, if it is the standard form.
    /// Collective.
    pub fn of_core<T: Scalar>(
        a: &Matrix<T>,
        whole: Inspection,
        licence: Licence,
    ) -> Result<(Self, Option<Standard<T>>)> {
        if 20.0 * whole.rows.nonzeros <= FEW_NONZEROS {
            return Ok((Self::new(a, whole)?, None));
        }
        if licence > Licence::Symmetric
            && let Some(interior) = interior(a, &whole)?
        {
            return Ok((Study { core: Core::Interior, ..Self::new(&interior, Inspection::new(&interior)?)? }, None));
        }
        let keeps_order = whole.symmetry != Symmetry::General;
        let mut standard =
            Standard::arranged(a, whole.block_size, if keeps_order { Licence::Symmetric } else { licence })?;
        let mut found = if standard.is_changed() { Inspection::new(&standard.matrix)? } else { whole };
        let mut sampled = sample(&standard.matrix, &found)?;

        if licence == Licence::Units && hides_symmetry(&standard.matrix, &found, &sampled)? {
            let scaled = standard.clone().in_units()?;
            if scaled.is_symmetrised() {
                found = Inspection { symmetry: Symmetry::Symmetric, ..Inspection::new(&scaled.matrix)? };
                sampled = sample(&scaled.matrix, &found)?;
                standard = scaled;
            }
        }
        let changes_symmetry = standard.changes_symmetry();
        let core = if standard.is_changed() { Core::Standard { changes_symmetry } } else { Core::Whole };
        Ok((Self::of(&standard.matrix, core, found, sampled)?, standard.is_changed().then_some(standard)))
    }

    /// Whether incomplete factors gain by single precision, and lose nothing.
    pub fn may_round(&self) -> bool {
        const LEAST_ROW: f64 = 10.0;
        const RANGE: f64 = 1e12;
        let (least, most) = self.found.row_scales();
        let has_long_rows = self.found.rows.nonzeros >= LEAST_ROW * self.found.size as f64;
        has_long_rows && self.sample.is_well_conditioned && least >= RANGE.recip() && most <= RANGE
    }

    fn of<T: Scalar>(a: &Matrix<T>, core: Core, found: Inspection, sample: Sample) -> Result<Self> {
        let rows = &found.rows;
        let nonzeros = rows.nonzeros;
        let is_general = found.symmetry == Symmetry::General || core == Core::Standard { changes_symmetry: true };
        let triangles = if is_general { 2.0 } else { 1.0 };
        let is_small = nonzeros <= FEW_NONZEROS;
        let size = found.size.max(1) as f64;
        let is_narrow = rows.envelope_flops <= NARROW * nonzeros;
        let forecast = if is_narrow || is_small {
            let work = (0.5 * rows.envelope_flops).min(WORK_PER_CUBE * size * nonzeros.sqrt());
            Forecast { entries: (work * size).sqrt(), work, is_tree_like: false }
        } else {
            Forecast::new(a, found.block_size)?
        };
        let costs = Costs::new(a, nonzeros, found.block_size);
        let mut factoring = costs.direct(triangles * forecast.entries, triangles * forecast.work, is_narrow);
        // Ties that a forecast has not seen may add any fill, and only the analysis tells. It is not worth that for a
        // matrix that multigrid suits.
        if forecast.is_tree_like && sample.is_dominant && found.has_one_sign() && rows.zero_diagonal == 0.0 {
            factoring.factorisation += 2.0 * factoring.analysis;
        }
        let diameter = size / (forecast.work / WORK_PER_CUBE).cbrt().max(1.0);
        Ok(Study { core, found, sample, costs, factoring, is_small, diameter })
    }
}
