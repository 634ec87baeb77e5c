//! The direct solver against dense references. Solves go through [`Direct`], where no iteration hides a fault.

mod band;
mod dense;
mod kinds;
mod large;
mod limits;
mod matrices;
mod queries;
mod random;
mod scales;
mod singular;
mod updates;

use super::{Direct, Precision, Settings};
use crate::testing::{
    Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values,
};
use crate::{ErrorKind, Factors, Matrix, Op, Operator, Options, Reason, Scalar, Vector};
use dense::Dense;
use matrices::*;
use num_complex::{Complex32, Complex64};

const OPS: [Op; 3] = [Op::Plain, Op::Transpose, Op::Adjoint];
const ROOMY: Settings = Settings {
    most_bytes: 1e9,
    most_flops: f64::INFINITY,
    precision: Precision::Double,
    keeps_tiny_pivots: false,
    watcher: None,
};
const SINGLE: Settings = Settings { precision: Precision::Single, watcher: None, ..ROOMY };

/// What rounding may leave, with some growth of the entries. Single precision rounds only the vectors.
fn tolerance<T: Scalar>() -> f64 {
    if T::IS_SINGLE { 2e-5 } else { 1e-10 }
}

/// A matrix with its factors.
struct Factored<T: Scalar> {
    a: Matrix<T>,
    direct: Direct,
}

impl<T: Scalar> Factored<T> {
    #[track_caller]
    fn new(a: Matrix<T>, settings: &Settings) -> Self {
        Factored { direct: Direct::new(&a, settings).unwrap(), a }
    }

    #[track_caller]
    fn of(reference: &Reference<T>) -> Self {
        Self::new(reference.matrix(&alone(1)), &ROOMY)
    }

    fn notes(&self) -> String {
        Operator::<T>::notes(&self.direct).join("\n")
    }

    #[track_caller]
    fn assert_says(&self, words: &str) {
        assert!(self.notes().contains(words), "no \"{words}\" in: {}", self.notes());
    }

    #[track_caller]
    fn assert_omits(&self, words: &str) {
        assert!(!self.notes().contains(words), "{}", self.notes());
    }

    fn solve(&self, op: Op, b: &[T]) -> Vec<T> {
        let mut x = self.a.zero_vector().unwrap();
        self.direct.apply_op(op, &spread(self.a.context(), self.a.layout(), b), &mut x).unwrap();
        collect(&x)
    }

    /// In one call.
    fn solve_columns(&self, op: Op, b: &[Vec<T>]) -> Vec<Vec<T>> {
        let columns: Vec<_> = b.iter().map(|b| spread(self.a.context(), self.a.layout(), b)).collect();
        let b = Vector::from_columns(&columns).unwrap();
        let mut x = b.zeros_like().unwrap();
        self.direct.apply_op(op, &b, &mut x).unwrap();
        x.to_columns().unwrap().iter().map(collect).collect()
    }

    /// Checks the residuals of consistent systems in all three forms.
    #[track_caller]
    fn assert_solves_within(&self, reference: &Reference<T>, tolerance: f64) {
        for op in OPS {
            let form = reference.form(op);
            let b = form.times(&values(form.0.len(), 5));
            let error = distance(&form.times(&self.solve(op, &b)), &b);
            assert!(error <= tolerance, "{op:?} leaves {error:e} of {} rows: {}", b.len(), self.notes());
        }
    }

    #[track_caller]
    fn assert_solves(&self, reference: &Reference<T>) {
        self.assert_solves_within(reference, tolerance::<T>());
    }

    /// Takes new values on the same pattern, and checks the solves with them.
    #[track_caller]
    fn update(&mut self, reference: &Reference<T>) {
        self.a = reference.spread(self.a.context(), self.a.layout());
        self.direct.refresh(&self.a).unwrap();
        self.assert_solves(reference);
    }
}

/// The largest difference, as a share of the largest expected entry.
fn distance<T: Scalar>(found: &[T], expected: &[T]) -> f64 {
    let largest = |values: &mut dyn Iterator<Item = T>| values.map(T::modulus).fold(0.0, crate::base::scalar::larger);
    let difference = largest(&mut found.iter().zip(expected).map(|(&found, &expected)| found - expected));
    if difference == 0.0 { 0.0 } else { difference / largest(&mut expected.iter().copied()) }
}

/// Factors a matrix, and checks the solves with it.
#[track_caller]
fn solved<T: Scalar>(reference: &Reference<T>) -> Factored<T> {
    let factored = Factored::of(reference);
    factored.assert_solves(reference);
    factored
}

fn factors_of<T: Scalar>(a: &Matrix<T>) -> Factors<T> {
    Factors::new(a, &Options::default()).unwrap()
}

/// The least memory budget that the analysis accepts, to within a few bytes.
fn least_budget<T: Scalar>(a: &Matrix<T>, precision: Precision) -> f64 {
    let mut refused = 0.0;
    let mut accepted = 2e6;
    while accepted - refused > 64.0 {
        let most_bytes = (refused + accepted) / 2.0;
        match Direct::analysed(a, &Settings { most_bytes, precision, ..ROOMY }) {
            Ok(_) => accepted = most_bytes,
            Err(_) => refused = most_bytes,
        }
    }
    accepted
}
