//! A cycle with its vectors, in a precision, scale and order of its own, and the way into it and back.

use super::cycle::{Cycle, Guess, Work};
use super::reordering::Reordering;
use super::transfer::GridTransfer;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report;
use crate::base::scalar::Scalar;
use crate::data::vector::Vector;
use crate::methods::rounded::choose_scales;
use std::sync::{Arc, Mutex};

pub(super) struct Hierarchy<S: Scalar> {
    cycle: Cycle<S>,
    pub sizes: Vec<report::Level>,
    /// What all its matrices were multiplied by. With `None`, neither they nor the vectors are scaled.
    factor: Option<f64>,
    workspace: Mutex<Workspace<S>>,
}

struct Workspace<S> {
    levels: Vec<Work<S>>,
    /// A power of two for each column.
    scales: Vec<f64>,
}

/// How the caller's vectors relate to the cycle's.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'a> {
    /// Whether each column is known to have a size near one.
    pub is_normalised: bool,
    /// Whether both vectors are conjugated, which makes a transpose of an adjoint.
    pub conjugates: bool,
    pub reordering: Option<&'a Reordering>,
}

impl<S: Scalar> Hierarchy<S> {
    pub fn new(cycle: Cycle<S>, work: Vec<Work<S>>, sizes: Vec<report::Level>, factor: Option<f64>) -> Self {
        let workspace = Mutex::new(Workspace { levels: work, scales: Vec::new() });
        Hierarchy { cycle, sizes, factor, workspace }
    }

    /// What a refresh keeps.
    pub fn transfers(&self) -> Vec<Arc<GridTransfer<S>>> {
        self.cycle.levels.iter().filter_map(|level| level.transfer.clone()).collect()
    }

    /// One cycle from zero on each column of `b`. Collective.
    pub fn apply<T: Scalar>(&self, b: &Vector<T>, x: &mut Vector<T>, conversion: Conversion) -> Result<()> {
        let Workspace { levels, scales } = &mut *lock(&self.workspace);
        for work in levels.iter_mut() {
            work.set_columns(b.columns())?;
        }
        if self.factor.is_some() {
            choose_scales(b, conversion.is_normalised, scales)?;
        } else {
            scales.clear();
            scales.resize(b.columns(), 1.0);
        }

        let finest = &mut levels[0];
        finest.b.convert_scaled(b, scales)?;
        if let Some(reordering) = conversion.reordering {
            reordering.forward(&finest.b, &mut finest.residual)?;
            std::mem::swap(&mut finest.b, &mut finest.residual);
        }
        if conversion.conjugates {
            finest.b.conjugate()?;
        }

        self.cycle.run(0, levels, Guess::Zero)?;

        let finest = &mut levels[0];
        if conversion.conjugates {
            finest.x.conjugate()?;
        }
        if let Some(reordering) = conversion.reordering {
            reordering.back(&finest.x, &mut finest.residual)?;
            std::mem::swap(&mut finest.x, &mut finest.residual);
        }
        for scale in scales.iter_mut() {
            *scale = self.factor.unwrap_or(1.0) / *scale;
        }
        x.convert_scaled(&finest.x, scales)
    }
}
