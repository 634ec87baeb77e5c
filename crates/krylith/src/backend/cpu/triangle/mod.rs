//! Triangular solves and incomplete factorisations, on threads that follow each other through the rows.

mod block_rows;
mod eliminate;
pub(crate) mod ldu;
mod packed;
mod pipeline;
mod row;
mod scalar_rows;
mod schedule;
mod survey;
mod sweep;
mod sync;
mod window;

#[cfg(test)]
mod tests;

use crate::backend::array::Array;
use crate::backend::columns::same_columns;
use crate::backend::entries::Entries;
use crate::backend::executor::Executor;
use crate::backend::triangle::{Analysis, Form, Substitution};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use packed::Packed;
pub(crate) use schedule::Grain;
use schedule::Schedule;
use std::sync::Arc;
use survey::Survey;

struct Triangle<T> {
    executor: Arc<Executor>,
    packed: Packed<T>,
}

pub(crate) fn build<T: Scalar>(
    executor: &Arc<Executor>,
    csr: &Csr<T>,
    form: &Form,
) -> Result<Box<dyn Substitution<T>>> {
    build_with(executor, csr, form, Grain::for_team(&executor.team))
}

fn build_with<T: Scalar>(
    executor: &Arc<Executor>,
    csr: &Csr<T>,
    form: &Form,
    grain: Grain,
) -> Result<Box<dyn Substitution<T>>> {
    let schedule = Schedule::new(&executor.team, Survey::new(csr.pattern().clone(), form, 1, grain)?)?;
    Ok(Box::new(Triangle {
        executor: executor.clone(),
        packed: Packed::from_csr(&executor.team, &Arc::new(schedule), csr)?,
    }))
}

impl<T: Scalar> Substitution<T> for Triangle<T> {
    fn solve(&self, alpha: T, x: Option<&Array<T>>, y: &mut Array<T>) -> Result<()> {
        let columns = x.map_or(Ok(y.columns()), |x| same_columns(x, y))?;
        self.packed.solve(&self.executor, alpha, columns, x.map(Array::host).transpose()?, y.host_mut()?);
        Ok(())
    }

    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Substitution<T>>> {
        let packed = Packed::from_csr(&self.executor.team, &self.packed.schedule, entries.host()?)?;
        Ok(Box::new(Triangle { executor: self.executor.clone(), packed }))
    }

    fn analysis(&self) -> Analysis {
        self.packed.schedule.analysis
    }
}
