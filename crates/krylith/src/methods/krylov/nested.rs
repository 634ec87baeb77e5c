//! A rough inner solve, for use inside a preconditioner.

use super::monitor::{Course, End, Goal, Monitor};
use super::system::{System, Weighting};
use super::{Krylov, Leg, Pool, ZERO, unit_for};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::sync::Mutex;

/// How far an inner method goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InnerRule {
    pub method: Krylov,
    pub rtol: f64,
    pub max_iters: usize,
}

/// One leg of a method, or one application of its preconditioner. Nothing is verified: the outer
/// solve does that.
pub(crate) struct Nested<T: Scalar> {
    pub preconditioner: Option<Box<dyn Operator<T>>>,
    rule: Option<InnerRule>,
    pools: Mutex<[Pool<T>; 2]>,
}

impl<T: Scalar> Nested<T> {
    /// For operators with the layout of `like`.
    pub fn new(like: &Matrix<T>, preconditioner: Option<Box<dyn Operator<T>>>, rule: Option<InnerRule>) -> Self {
        Nested { preconditioner, rule, pools: Mutex::new([(); 2].map(|()| Pool::new(like.context(), like.layout()))) }
    }

    pub fn varies(&self) -> bool {
        self.rule.is_some() || self.preconditioner.as_ref().is_some_and(|inner| inner.varies())
    }

    /// The preconditioner alone.
    pub fn approximate(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        match &self.preconditioner {
            Some(preconditioner) => preconditioner.apply_op(op, b, x),
            None => x.copy_from(b),
        }
    }

    pub fn solve(&self, operator: &dyn Operator<T>, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Some(rule) = self.rule else { return self.approximate(op, b, x) };
        let norm = b.norm2()?;
        if norm == 0.0 {
            return x.combine(ZERO, []);
        }
        let ([outer, pool], scale) = (&mut *lock(&self.pools), unit_for::<T>(norm));
        let [r] = outer.take()?;
        r.combine(ZERO, [(scale.recip().into(), b)])?;
        x.combine(ZERO, [])?;
        let system = System {
            operator,
            preconditioner: self.preconditioner.as_deref(),
            op,
            null_space: None,
            weighting: Weighting::None,
        };
        let goal = Goal {
            start: b,
            scale,
            norm: norm / scale,
            reduction: rule.rtol,
            relative: 1.0,
            excess: 1.0,
            drifts: false,
        };
        let mut course = Course::new(rule.max_iters);
        let end = rule.method.run(Leg {
            system: &system,
            r,
            d: x,
            pool,
            monitor: &mut Monitor::new(goal, &mut course),
            breakdowns: 0,
        })?;
        let got_nowhere = course.iterations == 0 || end == End::Failed(Reason::NonFinite);
        if got_nowhere { self.approximate(op, b, x) } else { x.combine(scale.into(), []) }
    }
}
