//! Linear elasticity with a Young's modulus of 1: in displacements, in mixed form, and with a fluid in its pores.

use super::NodeRows;
use super::hexahedra::{Block, Element, derivative, integral, value};
use super::lattice::{Lattice, Point};
use std::array::from_fn;

const STIFFNESS_CONTRAST: f64 = 10.0;
/// Of the porous solid, whose Biot-Willis coefficient is 1.
const DRAINED_POISSON_RATIO: f64 = 0.45;
const STORAGE: f64 = 0.01;

/// The places of a node's pressures, after its three displacements.
const PRESSURE: usize = 3;
const FLUID_PRESSURE: usize = 4;

#[derive(Clone, Copy)]
struct Lame {
    lambda: f64,
    mu: f64,
}

impl Lame {
    fn new(poisson_ratio: f64) -> Self {
        let mu = 0.5 / (1.0 + poisson_ratio);
        Lame { lambda: 2.0 * mu * poisson_ratio / (1.0 - 2.0 * poisson_ratio), mu }
    }
}

/// ∫ p q
fn mass(a: Point, b: Point) -> f64 {
    integral(value(a), value(b))
}

/// ∫ ∇p · ∇q
fn laplace(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| integral(derivative(a, axis), derivative(b, axis))).sum()
}

/// ∫ 2 ε(u) : ε(v)
fn strain(a: Point, b: Point, i: usize, j: usize) -> f64 {
    integral(derivative(a, j), derivative(b, i)) + if i == j { laplace(a, b) } else { 0.0 }
}

/// The weak form of −div(2μ ε(u)) + ∇p = f and −div u − p/λ = 0. Equal orders are stable only with Dohrmann and
/// Bochev's term, which penalises the pressure's departure from its mean in each element.
fn mixed(Lame { lambda, mu }: Lame, a: Point, b: Point, i: usize, j: usize) -> f64 {
    match (i, j) {
        (PRESSURE, PRESSURE) => -mass(a, b) / lambda - (mass(a, b) - 1.0 / 64.0) / mu,
        (PRESSURE, _) => -integral(value(a), derivative(b, j)),
        (_, PRESSURE) => -integral(derivative(a, i), value(b)),
        _ => mu * strain(a, b, i, j),
    }
}

pub(super) fn displacement_form(lattice: Lattice, poisson_ratio: f64) -> NodeRows {
    let Lame { lambda, mu } = Lame::new(poisson_ratio);
    let block = |a, b| -> Block<3> {
        from_fn(|i| from_fn(|j| lambda * integral(derivative(a, i), derivative(b, j)) + mu * strain(a, b, i, j)))
    };
    Element { block, is_unconstrained: [false; 3], contrast: STIFFNESS_CONTRAST }.rows(lattice)
}

pub(super) fn mixed_form(lattice: Lattice, poisson_ratio: f64) -> NodeRows {
    let lame = Lame::new(poisson_ratio);
    let block = |a, b| -> Block<4> { from_fn(|i| from_fn(|j| mixed(lame, a, b, i, j))) };
    Element { block, is_unconstrained: from_fn(|unknown| unknown == PRESSURE), contrast: 1.0 }.rows(lattice)
}

/// One implicit step of Biot's equations, in the displacement, the total pressure p = p_f − λ div u and the fluid's
/// pressure p_f. The clamped face is drained.
pub(super) fn biot(lattice: Lattice, permeability: f64) -> NodeRows {
    let lame = Lame::new(DRAINED_POISSON_RATIO);
    let entry = |a, b, i, j| match (i, j) {
        (FLUID_PRESSURE, FLUID_PRESSURE) => -(STORAGE + 1.0 / lame.lambda) * mass(a, b) - permeability * laplace(a, b),
        (FLUID_PRESSURE, PRESSURE) | (PRESSURE, FLUID_PRESSURE) => mass(a, b) / lame.lambda,
        (FLUID_PRESSURE, _) | (_, FLUID_PRESSURE) => 0.0,
        _ => mixed(lame, a, b, i, j),
    };
    let block = |a, b| -> Block<5> { from_fn(|i| from_fn(|j| entry(a, b, i, j))) };
    Element { block, is_unconstrained: from_fn(|unknown| unknown == PRESSURE), contrast: 1.0 }.rows(lattice)
}
