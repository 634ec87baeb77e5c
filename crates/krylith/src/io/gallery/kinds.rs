//! The table of built-in problems.

use super::lattice::Lattice;
use super::{NodeRows, elasticity, finite_volume};
use std::ops::RangeInclusive;

pub(super) struct Parameter {
    pub meaning: &'static str,
    pub default: f64,
    pub range: RangeInclusive<f64>,
}

pub(super) struct Kind {
    pub name: &'static str,
    pub dimensions: usize,
    /// The grid's length in the third direction, over its side.
    pub slenderness: usize,
    /// The field of each unknown of a node.
    pub labels: &'static [u32],
    /// The most nodes that one is coupled to.
    pub stencil: usize,
    /// Whether a node's first three unknowns are its displacements.
    pub is_solid: bool,
    pub parameter: Option<Parameter>,
    pub rows: fn(Lattice, f64) -> NodeRows,
}

impl Kind {
    pub fn unknowns_per_node(&self) -> usize {
        self.labels.len()
    }
}

const fn parameter(meaning: &'static str, default: f64, range: RangeInclusive<f64>) -> Option<Parameter> {
    Some(Parameter { meaning, default, range })
}

const fn cells(name: &'static str, parameter: Option<Parameter>, rows: fn(Lattice, f64) -> NodeRows) -> Kind {
    Kind { name, dimensions: 3, slenderness: 1, labels: &[0], stencil: 7, is_solid: false, parameter, rows }
}

const fn solid(name: &'static str, parameter: Option<Parameter>, rows: fn(Lattice, f64) -> NodeRows) -> Kind {
    Kind { labels: &[0; 3], stencil: 27, is_solid: true, ..cells(name, parameter, rows) }
}

pub(super) static KINDS: [Kind; 9] = [
    Kind { dimensions: 2, stencil: 5, ..cells("poisson2d", None, finite_volume::poisson) },
    cells("poisson3d", None, finite_volume::poisson),
    cells("diffusion", parameter("contrast", 1e4, 1.0..=1e12), finite_volume::diffusion),
    cells("anisotropic", parameter("weak coupling", 0.01, 1e-12..=1.0), finite_volume::anisotropic),
    cells("convection", parameter("cell Peclet number", 2.0, 0.0..=1e12), finite_volume::convection),
    Kind {
        labels: &[0; finite_volume::SPECIES],
        ..cells("coupled", parameter("reaction rate", 10.0, 0.0..=1e12), finite_volume::coupled)
    },
    solid("elasticity", parameter("Poisson ratio", 0.3, 0.0..=0.4999), elasticity::displacement_form),
    Kind {
        labels: &[0, 0, 0, 1],
        slenderness: 8,
        ..solid("mixed_elasticity", parameter("Poisson ratio", 0.4999, 0.01..=0.5), elasticity::mixed_form)
    },
    Kind {
        labels: &[0, 0, 0, 1, 2],
        ..solid("poroelasticity", parameter("permeability", 1.0, 0.0..=1e12), elasticity::biot)
    },
];
