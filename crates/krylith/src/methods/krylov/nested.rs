//! A rough solve, as a part of a preconditioner.

use super::control::Control;
use super::monitor::{End, Goal, Monitor};
use super::system::{System, Weighting};
use super::{Krylov, Leg, Storage, ZERO, unit_for};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::{Level, Reason};
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use crate::methods::lockstep::{Lane, Lockstep, MOST_LANES, PerLane, Sharing, alone};
use std::sync::Mutex;

/// How far an inner method goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InnerRule {
    pub method: Krylov,
    pub rtol: f64,
    pub max_iters: usize,
}

/// What one column works in.
struct ColumnWork<T> {
    b: Vector<T>,
    x: Vector<T>,
    r: Vector<T>,
    storage: Storage<T>,
}

struct Work<T> {
    columns: Vec<ColumnWork<T>>,
    packed: Pool<T>,
}

/// One leg of a method, or without a rule one application of its preconditioner. Nothing is verified: the outer
/// solve does that.
pub(crate) struct Nested<T: Scalar> {
    a: Matrix<T>,
    pub preconditioner: Node<T>,
    rule: Option<InnerRule>,
    work: Mutex<Work<T>>,
}

impl<T: Scalar> ColumnWork<T> {
    fn new(a: &Matrix<T>) -> Result<Self> {
        let storage = Storage::new(a.context(), a.layout());
        Ok(ColumnWork { b: a.zero_vector()?, x: a.zero_vector()?, r: a.zero_vector()?, storage })
    }

    async fn solve(&mut self, system: System<'_, T>, rule: InnerRule) -> Result<()> {
        let ColumnWork { b, x, r, storage } = self;
        let norm = b.norm2()?;
        x.combine(ZERO, [])?;
        if norm == 0.0 {
            return Ok(());
        }
        let scale = unit_for::<T>(norm);
        r.combine(ZERO, [(scale.recip().into(), &*b)])?;
        let reduction = rule.rtol.max(T::EPSILON);
        let goal = Goal { start: b, scale, norm: norm / scale, reduction, relative: 1.0, excess: 1.0, drifts: false };
        let mut control = Control::new(system.lane, rule.max_iters);
        let monitor = &mut Monitor::new(goal, &mut control);
        let end = rule.method.run(Leg { system: &system, r, x, storage, monitor, breakdowns: 0 }).await?;
        if control.iterations == 0 || end == End::Failed(Reason::NonFinite) {
            return system.precondition_any(b, x).await;
        }
        x.combine(scale.into(), [])
    }
}

impl<T: Scalar> Nested<T> {
    pub fn new(a: &Matrix<T>, preconditioner: Node<T>, rule: Option<InnerRule>) -> Self {
        let work = Mutex::new(Work { columns: Vec::new(), packed: Pool::new(a.context(), a.layout()) });
        Nested { a: a.clone(), preconditioner, rule, work }
    }

    /// Solves with another operator than the matrix that the preconditioner was built from.
    pub fn solve(&self, operator: &dyn Operator<T>, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let Some(rule) = self.rule else { return self.preconditioner.apply_op(op, b, x) };
        let Work { columns, packed } = &mut *lock(&self.work);
        while columns.len() < b.columns() {
            columns.push(ColumnWork::new(&self.a)?);
        }
        let columns = &mut columns[..b.columns()];
        let preconditioner = Some(&*self.preconditioner);
        let system = |lane| System { lane, operator, preconditioner, op, null_space: None, weighting: Weighting::None };
        if let [column] = columns {
            column.b.copy_from(b)?;
            alone(column.solve(system(Lane::ALONE), rule))?;
            return x.copy_from(&column.x);
        }
        b.unpack(&mut columns.iter_mut().map(|column| &mut column.b).collect::<PerLane<_>>())?;
        let lockstep = Lockstep::new(Sharing::new(self.a.context(), Some(&self.a)));
        for group in columns.chunks_mut(MOST_LANES) {
            lockstep.run(packed, group.iter_mut(), |lane, column| column.solve(system(lane), rule))?;
        }
        x.pack(&columns.iter().map(|column| &column.x).collect::<PerLane<_>>())
    }
}

impl<T: Scalar> Operator<T> for Nested<T> {
    square_operator!(|this| this.a.layout());

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.solve(&self.a, op, b, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.a = a.clone();
        self.preconditioner.refresh(a)
    }

    fn varies(&self) -> bool {
        self.rule.is_some() || self.preconditioner.varies()
    }

    fn notes(&self) -> Vec<String> {
        self.preconditioner.notes()
    }

    fn hierarchy(&self) -> &[Level] {
        self.preconditioner.hierarchy()
    }
}
