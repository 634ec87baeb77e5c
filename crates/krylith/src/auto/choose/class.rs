//! What kind of matrix an inspection shows. The kind says which solvers apply, and their costs decide among them.

use crate::auto::inspect::Inspection;
use crate::auto::sample::Sample;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Jacobi scaling alone leaves it well conditioned.
    Dominant,
    /// Hermitian, and nothing shows it to be indefinite.
    Definite,
    /// Not Hermitian, with a diagonal that is strong in some units: diffusion with convection or reaction.
    Transport,
    /// Not Hermitian, with several unknowns a cell and regular diagonal blocks.
    Cells,
    /// A minority of rows, the constraints, have no diagonal or one of the other sign.
    SaddlePoint,
    /// A stiffness matrix less a mass matrix.
    Wave,
    Indefinite,
}

pub(super) fn classify(
    found: &Inspection,
    sample: &Sample,
    hermitian: bool,
    has_fields: bool,
) -> (Class, &'static str) {
    let rows = &found.rows;
    let ordinary = rows.positive + rows.negative;
    let constraints = rows.zero_diagonal - rows.empty;
    let one_sign = found.has_one_sign();
    let is_like_diffusion = sample.is_strong && sample.is_dominant;
    let is_wave = rows.wave_like >= 0.7 * ordinary && (one_sign || is_like_diffusion) && !sample.is_unbalanced;
    if constraints > 0.0 && constraints <= 0.5 * found.size as f64 && one_sign {
        (Class::SaddlePoint, "some rows have no diagonal, as in a saddle point")
    } else if rows.zero_diagonal == 0.0 && rows.most_off_diagonal <= 0.9 {
        (Class::Dominant, "the diagonal dominates every row")
    } else if has_fields
        && rows.zero_diagonal == 0.0
        && (!one_sign || rows.weak > 0.01 * ordinary)
        && !sample.is_dominant
    {
        (Class::SaddlePoint, "it has fields, and a diagonal that is partly weak or of the other sign")
    } else if found.block_size > 1 && !hermitian && sample.is_regular && rows.empty == 0.0 && !is_wave {
        (Class::Cells, "its diagonal blocks are regular")
    } else if rows.zero_diagonal > 0.0 {
        (Class::Indefinite, "the diagonal has zeros")
    } else if is_wave {
        (Class::Wave, "its rows sum to less than zero, as for a wave equation")
    } else if hermitian && one_sign {
        (Class::Definite, "its diagonal has one sign")
    } else if hermitian {
        (Class::SaddlePoint, "its diagonal has both signs, as in a stabilised saddle point")
    } else if one_sign && rows.weak <= 0.01 * ordinary {
        (Class::Transport, "its diagonal is strong and has one sign")
    } else if sample.is_strong {
        (Class::Transport, "its diagonal is strong once rows and columns are rescaled")
    } else {
        (Class::Indefinite, "its diagonal is weak")
    }
}
