//! What kind of matrix an inspection shows.

use crate::auto::inspect::Inspection;

/// What kind of matrix it is, as far as solvers care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Jacobi scaling alone leaves it well conditioned.
    Dominant,
    /// Hermitian, and nothing shows it to be indefinite.
    Definite,
    /// Not Hermitian, with a strong diagonal of one sign: diffusion with convection or reaction.
    Transport,
    /// A minority of rows, the constraints, have no diagonal or one of the other sign.
    SaddlePoint,
    /// A stiffness matrix less a mass matrix.
    Wave,
    Indefinite,
}

pub(super) fn classify(found: &Inspection, hermitian: bool, has_fields: bool) -> (Class, &'static str) {
    let rows = &found.rows;
    let ordinary = rows.positive + rows.negative;
    let constraints = rows.zero_diagonal - rows.empty;
    let unsigned = found.size as f64 - ordinary - rows.zero_diagonal - rows.fixed - rows.penalised;
    let one_sign = rows.positive.min(rows.negative) == 0.0 && unsigned == 0.0;
    if constraints > 0.0 && constraints <= 0.5 * found.size as f64 && one_sign {
        (Class::SaddlePoint, "some rows have no diagonal, as in a saddle point")
    } else if rows.zero_diagonal > 0.0 {
        (Class::Indefinite, "the diagonal has zeros")
    } else if rows.most_off_diagonal <= 0.9 {
        (Class::Dominant, "the diagonal dominates every row")
    } else if has_fields && (!one_sign || rows.weak > 0.01 * ordinary) {
        (Class::SaddlePoint, "it has fields, and a diagonal that is partly weak or of the other sign")
    } else if !one_sign && hermitian {
        (Class::SaddlePoint, "its diagonal has both signs, as in a stabilised saddle point")
    } else if !one_sign {
        (Class::Indefinite, "the diagonal has both signs")
    } else if rows.wave_like >= 0.7 * ordinary {
        (Class::Wave, "its rows sum to less than zero, as for a wave equation")
    } else if hermitian {
        (Class::Definite, "its diagonal has one sign")
    } else if rows.weak <= 0.01 * ordinary {
        (Class::Transport, "its diagonal is strong and has one sign")
    } else {
        (Class::Indefinite, "its diagonal is weak")
    }
}
