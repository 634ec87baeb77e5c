//! Building solvers and preconditioners, and giving them new matrices.

use crate::array::Array;
use crate::calls::{ctrl_c, detached, exception, interruptible, invalid};
use crate::handle::{Handle, typed};
use crate::operator::{Shared, as_operator};
use krylith::memory::collected;
use krylith::{Matrix, Options, Result, Reuse, Scalar, Solver, SolverBuilder};
use pyo3::prelude::*;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

/// Shared with a set-up that outlives its call after Ctrl-C.
type SharedSolver<T> = Arc<Mutex<Solver<T>>>;

pub fn lock<T: Scalar>(solver: &SharedSolver<T>) -> MutexGuard<'_, Solver<T>> {
    solver.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each array of several columns comes with their number.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Inputs {
    options: String,
    custom: Option<Py<Handle>>,
    pc_matrix: Option<Py<Handle>>,
    null_space: Option<(Array, usize)>,
    near_null: Option<(Array, usize)>,
    coordinates: Option<(Array, usize)>,
    fields: Option<Array>,
    block_sizes: Option<Array>,
}

impl Inputs {
    fn builder<T: Scalar>(&self, a: &Handle) -> Result<SolverBuilder<T>> {
        let mut builder = match a.get::<Matrix<T>>() {
            Ok(matrix) => Solver::builder(matrix),
            Err(_) => Solver::matrix_free(&a.space.context, &a.space.layout, as_operator::<T>(a)?),
        };
        builder = builder.options(&Options::from_toml(&self.options)?);
        if let Some(custom) = &self.custom {
            builder = builder.preconditioner(as_operator::<T>(custom.get())?);
        }
        if let Some(matrix) = &self.pc_matrix {
            builder = builder.pc_matrix(matrix.get().get()?);
        }
        let vectors = |given: &Option<(Array, usize)>, name| {
            let (array, count) = given.as_ref().map(|(array, count)| (array, *count)).unzip();
            Array::columns(array, &a.space, count.unwrap_or(0), name)
        };
        builder = builder.null_space(vectors(&self.null_space, "null_space")?);
        builder = builder.near_null(vectors(&self.near_null, "near_null")?);
        a.ranks().agree(self.with_hints(builder))
    }

    fn with_hints<T: Scalar>(&self, mut builder: SolverBuilder<T>) -> Result<SolverBuilder<T>> {
        if let Some((points, dimension)) = &self.coordinates {
            builder = builder.coordinates(collected(points.host()?.iter().copied())?, *dimension);
        }
        if let Some(labels) = &self.fields {
            builder = builder.fields(collected(labels.host()?.iter().copied())?);
        }
        if let Some(sizes) = &self.block_sizes {
            builder = builder.block_sizes(collected(sizes.host::<u32>()?.iter().map(|&size| size as usize))?);
        }
        Ok(builder)
    }
}

#[pyfunction]
pub fn check_options(py: Python, toml: &str) -> PyResult<()> {
    Options::from_toml(toml).map(drop).map_err(|error| exception(py, &error))
}

#[pyfunction]
pub fn build_solver(py: Python, a: &Handle, inputs: Inputs) -> PyResult<Handle> {
    typed!(a.scalar, T => {
        let mut builder = detached(py, || inputs.builder::<T>(a))?;
        // On several ranks looking would cost a collective an iteration, and the launcher handles Ctrl-C.
        if a.ranks().size() == 1 {
            builder = builder.interrupt(ctrl_c());
        }
        let solver = interruptible(py, a.ranks(), || builder.build())?;
        Ok(Handle::new(a.scalar, a.space.clone(), Arc::new(Mutex::new(solver))))
    })
}

#[pyfunction]
pub fn build_preconditioner(py: Python, a: &Handle, inputs: Inputs) -> PyResult<Handle> {
    typed!(a.scalar, T => {
        let builder = detached(py, || inputs.builder::<T>(a))?;
        let preconditioner = interruptible(py, a.ranks(), || builder.build_preconditioner())?;
        Ok(Handle::new(a.scalar, a.space.clone(), Shared(Arc::new(RwLock::new(preconditioner)))))
    })
}

#[pyfunction]
pub fn update(
    py: Python,
    solver: &Handle,
    a: Option<&Handle>,
    pc_matrix: Option<&Handle>,
    reuse: &str,
) -> PyResult<()> {
    let raise = |error| exception(py, &error);
    let reuse = match reuse {
        "keep" => Reuse::Keep,
        "refresh" => Reuse::Refresh,
        "rebuild" => Reuse::Rebuild,
        _ => return Err(raise(invalid(format!("reuse must be 'keep', 'refresh' or 'rebuild', not '{reuse}'")))),
    };
    typed!(solver.scalar, T => {
        let shared = solver.get::<SharedSolver<T>>().map_err(raise)?.clone();
        let matrix = |given: Option<&Handle>| given.map(|handle| handle.get::<Matrix<T>>().cloned()).transpose();
        let (a, pc_matrix) = (matrix(a).map_err(raise)?, matrix(pc_matrix).map_err(raise)?);
        interruptible(py, solver.ranks(), move || {
            if let (Some(a), Some(other)) = (&a, &pc_matrix)
                && (a.shape() != other.shape() || a.layout() != other.layout())
            {
                return Err(invalid("A and pc_matrix differ in their shape, or in the ranks' rows"));
            }
            let mut solver = lock(&shared);
            a.iter().try_for_each(|a| solver.update(a, if pc_matrix.is_some() { Reuse::Keep } else { reuse }))?;
            pc_matrix.iter().try_for_each(|matrix| solver.update_pc_matrix(matrix, reuse))
        })
    })
}

#[pyfunction]
pub fn set_tolerances(py: Python, solver: &Handle, rtol: f64, atol: f64) -> PyResult<()> {
    detached(py, || typed!(solver.scalar, T => lock::<T>(solver.get()?).set_tolerances(rtol, atol)))
}

#[pyfunction]
pub fn refresh(py: Python, preconditioner: &Handle, a: &Handle) -> PyResult<()> {
    detached(py, || {
        typed!(a.scalar, T => {
            preconditioner.get::<Shared<T>>()?.0.write().unwrap_or_else(PoisonError::into_inner).refresh(a.get()?)
        })
    })
}

#[pyfunction]
pub fn notes(py: Python, preconditioner: &Handle) -> PyResult<Vec<String>> {
    detached(py, || {
        typed!(preconditioner.scalar, T => {
            Ok(preconditioner.get::<Shared<T>>()?.0.read().unwrap_or_else(PoisonError::into_inner).notes())
        })
    })
}
