//! A matrix with all that a caller can give besides b: what solvers and preconditioners are built from.

use crate::calls::{Size, call};
use crate::context::{Context, Place, Space};
use crate::dense::Dense;
use crate::dtype::Dtype;
use crate::errors::{OrRaise, require};
use crate::matrix::Copied;
use crate::operand::{Operand, gpu_for, scipys_format};
use crate::options::{Entry, entries, options};
use crate::package::python;
use crate::preconditioner::Preconditioner;
use crate::python_operator::PythonOperator;
use crate::ranks::{everywhere, require_alike, together};
use krylith::memory::collected;
use krylith::{Device, Options, Scalar, Solver, SolverBuilder, Vector};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::sync::Arc;

type Given<'py> = Option<Bound<'py, PyAny>>;

/// The keywords of `Solver`.
#[derive(Default)]
pub struct Settings<'py> {
    pub m: Given<'py>,
    pub pc_matrix: Given<'py>,
    null_space: Given<'py>,
    near_null: Given<'py>,
    coordinates: Given<'py>,
    gradient: Given<'py>,
    fields: Given<'py>,
    block_sizes: Given<'py>,
    dtype: Given<'py>,
    options: Given<'py>,
    pub place: Place<'py>,
    /// The rest, which are options.
    keywords: Vec<Entry<'py>>,
}

impl<'py> Settings<'py> {
    pub fn new(given: &Bound<'py, PyDict>) -> PyResult<Self> {
        let mut settings = Settings::default();
        for (key, value) in entries(given)? {
            let slot = match key.to_str()? {
                "M" => &mut settings.m,
                "pc_matrix" => &mut settings.pc_matrix,
                "null_space" => &mut settings.null_space,
                "near_null" => &mut settings.near_null,
                "coordinates" => &mut settings.coordinates,
                "gradient" => &mut settings.gradient,
                "fields" => &mut settings.fields,
                "block_sizes" => &mut settings.block_sizes,
                "dtype" => &mut settings.dtype,
                "options" => &mut settings.options,
                "device" => &mut settings.place.device,
                "threads" => &mut settings.place.threads,
                "comm" => &mut settings.place.comm,
                _ => {
                    settings.keywords.push((key, value));
                    continue;
                }
            };
            *slot = Some(value);
        }
        Ok(settings)
    }

    /// The native part of M, if that is a `Preconditioner`.
    fn own_preconditioner(&self) -> PyResult<Option<Bound<'py, Preconditioner>>> {
        let Some(m) = &self.m else { return Ok(None) };
        Ok(m.getattr_opt(intern!(m.py(), "_krylith"))?.and_then(|native| native.cast_into().ok()))
    }

    fn options(&mut self, a: &Bound<'py, PyAny>) -> PyResult<Options> {
        let mut options = options(self.options.as_ref(), std::mem::take(&mut self.keywords))?;
        if self.place.comm.is_none() && self.coordinates.is_none() && scipys_format(a)?.is_none() {
            let block = a.getattr_opt("blocksize")?.and_then(|block| block.extract::<[usize; 2]>().ok());
            let square = block.filter(|[height, width]| height == width && *height > 1);
            options.block_size = options.block_size.or(square.map(|[height, _]| height));
        }
        Ok(options)
    }
}

/// The caller's arguments, with the place and the scalar type that they lead to.
pub struct Request<'py> {
    pub context: Bound<'py, Context>,
    pub scalar: Dtype,
    pub settings: Settings<'py>,
    pub a: Operand<'py>,
    m: Option<Operand<'py>>,
    own: Option<Bound<'py, Preconditioner>>,
    pc_matrix: Option<Operand<'py>>,
    gradient: Option<Operand<'py>>,
    options: Options,
}

/// What a solver or a preconditioner keeps of its inputs.
pub struct System<T> {
    pub space: Space,
    /// That of its largest operator.
    pub size: Size,
    /// `None` for a `LinearOperator`.
    pub a: Option<Copied<T>>,
    pub pc_matrix: Option<Copied<T>>,
    pub python_operators: Vec<Arc<Py<PyAny>>>,
}

/// The settings that can follow from the form and the place of the caller's arrays, which a copy lacks.
pub struct Implied {
    scalar: Dtype,
    device: Device,
    block_size: Option<usize>,
}

impl Implied {
    pub fn settings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let settings = PyDict::new(py);
        settings.set_item("dtype", self.scalar.object(py)?)?;
        settings.set_item("device", (self.device != Device::Cpu).then(|| self.device.to_string()))?;
        settings.set_item("block_size", self.block_size)?;
        Ok(settings)
    }
}

impl<'py> Request<'py> {
    /// `b` is to be solved for, and so decides the type and the device too. Collective.
    pub fn new(a: &Bound<'py, PyAny>, b: Option<&Bound<'py, PyAny>>, mut settings: Settings<'py>) -> PyResult<Self> {
        let py = a.py();
        settings.place.gpu = gpu_for(a, b)?;
        let own = settings.own_preconditioner()?;
        let context = match own.as_ref().and_then(|own| own.get().context_for(py, &settings.place)) {
            Some(context) => context,
            None => settings.place.context(py)?,
        };
        let ranks = context.get().0.communicator();
        let mut request = together(py, ranks, || {
            let options = settings.options(a)?;
            let a = Operand::new(a, "A")?;
            let m = settings.m.as_ref().map(|m| Operand::new(m, "M")).transpose()?;
            let pc_matrix = settings.pc_matrix.as_ref().map(|given| Operand::new(given, "pc_matrix")).transpose()?;
            let gradient = settings.gradient.as_ref().map(|given| Operand::new(given, "gradient")).transpose()?;
            let is_part = settings.place.comm.is_some();
            require!(is_part || a.rows == a.columns, "A must be square, but has the shape {}", a.shape());
            let of_b = b.map(|b| Dense::new(b)?.number_type()).transpose()?;
            let mut scalar = Dtype::holding([a.number_type()?].into_iter().chain(of_b));
            for other in m.iter().chain(&pc_matrix).chain(&gradient) {
                let what = other.what;
                require!(other.rows == a.rows, "{what} has the shape {}, but A has {}", other.shape(), a.shape());
                if other.is_complex()? {
                    scalar = scalar.complex();
                }
            }
            if let Some(dtype) = &settings.dtype {
                scalar = Dtype::holding([Dtype::number(dtype)?].into_iter());
            }
            Ok(Request { context: context.clone(), scalar, settings, a, m, own, pc_matrix, gradient, options })
        })?;
        request.scalar = request.scalar.common(py, ranks)?;
        Ok(request)
    }

    pub fn implied(&self) -> Implied {
        Implied { scalar: self.scalar, device: self.context.get().0.device(), block_size: self.options.block_size }
    }

    /// Copies all into the library. Collective.
    pub fn system<T: Scalar>(&self) -> PyResult<(System<T>, SolverBuilder<T>)> {
        let context = &self.context.get().0;
        let (mut system, mut builder) = self.with_a()?;
        builder = builder.options(&self.options);
        if let Some(given) = &self.pc_matrix {
            let copied = system.pc_matrix.insert(Copied::new(context, given)?);
            builder = builder.pc_matrix(&copied.matrix);
            system.size = system.size.max(copied.size);
        }
        if let Some(m) = &self.m {
            builder = self.with_m(m, &mut system, builder)?;
        }
        builder = builder.null_space(self.vectors(&system.space, &self.settings.null_space, "null_space")?);
        builder = builder.near_null(self.vectors(&system.space, &self.settings.near_null, "near_null")?);
        let py = self.context.py();
        let ranks = context.communicator();
        let points = together(py, ranks, || self.points())?;
        require_alike(py, ranks, "the number of gradients", self.gradient.iter().len())?;
        if let Some(given) = &self.gradient {
            let Copied { matrix, size, .. } = Copied::new(context, given)?;
            builder = builder.gradient(&matrix);
            system.size = system.size.max(size);
        }
        let builder = together(py, ranks, || self.with_hints(builder, points))?;
        Ok((system, builder))
    }

    fn with_a<T: Scalar>(&self) -> PyResult<(System<T>, SolverBuilder<T>)> {
        let context = &self.context.get().0;
        let system = |space, size, a, python_operators| System { space, size, a, pc_matrix: None, python_operators };
        if self.a.has_entries() {
            let a = Copied::new(context, &self.a)?;
            let builder = Solver::builder(&a.matrix);
            return Ok((system(Space::of(&a.matrix), a.size, Some(a), Vec::new()), builder));
        }
        let a = PythonOperator::new(context, &self.a)?;
        let system = system(a.space.clone(), Size::new(context, self.a.rows), None, vec![a.object.clone()]);
        let builder = Solver::matrix_free(context, &system.space.layout, a);
        Ok((system, builder))
    }

    fn with_m<T: Scalar>(
        &self,
        m: &Operand,
        system: &mut System<T>,
        builder: SolverBuilder<T>,
    ) -> PyResult<SolverBuilder<T>> {
        let context = &self.context.get().0;
        // A `Preconditioner` is applied without Python, if it has the solver's place and type.
        if let Some(own) = self.own.as_ref().map(Bound::get)
            && let Some(shared) = own.shared::<T>(&self.context)
        {
            system.size = system.size.max(own.size);
            return Ok(builder.preconditioner(shared));
        }
        if m.has_entries() {
            let m = Copied::<T>::new(context, m)?;
            system.size = system.size.max(m.size);
            return Ok(builder.preconditioner(m.matrix));
        }
        let m = PythonOperator::new(context, m)?;
        system.python_operators.push(m.object.clone());
        Ok(builder.preconditioner(m))
    }

    fn vectors<T: Scalar>(&self, space: &Space, given: &Given<'py>, what: &str) -> PyResult<Vec<Vector<T>>> {
        let py = self.context.py();
        let ranks = space.ranks();
        if everywhere(py, ranks, given.is_none())? {
            return Ok(Vec::new());
        }
        let read = |given| Dense::new(given)?.into_columns(space, self.scalar, what);
        let array = together(py, ranks, || given.as_ref().map(read).transpose())?;
        let count = array.as_ref().map_or(0, Dense::columns);
        require_alike(py, ranks, &format!("the number of columns of {what}"), count)?;
        let Some(array) = array.filter(|_| count > 0) else { return Ok(Vec::new()) };
        let items = array.lend()?;
        call(py, Size::new(&space.context, array.len()), || items.copies(space, 0..count, what))
    }

    fn points(&self) -> PyResult<Option<Dense<'py>>> {
        let read = |given| Dense::new(&python!(self.context.py(), "krylith._arrays", "as_points").call1((given,))?);
        self.settings.coordinates.as_ref().map(read).transpose()
    }

    fn with_hints<T: Scalar>(
        &self,
        mut builder: SolverBuilder<T>,
        points: Option<Dense>,
    ) -> PyResult<SolverBuilder<T>> {
        let py = self.context.py();
        let counts = |given, what| Dense::new(&python!(py, "krylith._arrays", "as_counts").call1((given, what))?);
        if let Some(points) = points {
            builder = builder.coordinates(items(&points, |position: f64| position)?, points.columns());
        }
        if let Some(given) = &self.settings.fields {
            builder = builder.fields(items(&counts(given, "fields")?, |label: u32| label)?);
        }
        if let Some(given) = &self.settings.block_sizes {
            builder = builder.block_sizes(items(&counts(given, "block_sizes")?, |size: u32| size as usize)?);
        }
        Ok(builder)
    }
}

fn items<I: bytemuck::Pod, N>(array: &Dense, convert: fn(I) -> N) -> PyResult<Vec<N>> {
    array.lend()?.host().and_then(|items| collected(items.iter().copied().map(convert))).or_raise(array.py())
}
