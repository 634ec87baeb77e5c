//! Reductions of fields.

use super::field::{KrylithField, Place, Points, Source};
use crate::agreement::digest;
use crate::arguments::{Array, invalid, lock, required};
use crate::context::KrylithContext;
use crate::conventions::{KRYLITH_ELEMENTWISE, KRYLITH_REPLICATED};
use crate::handles::{Handle, find, with};
use crate::inner_loop::checked;
use crate::scalar::{KrylithElement, check_element, for_element, for_scalar};
use crate::status::KrylithStatus;
use crate::vector::Reading;
use crate::vector::reductions::*;
use krylith::grid::{Batch, Element, Field, Reducer, Statistic, Storage, Value};
use krylith::{Complex, Context, Result, Vector};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Gives a reduction's results to every rank.
pub const KRYLITH_ALL_RANKS: c_int = -1;

/// The most numbers in the state of a reduction of your own.
pub const KRYLITH_MOST_STATE: c_int = 16;

/// Takes one point, of the field's type, into a state. Its weight is not zero.
pub type KrylithAdd =
    Option<unsafe extern "C" fn(data: *mut c_void, state: *mut f64, point: *const c_void, weight: f64)>;

/// Takes the state of later points into a state. It must be associative.
pub type KrylithMerge = Option<unsafe extern "C" fn(data: *mut c_void, state: *mut f64, later: *const f64)>;

/// Points that a call is reading.
struct Opened {
    points: Arc<Points>,
    /// A `Reading`, if they are in a vector.
    vector: Option<Box<dyn Any>>,
}

impl Opened {
    fn new(points: Arc<Points>) -> Result<Self> {
        let vector: Option<Box<dyn Any>> = match &points.source {
            Source::Memory(_) => None,
            Source::Vector(vector) => {
                Some(for_scalar!(vector.scalar, T => Box::new(Reading::<T>::of(vector.clone(), "the field's vector")?)))
            }
        };
        Ok(Opened { points, vector })
    }

    fn placed<'a, T: Element>(&'a self, context: &'a Context, array: &'a (impl Storage<T> + ?Sized)) -> Field<'a, T> {
        match &self.points.place {
            Place::All => Field::array(context, array),
            Place::Grid(grid) => grid.field(array),
            Place::Box { shape, owned } => Field::in_box(context, array, shape, owned),
        }
    }

    fn field<'a>(&'a self, context: &'a Context) -> Result<AnyField<'a>> {
        Ok(match &self.points.source {
            Source::Memory(array) => {
                for_element!(self.points.element, T => self.placed(context, array.read::<T>()?).into())
            }
            Source::Vector(_) => for_scalar!(self.points.element, T => {
                let reading = self.vector.as_ref().and_then(|vector| vector.downcast_ref::<Reading<T>>());
                let vector: &Vector<T> = reading.expect("it was opened in this type");
                self.placed(context, vector).into()
            }),
        })
    }
}

/// Defines `AnyField`, and `each`, which evaluates a body with the field inside one.
macro_rules! any_field {
    ($($variant:ident $type:ty),*) => {
        enum AnyField<'a> {
            $($variant(Field<'a, $type>)),*
        }

        $(impl<'a> From<Field<'a, $type>> for AnyField<'a> {
            fn from(field: Field<'a, $type>) -> Self {
                AnyField::$variant(field)
            }
        })*

        macro_rules! each {
            ($any:expr, $field:ident => $body:expr) => {
                match $any {
                    $(AnyField::$variant($field) => $body),*
                }
            };
        }
    };
}
any_field!(
    F32 f32, F64 f64, C32 Complex<f32>, C64 Complex<f64>,
    I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64
);

/// A field that a call is reading, with its weights.
struct Input {
    field: Arc<KrylithField>,
    values: Opened,
    weights: Option<Opened>,
}

impl Input {
    fn new(field: Arc<KrylithField>) -> Result<Self> {
        let weights = lock(&field.weights).clone().map(Opened::new).transpose()?;
        Ok(Input { values: Opened::new(field.points.clone())?, weights, field })
    }

    fn field(&self) -> Result<AnyField<'_>> {
        let context = self.field.context();
        let weights = self.weights.as_ref().map(|weights| weights.field(context)).transpose()?;
        Ok(each!(self.values.field(context)?, field => {
            let mut field = match weights {
                Some(weights) => each!(weights, weights => field.weighted(weights)),
                None => field,
            };
            if self.field.flags & KRYLITH_REPLICATED != 0 {
                field = field.replicated();
            }
            if self.field.flags & KRYLITH_ELEMENTWISE != 0 {
                field = field.elementwise();
            }
            field.into()
        }))
    }
}

fn statistic_named(reduction: KrylithReduction) -> Result<Statistic> {
    match reduction {
        KRYLITH_COUNT => Ok(Statistic::Count),
        KRYLITH_SUM => Ok(Statistic::Sum),
        KRYLITH_MEAN => Ok(Statistic::Mean),
        KRYLITH_MINIMUM => Ok(Statistic::Minimum),
        KRYLITH_MAXIMUM => Ok(Statistic::Maximum),
        KRYLITH_NORM1 => Ok(Statistic::Norm1),
        KRYLITH_NORM2 => Ok(Statistic::Norm2),
        KRYLITH_NORM3 => Ok(Statistic::Norm3),
        KRYLITH_NORM4 => Ok(Statistic::Norm4),
        KRYLITH_NORM_INF => Ok(Statistic::NormInf),
        _ => Err(invalid(format!("`reductions` holds {reduction}, which is no reduction of fields"))),
    }
}

/// The distinct fields of a call, and its statistics, each with the number of its field.
struct Request {
    inputs: Vec<Input>,
    statistics: Vec<(usize, Statistic)>,
}

impl Request {
    fn new(reductions: Array, fields: Array) -> Result<Self> {
        let mut request = Request { inputs: Vec::new(), statistics: Vec::new() };
        for (&reduction, &field) in reductions.read()?.iter().zip(fields.read::<*const KrylithField>()?) {
            let field = find(field, "fields")?;
            let known = request.inputs.iter().position(|input| Arc::ptr_eq(&input.field, &field));
            request.statistics.push((known.unwrap_or(request.inputs.len()), statistic_named(reduction)?));
            if known.is_none() {
                request.inputs.push(Input::new(field)?);
            }
        }
        Ok(request)
    }

    /// Of all that shapes its message.
    fn digest(&self) -> i64 {
        let form = |input: &Input| (input.field.points.element, input.field.flags, input.weights.is_some());
        digest((&self.statistics, self.inputs.iter().map(form).collect::<Vec<_>>()))
    }

    /// Collective.
    fn run(&self, root: Option<usize>) -> Result<Option<Vec<Value>>> {
        let fields: Vec<_> = self.inputs.iter().map(Input::field).collect::<Result<_>>()?;
        let mut batch = Batch::new();
        for &(number, statistic) in &self.statistics {
            batch = each!(&fields[number], field => batch.statistics(field, &[statistic]));
        }
        root.map_or_else(|| batch.run().map(Some), |root| batch.run_to(root))
    }
}

/// # Safety
/// `results` is writable.
unsafe fn store<T: Element>(values: &[Value], results: Array) -> Result<()> {
    if values.len() != results.rows() {
        return Err(invalid(format!("`length` is {}, but there are {} results", results.rows(), values.len())));
    }
    let converted: Vec<T> = values.iter().map(|value| value.to()).collect::<Result<_>>()?;
    // SAFETY: the caller's promise.
    unsafe { results.store(&converted) }
}

/// Takes reductions[k] of fields[k] for `count` pairs, with one pass over each field and one message. Sums are exact
/// until they are rounded, so no result depends on the ranks or the threads.
///
/// The `length` results come in that order: one for each pair, or for each point of a field with KRYLITH_ELEMENTWISE.
/// They go to the rank `root`, or to KRYLITH_ALL_RANKS. They have the type `element`, and integers are rounded towards
/// zero. A result that does not fit is an error, as are the mean and the extremes of no points. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_reduce_fields(
    context: *const KrylithContext,
    element: KrylithElement,
    count: i64,
    reductions: *const KrylithReduction,
    fields: *const *mut KrylithField,
    root: c_int,
    length: i64,
    results: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let [reductions, fields, results] = unsafe {
        [
            Array::new("reductions", reductions, count, 1),
            Array::new("fields", fields, count, 1),
            Array::new("results", results, length, 1),
        ]
    };
    with(context, "context", |context| {
        let ranks = context.ranks();
        let request =
            check_root(root, ranks.size()).and(check_element(element)).and_then(|()| Request::new(reductions, fields));
        let shared = [("root", root.into()), ("reductions", request.as_ref().map_or(0, Request::digest))];
        let values = checked(ranks, &shared, request)?.run(root.try_into().ok())?;
        // SAFETY: the header's contract.
        let stored = values.map(|values| for_element!(element, T => unsafe { store::<T>(&values, results) }));
        checked(ranks, &[], stored.unwrap_or(Ok(())))
    })
}

fn check_root(root: c_int, ranks: usize) -> Result<()> {
    match root == KRYLITH_ALL_RANKS || (root as usize) < ranks {
        true => Ok(()),
        false => Err(invalid(format!("`root` is {root}, but must be KRYLITH_ALL_RANKS or from 0 to {}", ranks - 1))),
    }
}

type State = [f64; KRYLITH_MOST_STATE as usize];

struct Custom {
    start: State,
    len: usize,
    add: unsafe extern "C" fn(*mut c_void, *mut f64, *const c_void, f64),
    merge: unsafe extern "C" fn(*mut c_void, *mut f64, *const f64),
    data: *mut c_void,
}

// SAFETY: the header says that several threads call the functions at once.
unsafe impl Sync for Custom {}

impl<T> Reducer<T> for Custom {
    type State = State;

    fn start(&self) -> State {
        self.start
    }

    fn add(&self, state: &mut State, x: T, weight: f64) {
        // SAFETY: the header's contract.
        unsafe { (self.add)(self.data, state.as_mut_ptr(), (&raw const x).cast(), weight) }
    }

    fn merge(&self, state: &mut State, later: State) {
        // SAFETY: the header's contract.
        unsafe { (self.merge)(self.data, state.as_mut_ptr(), later.as_ptr()) }
    }

    fn finish(&self, state: State) -> Vec<Value> {
        state[..self.len].iter().map(|&number| number.into()).collect()
    }
}

/// A reduction of your own, over a field that is not element-wise. `state` has `length` numbers, at most
/// KRYLITH_MOST_STATE. It holds the state of no points, and gets that of all, on every rank. Several threads call `add`
/// and `merge` at once, with `data`, and these must not call Krylith. The result never depends on the number of
/// threads. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_field_reduce_custom(
    field: *const KrylithField,
    add: KrylithAdd,
    merge: KrylithMerge,
    data: *mut c_void,
    length: i64,
    state: *mut f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let state = unsafe { Array::new("state", state, length, 1) };
    with(field, "field", |own| {
        let open = || {
            if !(1..=KRYLITH_MOST_STATE.into()).contains(&length) {
                return Err(invalid(format!("`length` is {length}, but must be from 1 to {KRYLITH_MOST_STATE}")));
            }
            if own.flags & KRYLITH_ELEMENTWISE != 0 {
                return Err(invalid("`field` is element-wise".into()));
            }
            let len = state.rows();
            let mut start = State::default();
            start[..len].copy_from_slice(state.read()?);
            let custom = Custom { start, len, add: required(add, "add")?, merge: required(merge, "merge")?, data };
            Ok((custom, Input::new(find(field, "field")?)?))
        };
        let (custom, input) = checked(own.ranks(), &[("length", length)], open())?;
        let values = each!(&input.field()?, field => Batch::new().custom(field, &custom).run()?);
        // SAFETY: the header's contract.
        unsafe { store::<f64>(&values, state) }
    })
}
