//! The kernel of the grid reductions: one pass over a box of an array, which gives its [`Summary`].
//!
//! The sums are exact, so a kernel may take the points in any order and grouping. What it must
//! match is each term, as [`Summary::add`] forms it.

use super::array::Array;
use super::cpu;
use super::executor::Executor;
use super::gpu::field::{self as on_device, Part};
use super::gpu::{Gpu, launch::Kind};
use crate::base::element::{Number, Slice};
use crate::base::error::Result;
use crate::base::region::Region;
use crate::base::scalar::Scalar;
use crate::base::summary::{Summary, Term};
use num_complex::{Complex32, Complex64};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// The caller's slice, or an array on an executor.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    Host(Slice<'a>),
    F32(&'a Array<f32>),
    F64(&'a Array<f64>),
    C32(&'a Array<Complex32>),
    C64(&'a Array<Complex64>),
}

impl<'a> Values<'a> {
    pub fn of<T: Scalar>(array: &'a Array<T>) -> Self {
        let array: &dyn Any = array;
        let real = array.downcast_ref().map(Values::F32).or(array.downcast_ref().map(Values::F64));
        let complex = array.downcast_ref().map(Values::C32).or(array.downcast_ref().map(Values::C64));
        real.or(complex).expect("one of the four scalar types")
    }

    fn host(self) -> Result<Slice<'a>> {
        Ok(match self {
            Values::Host(slice) => slice,
            Values::F32(array) => Slice::new(array.host()?),
            Values::F64(array) => Slice::new(array.host()?),
            Values::C32(array) => Slice::new(array.host()?),
            Values::C64(array) => Slice::new(array.host()?),
        })
    }

    /// A box of an array on the device, or `None` for the caller's slice.
    fn part(self, gpu: &Arc<Gpu>, region: &'a Region) -> Result<Option<Part<'a>>> {
        let (kind, buffer) = match self {
            Values::Host(_) => return Ok(None),
            Values::F32(array) => (Kind::of::<f32>(), array.device(gpu)?),
            Values::F64(array) => (Kind::of::<f64>(), array.device(gpu)?),
            Values::C32(array) => (Kind::of::<Complex32>(), array.device(gpu)?),
            Values::C64(array) => (Kind::of::<Complex64>(), array.device(gpu)?),
        };
        Ok(Some(Part { kind, buffer, region }))
    }
}

/// A box of values, and perhaps a box of as many real weights.
#[derive(Clone, Copy)]
pub(crate) struct Points<'a, V> {
    pub values: (V, &'a Region),
    pub weights: Option<(V, &'a Region)>,
}

pub(crate) type HostPoints<'a> = Points<'a, Slice<'a>>;

impl<'a> Points<'a, Values<'a>> {
    pub fn host(self) -> Result<HostPoints<'a>> {
        let host = |(values, region): (Values<'a>, &'a Region)| values.host().map(|slice| (slice, region));
        Ok(Points { values: host(self.values)?, weights: self.weights.map(host).transpose()? })
    }
}

impl HostPoints<'_> {
    /// Visits some points in order, with their numbers and weights.
    fn visit(self, points: Range<usize>, mut visit: impl FnMut(usize, Number, Number)) {
        let mut weights = self.weights.map(|(slice, region)| (slice, region.runs(points.clone()).flatten()));
        for (point, position) in points.clone().zip(self.values.1.runs(points.clone()).flatten()) {
            let weight = weights.as_mut().and_then(|(slice, positions)| Some(slice.get(positions.next()?)));
            visit(point, self.values.0.get(position), weight.unwrap_or(Number { re: 1.0, im: 0.0, whole: None }));
        }
    }

    /// Adds some points one by one: the reference for every kernel.
    pub fn add_plainly(self, points: Range<usize>, terms: &[Term], summary: &mut Summary) {
        let is_complex = self.values.0.kind.is_complex();
        self.visit(points, |point, x, weight| match x.whole.and(weight.whole) {
            // No double holds this weight, but two do.
            Some(whole) if whole > 1 << f64::MANTISSA_DIGITS => {
                let low = whole % (1 << 32);
                summary.add(terms, point, x, is_complex, low as f64);
                summary.add(terms, point, x, is_complex, (whole - low) as f64);
            }
            _ => summary.add(terms, point, x, is_complex, weight.re),
        });
    }
}

/// The extremes of the points, and the sums of `terms`, formed where the values are.
pub(crate) fn summarise(executor: &Executor, points: Points<Values>, terms: &[Term]) -> Result<Summary> {
    let (values, region) = points.values;
    if let Some(gpu) = executor.gpu.as_ref().filter(|_| region.len() > 0)
        && let Some(values) = values.part(gpu, region)?
    {
        let (packed, buffer) = (Region::leading(region.len()), &mut None);
        let weights = match points.weights {
            Some((Values::Host(slice), region)) => {
                let weights: Vec<f64> = region.all_runs().flatten().map(|at| slice.get(at).re).collect();
                Some(Part { kind: Kind::of::<f64>(), buffer: buffer.insert(gpu.uploaded(&weights)?), region: &packed })
            }
            Some((weights, region)) => weights.part(gpu, region)?,
            None => None,
        };
        count(executor, region.len(), values.kind.bytes() + weights.map_or(0, |part| part.kind.bytes()), terms);
        return on_device::summarise(gpu, values, weights, terms);
    }
    Ok(summarise_and_visit(executor, points.host()?, terms, &|_| Vec::new()).0)
}

fn count(executor: &Executor, len: usize, width: usize, terms: &[Term]) {
    executor.tally.kernel::<f64>(len * terms.iter().filter(|term| term.degree() > 0).count(), len * width);
}

/// The same on the host, where `visit` also sees each piece of the points while it is in cache.
/// The pieces do not depend on the threads, and their results come back in order.
pub(crate) fn summarise_and_visit(
    executor: &Executor,
    points: HostPoints,
    terms: &[Term],
    visit: &(dyn Fn(Range<usize>) -> Vec<u8> + Sync),
) -> (Summary, Vec<Vec<u8>>) {
    let (len, width) = (points.values.1.len(), points.values.0.width() + points.weights.map_or(0, |w| w.0.width()));
    count(executor, len, width, terms);
    cpu::field::summarise(&executor.team, points, terms, visit)
}
