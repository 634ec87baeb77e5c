//! The kernels of multigrid's set-up; see `backend/coarsening`.

pub(in crate::backend) mod aggregation;
pub(in crate::backend) mod candidates;
pub(in crate::backend) mod coupling;
pub(crate) mod dense;
pub(in crate::backend) mod diagonal;
pub(in crate::backend) mod galerkin;
pub(in crate::backend) mod prolongator;

use super::memory;
use crate::backend::array::Array;
use crate::backend::executor::Executor;
use crate::base::error::Result;
use bytemuck::Pod;
use std::sync::Arc;

/// `len` items, of which the first `filled` are computed and the others zero.
fn array_of<T: Pod + Send + Sync>(
    executor: &Arc<Executor>,
    filled: usize,
    len: usize,
    item: impl Fn(usize) -> T + Sync,
) -> Result<Array<T>> {
    let mut items = memory::zeroed(len)?;
    executor.team.fill(&mut items[..filled], item);
    Ok(Array::from_vec(executor, items))
}
