//! The grid reductions of a field on the device, with the same bits as on the host.

use super::launch::{Kind, Source, arguments, source};
use super::memory::Buffer;
use super::program::Scratch;
use super::{Gpu, LANES};
use crate::base::error::Result;
use crate::base::exact_sum::Wide;
use crate::base::region::Region;
use crate::base::summary::{Summary, Term};
use std::sync::Arc;

const FIELD: Source = source!("reals.h", "regions.h", "field.c");

/// The layout of the results, as in `kernels/field.c`.
const BIAS: i32 = 5504;
const DIGITS: usize = 341;
const PEAK_WORDS: usize = 3;
const TERM_WORDS: usize = DIGITS + 3;
const WORDS: usize = PEAK_WORDS + 7 * TERM_WORDS;

/// Enough to fill a large GPU; each ends with a few atomic additions.
const MOST_THREADS: usize = 1 << 17;

/// A box of an array of scalars.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub kind: Kind,
    pub buffer: &'a Buffer,
    pub region: &'a Region,
}

impl Part<'_> {
    /// Panics unless the region lies in the array.
    fn describe(&self, words: &mut Vec<u32>) {
        self.buffer.holding::<u8>(self.region.end() * self.kind.bytes());
        describe(self.region, words);
    }
}

/// Appends a region as `position_in` reads it.
pub(super) fn describe(region: &Region, words: &mut Vec<u32>) {
    let directions = region.outer.iter().flat_map(|&(count, stride)| [count, stride]);
    let numbers = [region.first, region.run, region.outer.len()].into_iter().chain(directions);
    words.extend(numbers.map(|number| u32::try_from(number).expect("a vector's entries are counted in 31 bits")));
}

fn from_order_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// The weights are real, and as many as the values, of which there are some.
pub(crate) fn summarise(gpu: &Arc<Gpu>, values: Part, weights: Option<Part>, terms: &[Term]) -> Result<Summary> {
    let (points, mut regions) = (values.region.len(), Vec::new());
    values.describe(&mut regions);
    let weights_region = regions.len();
    weights.inspect(|weights| weights.describe(&mut regions));
    let (copies, words) = (Scratch::new(gpu, WORDS * LANES)?, Scratch::new(gpu, WORDS)?);
    let described = Scratch::new(gpu, regions.len())?;
    gpu.begin_store(bytemuck::cast_slice(&regions), &described, 0)?;
    gpu.clear(&copies)?;

    let is_counted = |term: Term| term == Term::Weight && weights.is_none();
    let wanted = terms.iter().filter(|&&term| !is_counted(term)).fold(0usize, |bits, &term| bits | 1 << term as usize);
    let threads = points.div_ceil(16).min(MOST_THREADS);
    let field = arguments![points, threads, wanted, values.buffer, values.kind.single, values.kind.complex];
    let weighing = arguments![weights.map(|part| part.buffer), weights.is_some_and(|part| part.kind.single)];
    let arguments = [&field[..], &weighing, &arguments![described, weights_region, copies]].concat();
    // SAFETY: the regions were checked, and the digits span every product of five doubles.
    unsafe {
        gpu.launch(FIELD, "sum_field", threads, &arguments)?;
        gpu.launch(FIELD, "merge_copies", WORDS, &arguments![WORDS, copies, words])?;
    }

    let arrival = gpu.begin_fetch(&words, 8 * WORDS)?;
    let (words, mut summary) = (arrival.wait::<u64>()?, Summary::default());
    summary.include([-from_order_key(words[1]), from_order_key(words[0])]);
    summary.bad_weight = (words[2] != 0).then_some(!words[2] as usize);
    for &term in terms {
        let (digits, unbounded) = words[PEAK_WORDS + term as usize * TERM_WORDS..][..TERM_WORDS].split_at(DIGITS);
        let sum = summary.sum_mut(term);
        sum.add(if is_counted(term) { points as i128 } else { 0 }, 0);
        digits.iter().zip(0..).for_each(|(&digit, place)| sum.add((digit as i64).into(), 32 * place - BIAS));
        let met = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN].into_iter().zip(unbounded).filter(|met| *met.1 > 0);
        met.for_each(|(value, _)| sum.add_wide(Wide::new(value, 0)));
    }
    Ok(summary)
}
