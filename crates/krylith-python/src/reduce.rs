//! Grid reductions over NumPy arrays.

use crate::calls::{Size, call};
use crate::context::Context;
use crate::dense::is_ndarray;
use crate::errors::{OrRaise, require};
use crate::points::{Keywords, Points};
use crate::ranks::{require_alike, together};
use krylith::Result;
use krylith::grid::{Batch, Statistic};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The caller's arguments, checked and converted.
struct Request<'py> {
    statistics: Vec<Statistic>,
    /// Those of a mapping.
    keys: Option<Vec<Bound<'py, PyAny>>>,
    fields: Vec<Points<'py>>,
}

impl<'py> Request<'py> {
    fn new(field: &Bound<'py, PyAny>, statistics: &Bound<'py, PyAny>, keywords: &Keywords<'_, 'py>) -> PyResult<Self> {
        let parse = |name: &Bound<PyAny>| name.extract::<&str>()?.parse().or_raise(field.py());
        let statistics: Vec<Statistic> = match statistics.is_instance_of::<PyString>() {
            true => vec![parse(statistics)?],
            false => statistics.try_iter()?.map(|name| parse(&name?)).collect::<PyResult<_>>()?,
        };
        let points = |values: &Bound<'py, PyAny>| Points::new(values, &statistics, keywords);
        if is_ndarray(field)? || !field.is_instance_of::<PyMapping>() {
            return Ok(Request { keys: None, fields: vec![points(field)?], statistics });
        }
        let keys: Vec<_> = field.try_iter()?.collect::<PyResult<_>>()?;
        let fields = keys.iter().map(|key| points(&field.get_item(key)?)).collect::<PyResult<_>>()?;
        Ok(Request { keys: Some(keys), fields, statistics })
    }

    /// An empty array is float64 unless told otherwise, so ranks differ more easily than in a typed language.
    fn checksum(&self) -> u32 {
        let mut sum = DefaultHasher::new();
        self.statistics.hash(&mut sum);
        self.keys.iter().flatten().for_each(|key| format!("{key:?}").hash(&mut sum));
        self.fields.iter().for_each(|points| points.hash(&mut sum));
        sum.finish() as u32
    }

    /// Fills the results. False on ranks that get none.
    fn run(&self, py: Python, context: &krylith::Context, root: Option<usize>) -> PyResult<bool> {
        let statistics = &self.statistics;
        let points = self.fields.iter().map(Points::len).sum();
        let mut lent: Vec<_> = self.fields.iter().map(Points::lend).collect::<PyResult<_>>()?;
        call(py, Size::new(context, points), || {
            let fields: Vec<_> = lent.iter().map(|each| each.field(context)).collect::<Result<_>>()?;
            let batch = fields.iter().fold(Batch::new(), |batch, field| field.add_to(batch, statistics));
            let values = root.map_or_else(|| batch.run().map(Some), |root| batch.run_to(root))?;
            let Some(mut values) = values.map(Vec::into_iter) else { return Ok(false) };
            lent.iter_mut().try_for_each(|each| each.store(&mut values)).map(|()| true)
        })
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn reduce<'py>(
    context: &Context,
    field: &Bound<'py, PyAny>,
    statistics: &Bound<'py, PyAny>,
    weights: Option<&Bound<'py, PyAny>>,
    ghosts: &Bound<'py, PyAny>,
    elementwise: bool,
    dtype: Option<&Bound<'py, PyAny>>,
    root: Option<i64>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = field.py();
    let ranks = context.0.communicator();
    let request = together(py, ranks, || {
        if let Some(root) = root {
            require!((0..ranks.size() as i64).contains(&root), "there is no rank {root}");
        }
        Request::new(field, statistics, &Keywords { weights, ghosts, elementwise, dtype })
    })?;
    if ranks.size() > 1 {
        let what = "the statistics, or the fields' names, order, types or shapes (by checksum)";
        require_alike(py, ranks, what, request.checksum() as usize)?;
    }
    if !request.run(py, &context.0, root.map(|root| root as usize))? {
        return Ok(None);
    }
    let is_single = statistics.is_instance_of::<PyString>();
    let Some(keys) = &request.keys else { return request.fields[0].results(is_single).map(Some) };
    let all = PyDict::new(py);
    for (key, points) in keys.iter().zip(&request.fields) {
        all.set_item(key, points.results(is_single)?)?;
    }
    Ok(Some(all.into_any()))
}
