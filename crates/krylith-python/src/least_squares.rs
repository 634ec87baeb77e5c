//! `lstsq`, `lsqr` and `lsmr`.

use crate::calls::{Size, attached, attempt, call};
use crate::context::{Place, Space};
use crate::dense::{Dense, Order};
use crate::dtype::{Dtype, typed};
use crate::errors::{OrRaise, exception, require};
use crate::interrupt::ctrl_c;
use crate::matrix::Copied;
use crate::operand::{Operand, gpu_for, gpu_holding};
use crate::package::{python, tuple};
use crate::ranks::{require_alike, together};
use crate::report;
use krylith::{
    Complex, Context, ErrorKind, Layout, LeastSquares, LeastSquaresOptions, LsqrOptions, LsqrReport, Matrix, Op,
    Operator, Result, Scalar, Vector,
};
use pyo3::prelude::*;
use std::ffi::CString;
use std::ops::ControlFlow;

type Given<'py> = Option<Bound<'py, PyAny>>;

/// A system's arguments, with the place and the scalar type that they lead to.
struct System<'py> {
    context: Context,
    a: Operand<'py>,
    b: Dense<'py>,
    x0: Option<Dense<'py>>,
    scalar: Dtype,
}

impl<'py> System<'py> {
    /// `place` has the device, the threads and the communicator. Collective.
    fn new(a: &Bound<'py, PyAny>, b: &Bound<'py, PyAny>, x0: Given<'py>, place: [Given<'py>; 3]) -> PyResult<Self> {
        let py = a.py();
        let [device, threads, comm] = place;
        let context = Place { device, threads, comm, gpu: gpu_for(a, Some(b))? }.context(py)?.get().0.clone();
        let ranks = context.communicator();
        let mut system = together(py, ranks, || {
            let a = Operand::new(a, "A")?;
            require!(
                a.has_entries() || ranks.size() == 1,
                "with comm, A must be a matrix with entries, not a LinearOperator"
            );
            let b = Dense::new(b)?;
            let x0 = x0.map(|x0| Dense::placed(&x0, b.gpu)).transpose()?;
            let of_x0 = x0.as_ref().map(Dense::number_type).transpose()?;
            let scalar = Dtype::holding([a.number_type()?, b.number_type()?].into_iter().chain(of_x0));
            Ok(System { context: context.clone(), a, b, x0, scalar })
        })?;
        system.scalar = system.scalar.common(py, ranks)?;
        Ok(system)
    }
}

/// Where b and x live.
#[derive(Clone)]
struct Spaces {
    rows: Space,
    columns: Space,
}

impl Spaces {
    fn of<T: Scalar>(a: &Matrix<T>) -> Self {
        Spaces {
            rows: Space::of(a),
            columns: Space { context: a.context().clone(), layout: a.column_layout().clone() },
        }
    }
}

/// The package's keywords of `lstsq`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    damp: f64,
    rtol: Option<f64>,
    max_iters: Option<usize>,
    pc: String,
    memory_budget_mb: Option<usize>,
}

impl Keywords {
    fn options(self) -> Result<LeastSquaresOptions> {
        let mut options = LeastSquaresOptions::default();
        options.damp = self.damp;
        options.rtol = self.rtol;
        options.max_iters = self.max_iters.unwrap_or(options.max_iters);
        options.pc = self.pc.parse()?;
        options.memory_budget_mb = self.memory_budget_mb.unwrap_or(options.memory_budget_mb);
        Ok(options)
    }
}

#[pyfunction]
pub fn lstsq<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    keywords: Keywords,
    place: [Given<'py>; 3],
) -> PyResult<Verified<'py>> {
    let system = System::new(a, b, None, place)?;
    let options = together(a.py(), system.context.communicator(), || keywords.options().or_raise(a.py()))?;
    match (system.a.has_entries(), system.scalar.is_complex()) {
        (true, _) => typed!(system.scalar, T => with_entries::<T>(system, &options)),
        (false, true) => with_operator::<Complex<f64>>(system, &options),
        (false, false) => with_operator::<f64>(system, &options),
    }
}

/// x and the report.
type Verified<'py> = [Bound<'py, PyAny>; 2];

fn with_entries<'py, T: Scalar>(system: System<'py>, options: &LeastSquaresOptions) -> PyResult<Verified<'py>> {
    let Copied { matrix, size, .. } = Copied::<T>::new(&system.context, &system.a)?;
    verified(system.b, &Spaces::of(&matrix), size, || LeastSquares::new(&matrix, options))
}

fn with_operator<'py, T: Scalar<Double = T>>(
    system: System<'py>,
    options: &LeastSquaresOptions,
) -> PyResult<Verified<'py>> {
    let System { context, a, b, .. } = system;
    let operator = Rectangular::new(&context, &a)?;
    let spaces = operator.spaces.clone();
    let size = Size::new(&context, a.rows + a.columns);
    verified(b, &spaces, size, || LeastSquares::<T>::from_operator(&context, operator, options))
}

fn verified<'py, T: Scalar>(
    b: Dense<'py>,
    Spaces { rows, columns }: &Spaces,
    size: Size,
    solver: impl FnOnce() -> Result<LeastSquares<T>> + Send,
) -> PyResult<Verified<'py>> {
    let py = b.py();
    let scalar = Dtype::of::<T>();
    let (b, x) = together(py, rows.ranks(), || {
        let b = b.into_columns(rows, scalar, "b")?;
        let x = Dense::zeros(py, &[&[columns.rows()], &b.shape[1..]].concat(), scalar, Order::Fortran, b.gpu)?;
        Ok((b, x))
    })?;
    let count = b.columns();
    require_alike(py, rows.ranks(), "the number of columns of the right-hand sides", count)?;
    let loads = b.lend()?;
    let mut items = x.lend()?;
    let outcome = attempt(py, size.times(count), || {
        let mut solver = solver()?.with_interrupt(ctrl_c(size));
        let mut solutions = Vector::zero_columns(&columns.context, &columns.layout, count, "the solutions")?;
        let outcome = solver.solve_many(&loads.copies(rows, 0..count, "the right-hand sides")?, &mut solutions);
        items.store(columns, 0, &solutions).and(outcome)
    })?;
    let report = outcome.or_else(|error| {
        let raised = exception(py, &error);
        if matches!(error.kind(), ErrorKind::NotSolved(_)) {
            raised.value(py).setattr("x", &x.object)?;
        }
        Err(raised)
    })?;
    if let Some(warning) = report.warning() {
        PyErr::warn(py, &python!(py, "krylith._errors", "PrecisionWarning"), &CString::new(warning)?, 2)?;
    }
    Ok([x.object, report::wrapped(py, report)?])
}

/// A `LinearOperator` of any shape, in one process.
struct Rectangular {
    object: Py<PyAny>,
    spaces: Spaces,
    gpu: Option<usize>,
}

impl Rectangular {
    fn new(context: &Context, a: &Operand) -> PyResult<Self> {
        let py = a.object.py();
        let ranks = context.communicator();
        let space = |len| Layout::even(ranks, len, 1).map(|layout| Space { context: context.clone(), layout });
        let spaces = Spaces { rows: space(a.rows).or_raise(py)?, columns: space(a.columns).or_raise(py)? };
        let gpu = gpu_holding(&a.object)?.map(|current| context.device_index().unwrap_or(current));
        Dense::zeros(py, &[0], Dtype::FLOAT64, Order::Fortran, gpu)?.require_reach(context, "A")?;
        Ok(Rectangular { object: a.object.clone().unbind(), spaces, gpu })
    }

    fn apply_in_python<T: Scalar>(&self, py: Python, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> PyResult<()> {
        let Spaces { rows, columns } = &self.spaces;
        let (method, from, to) = if op == Op::Plain { ("matvec", columns, rows) } else { ("rmatvec", rows, columns) };
        // A new one each time: an operator may keep its argument.
        let argument = Dense::zeros(py, &[from.rows()], Dtype::of::<T>(), Order::Fortran, self.gpu)?;
        argument.lend()?.store(from, 0, std::slice::from_ref(x)).or_raise(py)?;
        let image = argument.on_its_device(|| self.object.bind(py).call_method1(method, (&argument.object,)))?;
        let image = Dense::placed(&image, self.gpu)?.converted(Dtype::of::<T>(), "the result of A")?;
        require!(image.len() == to.rows(), "the result of A has {} entries, not {}", image.len(), to.rows());
        image.lend()?.read(to, 0, |image| y.copy_from(image)).or_raise(py)
    }
}

impl<T: Scalar> Operator<T> for Rectangular {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_op(Op::Plain, x, y)
    }

    fn domain(&self) -> Option<&Layout> {
        Some(&self.spaces.columns.layout)
    }

    fn range(&self) -> Option<&Layout> {
        Some(&self.spaces.rows.layout)
    }

    /// Least squares asks for no plain transpose.
    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        attached(|py| self.apply_in_python(py, op, x, y))
    }
}

/// The package's arguments of `lsqr` and `lsmr`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Rules {
    is_lsmr: bool,
    damp: f64,
    atol: f64,
    btol: f64,
    conlim: f64,
    max_iters: Option<usize>,
    one_pass: bool,
    wants_variances: bool,
    /// Is called with the `State` after each iteration.
    log: Option<Py<PyAny>>,
}

/// As `State` in the package.
type State = (u8, usize, f64, f64, f64, f64, f64, f64);

fn state(report: &LsqrReport) -> State {
    (
        report.stop as u8,
        report.iterations,
        report.residual_norm,
        report.damped_residual_norm,
        report.matrix_norm,
        report.condition,
        report.normal_residual_norm,
        report.solution_norm,
    )
}

/// x, the last state, the words for its stop, and the variances.
type Iterated<'py> = (Bound<'py, PyAny>, State, String, Bound<'py, PyAny>);

/// LSQR or LSMR, in double precision as SciPy's are.
#[pyfunction]
pub fn bidiagonalise<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    x0: Given<'py>,
    rules: Rules,
    place: [Given<'py>; 3],
) -> PyResult<Iterated<'py>> {
    let system = System::new(a, b, x0, place)?;
    if system.scalar.is_complex() { iterated::<Complex<f64>>(system, &rules) } else { iterated::<f64>(system, &rules) }
}

fn iterated<'py, T: Scalar>(system: System<'py>, rules: &Rules) -> PyResult<Iterated<'py>> {
    let System { context, a, b, x0, .. } = system;
    let py = b.py();
    let scalar = Dtype::of::<T>();
    let (spaces, size, operator): (_, _, Box<dyn Operator<T>>) = if a.has_entries() {
        let Copied { matrix, size, .. } = Copied::<T>::new(&context, &a)?;
        (Spaces::of(&matrix), size, Box::new(matrix))
    } else {
        let operator = Rectangular::new(&context, &a)?;
        (operator.spaces.clone(), Size::new(&context, a.rows + a.columns), Box::new(operator))
    };
    let Spaces { rows, columns } = &spaces;
    let (b, x, variances) = together(py, rows.ranks(), || {
        let vector = |given: Dense<'py>, space: &Space, what| {
            let needed = space.rows();
            require!(given.shape == [needed], "{what} has the shape {}, but needs ({needed},)", tuple(&given.shape));
            given.into_columns(space, scalar, what)
        };
        let b = vector(b, rows, "b")?;
        let zeros = || Dense::zeros(py, &[columns.rows()], scalar, Order::Fortran, b.gpu);
        let x = x0.map_or_else(zeros, |x0| vector(x0, columns, "x0")?.copied(scalar, Order::Fortran))?;
        let variances = zeros()?;
        Ok((b, x, variances))
    })?;

    let mut options = LsqrOptions::default();
    options.damp = rules.damp;
    options.atol = rules.atol;
    options.btol = rules.btol;
    options.conlim = rules.conlim;
    options.max_iters = rules.max_iters;
    options.one_pass = rules.one_pass;
    let is_interrupted = ctrl_c(size);
    let observer = |report: &LsqrReport| {
        let logged = rules.log.iter().try_for_each(|log| attached(|py| log.call1(py, (state(report),)).map(drop)));
        if logged.is_err() || is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let load = b.lend()?;
    let mut solution = x.lend()?;
    let mut diagonal = variances.lend()?;
    let report = call(py, size, || {
        let a = &*operator;
        let mut run = |b: &Vector<T>, x: &mut Vector<T>| match (rules.is_lsmr, rules.wants_variances) {
            (true, _) => krylith::lsmr_observed(a, b, x, &options, observer),
            (false, false) => krylith::lsqr_observed(a, b, x, &options, None, observer),
            (false, true) => {
                diagonal.write(columns, 0, |sums| krylith::lsqr_observed(a, b, x, &options, Some(sums), observer))
            }
        };
        load.read(rows, 0, |b| solution.write(columns, 0, |x| run(b, x)))
    })?;
    Ok((x.object, state(&report), report.stop.to_string(), variances.object))
}
