//! −div(k grad u) + v · grad u on cells of unit size, with u = 0 outside the grid.

use super::NodeRows;
use super::lattice::{Lattice, Point, material};
use crate::base::random::uniform;
use crate::io::entry::Entry;

pub(super) const SPECIES: usize = 4;

/// A cell's row, as (cell, value) by rising cell. A face has the harmonic mean of its cells'
/// coefficients, times the `strength` of its direction, and the flow is upwinded.
#[inline(always)]
fn stencil(
    lattice: Lattice,
    cell: usize,
    coefficient: impl Fn(Point) -> f64,
    strength: [f64; 3],
    flow: impl Fn(Point) -> [f64; 3],
) -> impl Iterator<Item = (usize, f64)> + Clone {
    let point = lattice.point(cell);
    let own = coefficient(point);
    let flow = flow(point);
    let mut row = [None; 7];
    let mut diagonal = 0.0;
    for axis in 0..lattice.dimensions {
        for (step, slot) in [(-1, 2 - axis), (1, 4 + axis)] {
            let mut beside = point;
            beside[axis] = point[axis].wrapping_add_signed(step);
            let inside = beside[axis] < lattice.side;
            let other = if inside { coefficient(beside) } else { own };
            let coupling =
                strength[axis] * (2.0 * (own * other) / (own + other)) + (-step as f64 * flow[axis]).max(0.0);
            row[slot] = inside.then(|| (lattice.node(beside), -coupling));
            diagonal += coupling;
        }
    }
    row[3] = Some((cell, diagonal));
    row.into_iter().flatten()
}

fn scalar(
    lattice: Lattice,
    coefficient: impl Fn(Point) -> f64 + Sync + 'static,
    strength: [f64; 3],
    flow: impl Fn(Point) -> [f64; 3] + Sync + 'static,
) -> NodeRows {
    Box::new(move |row, out| {
        let entries = stencil(lattice, row, &coefficient, strength, &flow);
        out.extend(entries.map(|(column, re)| Entry { row, column, re, im: 0.0 }));
    })
}

pub(super) fn poisson(lattice: Lattice, _: f64) -> NodeRows {
    anisotropic(lattice, 1.0)
}

pub(super) fn anisotropic(lattice: Lattice, weak: f64) -> NodeRows {
    scalar(lattice, |_| 1.0, [weak, weak, 1.0], |_| [0.0; 3])
}

pub(super) fn diffusion(lattice: Lattice, contrast: f64) -> NodeRows {
    scalar(lattice, move |point| material(point, contrast), [1.0; 3], |_| [0.0; 3])
}

/// The flow circles the third axis and drifts along it.
pub(super) fn convection(lattice: Lattice, peclet: f64) -> NodeRows {
    let flow = move |point: Point| {
        let [x, y, _] = point.map(|at| (2 * at + 1) as f64 / lattice.side as f64 - 1.0);
        [y * (1.0 - x * x), -x * (1.0 - y * y), 0.25].map(|speed| peclet * speed)
    };
    scalar(lattice, |_| 1.0, [1.0; 3], flow)
}

/// Species that drift, diffuse at their own speeds and a little with each other's gradients, and
/// turn into each other at random rates, which conserves their total.
pub(super) fn coupled(lattice: Lattice, rate: f64) -> NodeRows {
    let mobility = |a: usize, b: usize| if a == b { 2.0 / (1 << a) as f64 } else { 0.01 };
    Box::new(move |cell, out| {
        let transport = stencil(lattice, cell, |point| material(point, 100.0), [1.0; 3], |_| [0.4, 0.2, 0.1]);
        let gain = |to: usize, from: usize| rate * uniform::<f64>((to * SPECIES + from) as u64, cell);
        let reaction = |a: usize, b: usize| match a == b {
            true => (0..SPECIES).filter(|&to| to != a).map(|to| gain(to, a)).sum(),
            false => -gain(a, b),
        };
        for a in 0..SPECIES {
            for (other, value) in transport.clone() {
                out.extend((0..SPECIES).map(|b| Entry {
                    row: cell * SPECIES + a,
                    column: other * SPECIES + b,
                    re: value * mobility(a, b) + if other == cell { reaction(a, b) } else { 0.0 },
                    im: 0.0,
                }));
            }
        }
    })
}
