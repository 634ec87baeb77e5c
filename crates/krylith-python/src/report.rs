//! The library's report, from which the package's `Report` takes each attribute when it is first read.

use crate::package::python;
use krylith::Reason;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, intern};
use serde_json::json;

#[pyclass(frozen, module = "krylith._native")]
struct Source(krylith::Report);

/// As a `Report` of the package.
pub fn wrapped(py: Python<'_>, report: krylith::Report) -> PyResult<Bound<'_, PyAny>> {
    let class = python!(py, "krylith._report", "Report");
    let empty = class.call_method1(intern!(py, "__new__"), (&class,))?;
    empty.getattr(intern!(py, "__dict__"))?.set_item(intern!(py, "_source"), Source(report))?;
    Ok(empty)
}

/// As in the report's JSON.
pub fn reason_name(reason: Reason) -> String {
    json!(reason).as_str().unwrap_or_default().into()
}

#[pymethods]
impl Source {
    fn field<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let report = &self.0;
        let finite = |number: &f64| number.is_finite();
        let or_nan = |number: f64| if number.is_finite() { number } else { f64::NAN };
        let nested = |value: serde_json::Value| python!(py, "json", "loads").call1((value.to_string(),));
        match name {
            "converged" => report.converged().into_bound_py_any(py),
            "reason" => reason_name(report.reason()).into_bound_py_any(py),
            "iterations" => report.iterations().into_bound_py_any(py),
            "relative_residual" => or_nan(report.relative_residual()).into_bound_py_any(py),
            "scaled_residual" => report.scaled_residual().filter(finite).into_bound_py_any(py),
            "error_estimate" => report.error_estimate().filter(finite).into_bound_py_any(py),
            "method" => report.method().into_bound_py_any(py),
            "preconditioner" => report.preconditioner().into_bound_py_any(py),
            "device" => report.device().into_bound_py_any(py),
            "ranks" => report.ranks().into_bound_py_any(py),
            "threads" => report.threads().into_bound_py_any(py),
            "levels" => report.levels().into_bound_py_any(py),
            "setup_seconds" => report.setup_seconds().into_bound_py_any(py),
            "solve_seconds" => report.solve_seconds().into_bound_py_any(py),
            "flops" => report.flops().into_bound_py_any(py),
            "bytes" => report.bytes().into_bound_py_any(py),
            "notes" => report.notes().into_bound_py_any(py),
            "options" => report.options().into_bound_py_any(py),
            "hierarchy" => nested(json!(report.hierarchy())),
            "stages" => nested(json!(report.stages())),
            "history" => {
                let history: Vec<f64> = report.history().iter().copied().map(or_nan).collect();
                python!(py, "numpy", "array").call1((history, "float64"))
            }
            "_summary" => report.to_string().into_bound_py_any(py),
            _ => Err(PyAttributeError::new_err(format!("a report has no {name}"))),
        }
    }
}
