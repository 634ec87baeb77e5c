//! Scales the matrix, and sees to it that its diagonal will give pivots.

use super::diagonal::{WeakRows, pairs};
use super::order::Remedy;
use super::plan::Approach;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::ordering::matching::Matching;
use crate::methods::ordering::scaling::Scaling;

/// Up to one weak row in so many, a matching is cheap and does little harm to a symmetric pattern.
const FEW_WEAK: usize = 50;

/// How the rows meet the columns, before any order is found.
pub(super) struct Pairing {
    pub scaling: Scaling,
    /// The row that goes with each column, unless it is its own.
    pub rows: Option<Vec<u32>>,
    /// Whether every column then has its diagonal entry.
    pub has_diagonal: bool,
    pub is_matched: bool,
    pub remedy: Remedy,
}

impl Pairing {
    fn unmatched(scaling: Scaling, weak: Option<WeakRows>) -> Self {
        let has_diagonal = weak.is_none();
        Pairing {
            scaling,
            rows: None,
            has_diagonal,
            is_matched: false,
            remedy: weak.map_or(Remedy::None, Remedy::Supports),
        }
    }

    pub fn symmetric<T: Scalar>(team: &Team, a: &Csr<T>, approach: Approach) -> Result<Self> {
        let scaling = Scaling::symmetric(team, a);
        let weak = WeakRows::find(team, a, &scaling)?;
        let keeps_diagonal = approach.trusts_diagonal && weak.as_ref().is_none_or(WeakRows::are_supported);
        if keeps_diagonal && approach.trusts_scaling {
            return Ok(Self::unmatched(scaling, weak));
        }
        let matching = Matching::new(team, a);
        let scaling = matching.symmetric_scaling().unwrap_or(scaling);
        if keeps_diagonal {
            return Ok(Pairing { is_matched: true, ..Self::unmatched(scaling, weak) });
        }
        let remedy = Remedy::Pairs(pairs(a, &scaling, &matching.rows));
        Ok(Pairing { scaling, rows: None, has_diagonal: false, is_matched: true, remedy })
    }

    pub fn general<T: Scalar>(team: &Team, a: &Csr<T>, is_mirrored: bool, approach: Approach) -> Result<Self> {
        let few = a.rows() / FEW_WEAK;
        let is_saddle =
            |weak: &WeakRows| approach.trusts_diagonal && is_mirrored && weak.count > few && weak.are_supported();
        let scaling = Scaling::equilibrating(team, a);
        let weak = WeakRows::find(team, a, &scaling)?;
        if approach.trusts_diagonal && weak.as_ref().is_none_or(|weak| is_saddle(weak) && weak.nonzero <= few) {
            return Ok(Self::unmatched(scaling, weak));
        }
        let Matching { rows, scaling, is_complete, .. } = Matching::new(team, a);
        let moved = (0..).zip(&rows).filter(|(column, row)| column != *row).count();
        if is_mirrored
            && moved > few
            && let Some(weak) = WeakRows::find(team, a, &scaling)?.filter(is_saddle)
        {
            return Ok(Self::unmatched(scaling, Some(weak)));
        }
        let rows = (moved > 0).then_some(rows);
        Ok(Pairing { scaling, rows, has_diagonal: is_complete, is_matched: true, remedy: Remedy::None })
    }
}
