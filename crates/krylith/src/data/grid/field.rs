//! The points that a reduction visits, and their weights.

use super::batch::Batch;
use super::statistic::Statistic;
use crate::backend::field::{Points, Values};
use crate::backend::ghosts::ValuesMut;
use crate::base::element::{Element, Kind, Slice};
use crate::base::error::{Result, ensure, invalid};
use crate::base::region::Region;
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::vector::Vector;
use std::marker::PhantomData;
use std::ops::Range;

/// What can hold a rank's part of a field: a slice, an array, a `Vec`, or a [`Vector`] on any device.
pub trait Storage<T>: Access<T> {}

/// The views behind [`Storage`]. Not exported.
pub trait Access<T> {
    #[doc(hidden)]
    fn stored(&self) -> Stored<'_>;
    #[doc(hidden)]
    fn stored_mut(&mut self) -> Result<StoredMut<'_, T>>;
}

/// Values and their number.
pub struct Stored<'a>(Values<'a>, pub(super) usize);

/// Values to write, where they are.
pub struct StoredMut<'a, T>(pub(super) ValuesMut<'a, T>);

macro_rules! slices {
    ($({$($parameter:tt)*} $type:ty),*) => {$(
        impl<T: Element, $($parameter)*> Storage<T> for $type {}
        impl<T: Element, $($parameter)*> Access<T> for $type {
            fn stored(&self) -> Stored<'_> {
                Stored(Values::Host(Slice::new(self)), self.len())
            }
            fn stored_mut(&mut self) -> Result<StoredMut<'_, T>> {
                Ok(StoredMut(ValuesMut::Host(self)))
            }
        }
    )*};
}
slices!({} [T], {} Vec<T>, {const N: usize} [T; N]);

impl<T: Scalar> Storage<T> for Vector<T> {}
impl<T: Scalar> Access<T> for Vector<T> {
    fn stored(&self) -> Stored<'_> {
        Stored(Values::of(self.array()), self.owned_len())
    }

    fn stored_mut(&mut self) -> Result<StoredMut<'_, T>> {
        ValuesMut::of(self.array_mut()).map(StoredMut)
    }
}

/// A [`Field`] without its type.
#[derive(Clone)]
pub(super) struct Input<'a> {
    pub context: &'a Context,
    pub kind: Kind,
    pub elementwise: bool,
    /// Whether all ranks but the first hold mere copies.
    pub replicated: bool,
    values: (Values<'a>, Result<Region>),
    weights: Option<(Values<'a>, Result<Region>)>,
}

impl Input<'_> {
    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    pub fn points(&self) -> Result<Points<'_, Values<'_>>> {
        fn checked<'a>((values, region): &'a (Values<'a>, Result<Region>)) -> Result<(Values<'a>, &'a Region)> {
            Ok((*values, region.as_ref().map_err(Clone::clone)?))
        }
        let (values, weights) = (checked(&self.values)?, self.weights.as_ref().map(checked).transpose()?);
        let (points, given) = (values.1.len(), weights.unwrap_or(values).1.len());
        ensure!(points == given, "a field of {points} points was given {given} weights");
        Ok(Points { values, weights })
    }
}

/// The points that this rank gives to a reduction: from [`Grid::field`](super::Grid::field), or from
/// the caller's own array. It borrows them. If they do not fit, the reduction fails on every rank.
///
/// ```
/// use krylith::Context;
/// use krylith::grid::{Field, Statistic};
///
/// let context = Context::default();
/// let (depths, wet) = ([2.0, f64::NAN, 5.0], [1u8, 0, 2]);
/// let sea = Field::array(&context, &depths).weighted(Field::array(&context, &wet));
/// let [count, mean]: [f64; 2] = sea.reduce([Statistic::Count, Statistic::Mean])?;
/// assert_eq!((count, mean), (3.0, 4.0));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Field<'a, T> {
    pub(super) input: Input<'a>,
    element: PhantomData<T>,
}

pub(super) fn check_box(shape: &[usize], ranges: &[Range<usize>]) -> Result<()> {
    let inside = shape.iter().zip(ranges).all(|(&side, range)| range.start <= range.end && range.end <= side);
    ensure!(inside && shape.len() == ranges.len(), "the box {ranges:?} does not lie within the shape {shape:?}");
    Ok(())
}

impl<'a, T: Element> Field<'a, T> {
    pub(super) fn new(
        context: &'a Context,
        array: &'a (impl Storage<T> + ?Sized),
        region: impl FnOnce(usize) -> Result<Region>,
    ) -> Self {
        let Stored(values, len) = array.stored();
        let values = (values, region(len));
        let input = Input { context, kind: T::KIND, elementwise: false, replicated: false, values, weights: None };
        Field { input, element: PhantomData }
    }

    /// Every entry of an array, whose length may differ between ranks.
    pub fn array(context: &'a Context, array: &'a (impl Storage<T> + ?Sized)) -> Self {
        Self::new(context, array, |len| Ok(Region::leading(len)))
    }

    /// The box `owned` of an array with the sides `shape`, whose last index runs fastest. For an
    /// array in Fortran's order, reverse both.
    pub fn in_box(
        context: &'a Context,
        array: &'a (impl Storage<T> + ?Sized),
        shape: &[usize],
        owned: &[Range<usize>],
    ) -> Self {
        Self::new(context, array, |len| {
            let needed = shape.iter().fold(1, |points, &side| side.saturating_mul(points));
            ensure!(len == needed, "an array has {len} entries, but the shape {shape:?} needs {needed}");
            check_box(shape, owned).map(|()| Region::new(shape, owned))
        })
    }

    /// A value that every rank holds. It is counted once.
    pub fn scalar(context: &'a Context, value: &'a T) -> Self {
        Self::array(context, std::slice::from_ref(value)).replicated()
    }

    /// Says that every rank holds the same points, which are then counted once.
    pub fn replicated(mut self) -> Self {
        self.input.replicated = true;
        self
    }

    /// Reduces each point across the ranks, instead of all points together, so that an operator gives
    /// a result for each point: see [`Batch`]. Every rank needs equally many.
    pub fn elementwise(mut self) -> Self {
        self.input.elementwise = true;
        self
    }

    /// Gives each point the weight at the same place in `weights`, which must be real, finite and not
    /// negative. A point of weight 0 is skipped, even if it is NaN.
    pub fn weighted<W: Element>(mut self, weights: Field<'a, W>) -> Self {
        let (is_weighted, (values, region)) = (weights.input.is_weighted(), weights.input.values);
        let region = region.and_then(|region| {
            ensure!(!W::KIND.is_complex(), "they must be real");
            ensure!(!is_weighted, "they cannot have weights of their own");
            Ok(region)
        });
        self.input.weights = Some((values, region.map_err(|fault| fault.within("the weights"))));
        self
    }

    /// Some statistics, in one pass and one collective, as [`Value::to`](super::statistic::Value::to)
    /// converts them. Collective.
    pub fn reduce<U: Element, const N: usize>(&self, statistics: [Statistic; N]) -> Result<[U; N]> {
        let values = Batch::new().statistics(self, &statistics).run()?;
        let converted: Vec<U> = values.iter().map(|value| value.to()).collect::<Result<_>>()?;
        converted.try_into().map_err(|_| invalid!("an element-wise field has a result for each point: use a `Batch`"))
    }
}

impl<T> std::fmt::Debug for Field<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Field").field("points", &self.input.values.1.as_ref().map(Region::len)).finish_non_exhaustive()
    }
}
