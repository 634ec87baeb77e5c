//! Which unknowns each solver of a split gets.

use super::spec::{OnFields, SplitSpec};
use crate::base::error::{Error, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::field::Field;
use crate::methods::hints::{Hints, distinct_labels};
use std::sync::Arc;

/// Each gets a pass over the matrix and a solver, so labels that number the nodes are refused.
const MOST_FIELDS: usize = 256;

/// A matrix's unknowns by their labels.
pub(super) struct Labels<'a, T: Scalar> {
    a: &'a Matrix<T>,
    /// With these labels.
    pub hints: Hints<T>,
    of_row: Arc<[u32]>,
    distinct: Vec<u32>,
}

impl<'a, T: Scalar> Labels<'a, T> {
    /// The caller's, or else each unknown's place in its block. Collective.
    pub fn new(a: &'a Matrix<T>, hints: &Hints<T>) -> Result<Self> {
        let size = a.block_size();
        ensure!(hints.fields.is_some() || size > 1, "solvers for fields need field labels, or a block size");
        let components = || (0..a.layout().local_len()).map(|row| (row % size) as u32).collect();
        let of_row = hints.fields.clone().unwrap_or_else(components);
        let distinct = distinct_labels(a.context().communicator(), &of_row)?;
        Ok(Labels { a, hints: Hints { fields: Some(of_row.clone()), ..hints.clone() }, of_row, distinct })
    }

    fn check_exist(&self, labels: &[u32]) -> Result<()> {
        let Some(unknown) = labels.iter().find(|label| self.distinct.binary_search(label).is_err()) else {
            return Ok(());
        };
        let known = &self.distinct[..self.distinct.len().min(MOST_FIELDS)];
        Err(invalid!("`fields` names the label {unknown}, but the unknowns here have the labels {known:?}"))
    }

    /// The unknowns with any of these labels, and their hints. Collective.
    pub fn field(&self, labels: &[u32]) -> Result<(Field, Hints<T>)> {
        self.check_exist(labels)?;
        Field::new(self.a, &self.hints, |row| labels.contains(&self.of_row[row]))
    }

    /// The split's solvers with their fields named, so that each label has exactly one.
    pub fn share_out(&self, split: &SplitSpec<T>) -> Result<Vec<OnFields<T>>> {
        let count = self.distinct.len();
        ensure!(count <= MOST_FIELDS, "a split takes at most {MOST_FIELDS} fields, but there are {count} labels");
        let named: Vec<u32> = split.solvers.iter().flat_map(|solver| solver.fields.iter().flatten().copied()).collect();
        self.check_exist(&named)?;
        if let Some(twice) = (1..named.len()).find(|&at| named[..at].contains(&named[at])) {
            return Err(invalid!("a split names the label {} twice; use `stages` for that", named[twice]));
        }
        let mut left = self.distinct.iter().filter(|label| !named.contains(label)).map(|&label| vec![label]);
        let mut solvers = Vec::new();
        for OnFields { fields, solver } in &split.solvers {
            let fields = fields.clone().or_else(|| left.next());
            ensure!(
                fields.is_some(),
                "a split has {} solvers, but no field is left for number {}",
                split.solvers.len(),
                solvers.len() + 1
            );
            solvers.push(OnFields { fields, solver: solver.clone() });
        }
        solvers.extend(left.map(|labels| OnFields { fields: Some(labels), solver: split.otherwise.clone() }));
        Ok(solvers)
    }
}

/// For each local row, whether it is a constraint of a saddle point. Unless the solvers name their fields, those have
/// the highest label, or else a diagonal that is zero or has the rarer sign. Gives the hints too. Collective.
pub(super) fn constraints<T: Scalar>(
    a: &Matrix<T>,
    hints: &Hints<T>,
    [primary, complement]: [Option<&[u32]>; 2],
) -> Result<(Vec<bool>, Hints<T>)> {
    let (is_constraint, hints): (Vec<bool>, _) = if primary.is_none() && complement.is_none() && hints.fields.is_none()
    {
        (by_diagonal(a)?, hints.clone())
    } else {
        let labels = Labels::new(a, hints)?;
        [primary, complement].into_iter().flatten().try_for_each(|named| labels.check_exist(named))?;
        let is_constraint = |label: &u32| match (primary, complement) {
            (_, Some(constraints)) => constraints.contains(label),
            (Some(primaries), None) => !primaries.contains(label),
            (None, None) => Some(label) == labels.distinct.last(),
        };
        let misfit = primary
            .and_then(|named| labels.distinct.iter().find(|label| named.contains(label) == is_constraint(label)));
        if let Some(label) = misfit {
            return Err(invalid!(
                "the label {label} must be among the fields of schur.primary or of schur.complement, and not both"
            ));
        }
        (labels.of_row.iter().map(is_constraint).collect(), labels.hints)
    };
    let count = a.context().communicator().total(is_constraint.iter().filter(|&&is| is).count())?;
    if count == 0 || count == a.shape().0 {
        return Err(Error::unsupported(
            "the schur preconditioner needs two fields: give field labels, or a matrix in which only the constraints' \
             diagonal is zero or has the other sign",
        ));
    }
    Ok((is_constraint, hints))
}

fn by_diagonal<T: Scalar>(a: &Matrix<T>) -> Result<Vec<bool>> {
    let ranks = a.context().communicator();
    let diagonal = a.diagonal()?;
    let diagonal = ranks.agree(diagonal.as_slice())?;
    let with_sign = |sign: f64| ranks.total(diagonal.iter().filter(|entry| sign * entry.real() > 0.0).count());
    let usual = if with_sign(1.0)? >= with_sign(-1.0)? { 1.0 } else { -1.0 };
    Ok(diagonal.iter().map(|&entry| entry == T::ZERO || usual * entry.real() < 0.0).collect())
}
