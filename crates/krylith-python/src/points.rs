//! One field of a grid reduction, and its results.

use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::errors::{refusal, require};
use crate::lent::Lent;
use crate::package::tuple;
use krylith::Result;
use krylith::grid::{Batch, Field, Statistic, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyTuple};
use std::hash::{Hash, Hasher};
use std::ops::Range;

/// Evaluates an expression for a type that reductions take or give.
macro_rules! element {
    ($dtype:expr, $T:ident => $body:expr) => {
        typed!($dtype, $T => $body;
            'i' 1 i8, 'u' 1 u8, 'i' 2 i16, 'u' 2 u16, 'i' 4 i32, 'u' 4 u32, 'i' 8 i64, 'u' 8 u64)
    };
}
pub(crate) use element;

/// The keywords of `reduce` that hold for every field.
pub struct Keywords<'a, 'py> {
    pub weights: Option<&'a Bound<'py, PyAny>>,
    pub ghosts: &'a Bound<'py, PyAny>,
    pub elementwise: bool,
    pub dtype: Option<&'a Bound<'py, PyAny>>,
}

/// What a field is, whatever its values.
struct Form {
    element: Dtype,
    /// Slowest index first.
    shape: Vec<usize>,
    owned: Vec<Range<usize>>,
    /// The type that the weights are converted to, which is one of integers only if the field's is too.
    weight: Option<Dtype>,
    replicated: bool,
    elementwise: bool,
}

/// A field's arrays, in one order, and room for its results.
pub struct Points<'py> {
    form: Form,
    values: Dense<'py>,
    weights: Option<Dense<'py>>,
    results: Vec<Dense<'py>>,
}

/// The box that is left inside the ghosts.
fn owned_box(values: &Dense, ghosts: &Bound<PyAny>) -> PyResult<Vec<Range<usize>>> {
    let sides = &values.shape;
    let widths: Option<Vec<usize>> = match ghosts.extract::<usize>() {
        _ if ghosts.is_instance_of::<PyBool>() => None,
        Ok(width) => Some(vec![width; sides.len()]),
        Err(_) if ghosts.is_instance_of::<PyInt>() => None,
        Err(_) => ghosts.extract().ok(),
    };
    let Some(widths) = widths.filter(|widths| sides.is_empty() || widths.len() == sides.len()) else {
        return Err(refusal!("ghosts must be a width, or one for each of the {} dimensions", sides.len()));
    };
    let inner = |(&side, width): (&usize, usize)| {
        let width = if values.len() == 0 { 0 } else { width };
        require!(width <= side / 2, "an array of shape {} has no room for ghosts of {ghosts}", tuple(sides));
        Ok(width..side - width)
    };
    sides.iter().zip(widths).map(inner).collect()
}

impl<'py> Points<'py> {
    pub fn new(given: &Bound<'py, PyAny>, statistics: &[Statistic], keywords: &Keywords<'_, 'py>) -> PyResult<Self> {
        let Keywords { weights, ghosts, elementwise, dtype } = *keywords;
        let mut values = Dense::placed(given, None)?;
        if values.dtype == Dtype::BOOL {
            values.dtype = Dtype::UINT8;
        }
        let mut owned = owned_box(&values, ghosts)?;
        let weights = weights.map(|weights| Dense::placed(weights, None)).transpose()?;
        if let Some(weights) = &weights {
            require!(matches!(weights.dtype.0, 'b' | 'i' | 'u' | 'f'), "the weights must be real");
            require!(
                weights.shape == values.shape,
                "the weights have the shape {}, but the field has {}",
                tuple(&weights.shape),
                tuple(&values.shape)
            );
        }
        let element = values.dtype;
        require!(element.is_element(), "{} is not supported in reductions", values.dtype_object()?);

        // The order of the points does not matter, so Fortran's needs no copy.
        let order = if values.is_in(Order::Fortran) && !elementwise { Order::Fortran } else { Order::C };
        let mut shape = values.shape.clone();
        if order == Order::Fortran {
            shape.reverse();
            owned.reverse();
        }
        let replicated = shape.is_empty();
        let elementwise = elementwise && !replicated;
        let weight = weights.as_ref().map(|weights| match weights.dtype {
            Dtype::BOOL if element.is_integer() => Dtype::UINT8,
            given if element.is_integer() && given.is_integer() => given,
            _ => Dtype::FLOAT64,
        });
        let form = Form { element, shape, owned, weight, replicated, elementwise };
        let room = |&statistic| form.room(given.py(), statistic, dtype);
        Ok(Points {
            results: statistics.iter().map(room).collect::<PyResult<_>>()?,
            form,
            values: values.cast(element, order)?,
            weights: weights.zip(weight).map(|(weights, dtype)| weights.cast(dtype, order)).transpose()?,
        })
    }

    pub fn lend(&self) -> PyResult<Lending<'_>> {
        let lend_result = |result| Ok((Dense::lend(result)?, result.dtype));
        Ok(Lending {
            form: &self.form,
            values: self.values.lend()?,
            weights: self.weights.as_ref().map(Dense::lend).transpose()?,
            results: self.results.iter().map(lend_result).collect::<PyResult<_>>()?,
        })
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Takes in what must be alike on all ranks.
    pub fn hash(&self, sum: &mut impl Hasher) {
        (self.form.element, self.form.weight.map(Dtype::is_integer), self.form.replicated).hash(sum);
        self.results.iter().for_each(|result| result.shape.hash(sum));
    }

    /// A result for one statistic, or else a tuple.
    pub fn results(&self, is_single: bool) -> PyResult<Bound<'py, PyAny>> {
        let py = self.values.py();
        let mut results = self.results.iter().map(|result| match self.form.elementwise {
            true => Ok(result.object.clone()),
            false => result.object.get_item(0),
        });
        match is_single.then(|| results.next()).flatten() {
            Some(only) => only,
            None => Ok(PyTuple::new(py, results.collect::<PyResult<Vec<_>>>()?)?.into_any()),
        }
    }
}

impl Form {
    /// The widest type of the result's kind.
    fn result_type(&self, statistic: Statistic) -> Dtype {
        let Form { element, weight, .. } = *self;
        let has_whole_weights = weight.is_none_or(Dtype::is_integer);
        match statistic {
            Statistic::Count if has_whole_weights => Dtype::INT64,
            Statistic::Minimum | Statistic::Maximum if element.is_integer() => Dtype(element.0, 8),
            Statistic::Sum if element.is_integer() && has_whole_weights => Dtype(element.0, 8),
            Statistic::Sum | Statistic::Mean if element.is_complex() => Dtype::COMPLEX128,
            _ => Dtype::FLOAT64,
        }
    }

    fn room<'py>(&self, py: Python<'py>, statistic: Statistic, wanted: Option<&Bound<PyAny>>) -> PyResult<Dense<'py>> {
        let mut dtype = self.result_type(statistic);
        if let Some((wanted, object)) = wanted.map(Dtype::named).transpose()? {
            require!(wanted.is_element(), "{object} is not supported in reductions");
            dtype = wanted;
        }
        match self.elementwise {
            true => Dense::zeros(py, &self.owned.iter().map(Range::len).collect::<Vec<_>>(), dtype, Order::C, None),
            false => Dense::zeros(py, &[1], dtype, Order::C, None),
        }
    }
}

/// [`Points`] without the GIL.
pub struct Lending<'a> {
    form: &'a Form,
    values: Lent<'a>,
    weights: Option<Lent<'a>>,
    results: Vec<(Lent<'a>, Dtype)>,
}

pub trait AnyField {
    fn add_to<'a>(&'a self, batch: Batch<'a>, statistics: &[Statistic]) -> Batch<'a>;
}

impl<T> AnyField for Field<'_, T> {
    fn add_to<'a>(&'a self, batch: Batch<'a>, statistics: &[Statistic]) -> Batch<'a> {
        batch.statistics(self, statistics)
    }
}

impl<'a> Lending<'a> {
    pub fn field(&self, context: &'a krylith::Context) -> Result<Box<dyn AnyField + 'a>> {
        let Form { element, shape, owned, weight, replicated, elementwise } = self.form;
        element!(*element, T => {
            let mut field = Field::in_box(context, self.values.host::<T>()?, shape, owned);
            if let Some((weights, dtype)) = self.weights.as_ref().zip(*weight) {
                field = element!(dtype, W => field.weighted(Field::in_box(context, weights.host::<W>()?, shape, owned)));
            }
            field = if *replicated { field.replicated() } else { field };
            Ok(Box::new(if *elementwise { field.elementwise() } else { field }))
        })
    }

    pub fn store(&mut self, values: &mut impl Iterator<Item = Value>) -> Result<()> {
        for (array, dtype) in &mut self.results {
            element!(*dtype, T => {
                for (slot, value) in array.host_mut::<T>()?.iter_mut().zip(&mut *values) {
                    *slot = value.to()?;
                }
            });
        }
        Ok(())
    }
}
