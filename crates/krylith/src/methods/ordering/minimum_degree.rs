//! The approximate minimum degree orders, from faer.

use crate::backend::cpu::memory;
use crate::base::csr::Pattern;
use crate::base::error::{Error, ErrorKind, Result};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::{amd, colamd};

/// The most rows and entries together for which the orderings' 32-bit workspace suffices.
const MOST_ITEMS: usize = 1 << 29;

fn too_large(pattern: &Pattern, cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot order {} rows with {} entries: {cause}", pattern.rows(), pattern.entries());
    Error::new(ErrorKind::OutOfMemory, message)
}

fn check_size(pattern: &Pattern) -> Result<()> {
    match pattern.entries() + pattern.rows() > MOST_ITEMS {
        true => Err(too_large(pattern, format!("the limit is {MOST_ITEMS} of both together"))),
        false => Ok(()),
    }
}

pub(crate) fn minimum_degree(graph: &Pattern) -> Result<Vec<u32>> {
    check_size(graph)?;
    let n = graph.rows();
    let mut starts = Vec::with_capacity(n + 1);
    starts.push(0u32);
    let mut earlier = memory::with_capacity::<u32>(graph.entries() / 2)?;
    for vertex in 0..n {
        let start = earlier.len();
        earlier.extend(graph.columns_of(vertex).iter().filter(|&&other| (other as usize) < vertex));
        earlier[start..].sort_unstable();
        starts.push(earlier.len() as u32);
    }
    let triangle = SymbolicSparseColMatRef::new_checked(n, n, &starts, None, &earlier);
    let mut scratch = memory::fallible(|| MemBuffer::try_new(amd::order_scratch::<u32>(n, earlier.len())))?
        .map_err(|cause| too_large(graph, cause))?;
    let mut order = vec![0; n];
    let mut places = vec![0; n];
    amd::order(&mut order, &mut places, triangle, amd::Control::default(), MemStack::new(&mut scratch))
        .map_err(|cause| too_large(graph, cause))?;
    Ok(order)
}

/// An order for AᵀA, from the sorted rows of a square Aᵀ.
pub(crate) fn column_minimum_degree(transpose: &Pattern) -> Result<Vec<u32>> {
    check_size(transpose)?;
    let n = transpose.rows();
    let starts = Vec::from_iter(transpose.starts().iter().map(|&start| start as u32));
    let a = SymbolicSparseColMatRef::new_checked(n, n, &starts, None, transpose.columns());
    let mut scratch = memory::fallible(|| MemBuffer::try_new(colamd::order_scratch::<u32>(n, n, transpose.entries())))?
        .map_err(|cause| too_large(transpose, cause))?;
    let mut order = vec![0; n];
    let mut places = vec![0; n];
    colamd::order(&mut order, &mut places, a, colamd::Control::default(), MemStack::new(&mut scratch))
        .map_err(|cause| too_large(transpose, cause))?;
    Ok(order)
}
