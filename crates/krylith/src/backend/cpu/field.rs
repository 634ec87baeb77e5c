//! Exact sums at the speed of memory.
//!
//! A block of points is brought into the first-level cache as doubles, and surveyed for its largest
//! and smallest size, which bound the [slices](super::slicing) that its terms need. A block that
//! slices cannot serve, such as one with a NaN, is added point by point, with the same result.

use super::simd::widest;
use super::slicing::{Ahead, GROUP, LANES, MOST_SPREAD, Terms};
use super::team::{Team, pieces};
use crate::backend::field::HostPoints;
use crate::base::element::{Convert, Element, Slice, typed};
use crate::base::exact_sum::power_of_two;
use crate::base::region::Region;
use crate::base::summary::{Summary, Term, scaled_modulus};
use std::any::TypeId;
use std::ops::Range;

const PIECE: usize = 1 << 16;
/// At most 2048, so that a block's slices add up within 63 bits.
const BLOCK: usize = 2048;

/// Five arrays for a block, each on whole cache lines. It is no longer than the field needs, as it must be cleared.
struct Scratch(Vec<f64>);

impl Scratch {
    fn new(points: usize) -> Self {
        Scratch(vec![0.0; 5 * points.min(BLOCK).next_multiple_of(GROUP) + LANES])
    }

    fn arrays(&mut self) -> [&mut [f64]; 5] {
        let len = (self.0.len() - LANES) / 5;
        let first = self.0.as_ptr().align_offset(64).min(LANES);
        let mut arrays = self.0[first..].chunks_exact_mut(len);
        std::array::from_fn(|_| arrays.next().expect("there is room for five"))
    }
}

pub(crate) fn summarise(
    team: &Team,
    points: HostPoints,
    terms: &[Term],
    visit: &(dyn Fn(Range<usize>) -> Vec<u8> + Sync),
) -> (Summary, Vec<Vec<u8>>) {
    let len = points.values.1.len();
    let summarise_piece = |scratch: &mut Scratch, piece: Range<usize>| {
        let mut summary = Summary::default();
        for start in piece.clone().step_by(BLOCK) {
            let block = start..piece.end.min(start + BLOCK);
            if add_block(points, block.clone(), terms, scratch, &mut summary).is_none() {
                points.add_plainly(block, terms, &mut summary);
            }
        }
        (summary, visit(piece))
    };
    if (1..=PIECE).contains(&len) {
        let (summary, visited) = summarise_piece(&mut Scratch::new(len), 0..len);
        return (summary, vec![visited]);
    }
    let parts = team.map_with(pieces(len, PIECE), || Scratch::new(len), summarise_piece);
    let mut whole = Summary::default();
    parts.iter().for_each(|(part, _)| whole.merge(part));
    (whole, parts.into_iter().map(|(_, visited)| visited).collect())
}

/// Adds all of the block or, if it returns `None`, nothing.
fn add_block(
    points: HostPoints,
    block: Range<usize>,
    terms: &[Term],
    scratch: &mut Scratch,
    summary: &mut Summary,
) -> Option<()> {
    let [re, im, moduli, weights, spare] = scratch.arrays();
    let ((values, region), mut len) = (points.values, block.len());
    let (is_complex, is_integer) = (values.kind.is_complex(), values.kind.is_integer());
    let passes = 1 + terms.iter().filter(|term| term.degree() > 0).count();
    let next = values.address(region.position(block.end % region.len()));
    let ahead = &mut Ahead { address: next, step: (LANES * values.width()).div_ceil(passes) };

    let in_place = points.weights.is_none().then(|| doubles(points.values, block.clone())).flatten();
    if in_place.is_none() {
        widen(points.values, block.clone(), re, im);
    }
    let mut weighted = None;
    if let Some(given) = points.weights {
        widen(given, block, weights, spare);
        len = drop_weightless(&mut weights[..len], re, is_complex.then_some(im));
        if len == 0 {
            return Some(());
        }
        let weights = Surveyed::new(weights, len, &mut Ahead { step: 0, ..*ahead })?;
        (weights.extremes[0] > 0.0).then_some(())?;
        weighted = Some(weights).filter(|weights| weights.extremes != [1.0; 2]);
    }
    if is_complex {
        find_moduli(&re[..len], im, moduli);
    }
    let re = match in_place {
        Some(values) => Surveyed::of(values, survey(values, ahead)),
        None => Surveyed::new(re, len, ahead),
    }?;
    let (im, size) = match is_complex {
        true => (Surveyed::new(im, len, ahead)?, Surveyed::new(moduli, len, ahead)?),
        false => (re, re),
    };
    // Doubles would round large integers and their products with weights, and subnormal moduli.
    let rounds = is_integer && (re.top > 53 || weighted.is_some()) || is_complex && size.top - size.spread < -1022;
    let source = |term| match term {
        Term::Real => re,
        Term::Imaginary => im,
        _ => size,
    };
    let spread = |term: Term| term.degree() * source(term).spread + weighted.map_or(0, |weights| weights.spread);
    if rounds || terms.iter().any(|&term| spread(term) > MOST_SPREAD) {
        return None;
    }

    summary.include(size.extremes);
    if is_integer {
        summary.include_whole(re.extremes.map(|extreme| (extreme as i64).into()));
    }
    for &term in terms {
        let (x, sum) = (source(term), summary.sum_mut(term));
        let (top, spread) = (term.degree() * x.top + weighted.map_or(0, |weights| weights.top), spread(term));
        let unscaled = Terms { top, spread, exponent: 0 };
        match (term, weighted) {
            (Term::Weight, None) => sum.add(len as i128, 0),
            (Term::Real | Term::Imaginary, None) if unscaled.fit_one_pass() => {
                unscaled.add(x.values, |x| x, sum, ahead)
            }
            (Term::Square, None) if unscaled.fit_one_pass() => unscaled.add(x.values, |x| x * x, sum, ahead),
            _ => {
                let formed = &mut spare[..x.values.len()];
                form_terms(term, x, weighted, formed);
                Terms { top: 0, spread, exponent: top }.add_in_passes(formed, sum, ahead);
            }
        }
    }
    Some(())
}

/// The points, if they need no copy: whole groups of doubles that lie together.
fn doubles<'a>((slice, region): (Slice<'a>, &Region), points: Range<usize>) -> Option<&'a [f64]> {
    fn view<T: Element>(items: &[T]) -> Option<&[f64]> {
        (TypeId::of::<T>() == TypeId::of::<f64>()).then(|| bytemuck::cast_slice(items))
    }
    let run = region.runs(points.clone()).next().filter(|run| run.len() == points.len())?;
    typed!(slice, items => view(&items[run])).filter(|values| values.len().is_multiple_of(GROUP))
}

/// Copies some points to the start of `re`, and of `im` if they are complex.
fn widen((slice, region): (Slice, &Region), points: Range<usize>, re: &mut [f64], im: &mut [f64]) {
    fn copy<T: Element>(items: &[T], region: &Region, points: Range<usize>, re: &mut [f64], im: &mut [f64]) {
        widest(
            #[inline(always)]
            || {
                let mut at = 0;
                for run in region.runs(points).map(|run| &items[run]) {
                    re[at..].iter_mut().zip(run).for_each(|(out, item)| *out = item.number().re);
                    if <T as Convert>::KIND.is_complex() {
                        im[at..].iter_mut().zip(run).for_each(|(out, item)| *out = item.number().im);
                    }
                    at += run.len();
                }
            },
        )
    }
    typed!(slice, items => copy(items, region, points, re, im))
}

/// Moves the points whose weight is not zero to the front, and counts them.
fn drop_weightless(weights: &mut [f64], re: &mut [f64], mut im: Option<&mut [f64]>) -> usize {
    if !weights.contains(&0.0) {
        return weights.len();
    }
    let mut kept = 0;
    for at in 0..weights.len() {
        let weight = weights[at];
        (weights[kept], re[kept]) = (weight, re[at]);
        if let Some(im) = &mut im {
            im[kept] = im[at];
        }
        kept += usize::from(weight != 0.0);
    }
    kept
}

fn find_moduli(re: &[f64], im: &[f64], moduli: &mut [f64]) {
    widest(
        #[inline(always)]
        || {
            for ((out, &re), &im) in moduli.iter_mut().zip(re).zip(im) {
                let (modulus, scale) = scaled_modulus(re, im);
                *out = modulus * scale;
            }
        },
    )
}

/// Finite values, padded with zeros to whole groups.
#[derive(Clone, Copy)]
struct Surveyed<'a> {
    values: &'a [f64],
    extremes: [f64; 2],
    /// Every size but zero is below 2^`top`, and at least 2^(`top` − `spread`).
    top: i32,
    spread: i32,
}

impl<'a> Surveyed<'a> {
    /// `None` if a value is not finite, or if the largest is too extreme to be scaled.
    fn new(buffer: &'a mut [f64], len: usize, ahead: &mut Ahead) -> Option<Self> {
        let (first, values) = (buffer[0], &mut buffer[..len.next_multiple_of(GROUP)]);
        values[len..].fill(first);
        let found = survey(values, ahead);
        values[len..].fill(0.0);
        Self::of(values, found)
    }

    fn of(values: &'a [f64], ([least, greatest, total], smallest): ([[f64; LANES]; 3], f64)) -> Option<Self> {
        let fold = |lanes: [f64; LANES], pick: fn(f64, f64) -> f64| lanes.into_iter().fold(lanes[0], pick);
        let extremes = [fold(least, lesser), fold(greatest, greater)];
        let exponent = |size: f64| if size < f64::MIN_POSITIVE { -1074 } else { (size.to_bits() >> 52) as i32 - 1023 };
        let (top, spread) = match greater(extremes[0].abs(), extremes[1].abs()) {
            0.0 => (0, 0),
            largest => (exponent(largest) + 1, exponent(largest) + 1 - exponent(smallest)),
        };
        (fold(total, |a, b| a + b).is_finite() && top.abs() < 1022).then_some(Surveyed {
            values,
            extremes,
            top,
            spread,
        })
    }

    fn scale(&self) -> f64 {
        power_of_two(-self.top)
    }
}

/// One instruction, which keeps `known` if `new` is NaN.
#[inline(always)]
fn lesser(known: f64, new: f64) -> f64 {
    if new < known { new } else { known }
}

#[inline(always)]
fn greater(known: f64, new: f64) -> f64 {
    if new > known { new } else { known }
}

/// Each lane's least and greatest value and its plain sum, and a bound below the sizes other than zero.
#[inline(never)]
fn survey(values: &[f64], ahead: &mut Ahead) -> ([[f64; LANES]; 3], f64) {
    let (lanes, smallest) = widest(
        #[inline(always)]
        || {
            let (mut least, mut greatest) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
            let (mut smallest, mut total, mut next) = ([u32::MAX; 2 * LANES], [0.0; LANES], *ahead);
            for group in values.as_chunks::<GROUP>().0 {
                next.advance();
                for values in group.as_chunks::<LANES>().0 {
                    for (lane, &x) in values.iter().enumerate() {
                        least[lane] = lesser(least[lane], x);
                        greatest[lane] = greater(greatest[lane], x);
                        total[lane] += x;
                    }
                    // Zero wraps round to the top. Only the upper halves matter, and AVX2 has a minimum of halves.
                    let sizes: [u64; LANES] = std::array::from_fn(|lane| values[lane].abs().to_bits().wrapping_sub(1));
                    let halves: [u32; 2 * LANES] = bytemuck::cast(sizes);
                    for half in 0..2 * LANES {
                        smallest[half] = smallest[half].min(halves[half]);
                    }
                }
            }
            *ahead = next;
            ([least, greatest, total], smallest)
        },
    );
    let smallest = bytemuck::cast::<_, [u64; LANES]>(smallest).into_iter().fold(u64::MAX, u64::min);
    (lanes, f64::from_bits(smallest >> 32 << 32))
}

/// The scaled terms, each of size at most 1.
fn form_terms(term: Term, x: Surveyed, weights: Option<Surveyed>, out: &mut [f64]) {
    widest(
        #[inline(always)]
        || {
            let scale = x.scale();
            let pairs = out.iter_mut().zip(x.values).map(|(out, x)| (out, x * scale));
            match term {
                Term::Weight => pairs.for_each(|(out, _)| *out = 1.0),
                Term::Real | Term::Imaginary => pairs.for_each(|(out, x)| *out = x),
                Term::Size => pairs.for_each(|(out, x)| *out = x.abs()),
                Term::Square => pairs.for_each(|(out, x)| *out = x * x),
                Term::Cube => pairs.for_each(|(out, x)| *out = (x * x) * x.abs()),
                Term::Fourth => pairs.for_each(|(out, x)| *out = (x * x) * (x * x)),
            }
            if let Some(weights) = weights {
                let scale = weights.scale();
                out.iter_mut().zip(weights.values).for_each(|(out, weight)| *out *= weight * scale);
            }
        },
    )
}
