//! Searches a short list of indices on vector lanes, without a branch that depends on them.

use std::ops::RangeInclusive;

/// The lengths of the lists that [`find_each`] takes.
pub(crate) const SHORT: RangeInclusive<usize> = 4..=32;

type Quad = [u32; 4];

/// Sets `found` to the first position of each wanted item in a [short](SHORT) list, or to `u32::MAX`.
#[inline(always)]
pub(crate) fn find_each(list: &[u32], wanted: &[u32], found: &mut [u32]) {
    if list.len() <= 16 { find_in::<1>(list, wanted, found) } else { find_in::<2>(list, wanted, found) }
}

#[inline(always)]
fn find_in<const SIXTEENS: usize>(list: &[u32], wanted: &[u32], found: &mut [u32]) {
    // Quads that would reach past the end repeat the last one.
    let last = list.len() - 4;
    let quad = |start: usize| -> Quad { *list[start.min(last)..].first_chunk().expect("four items") };
    let mut quads = [[[0; 4]; 4]; SIXTEENS];
    for k in 0..4 * SIXTEENS {
        quads[k / 4][k % 4] = quad(4 * k);
    }
    for (found, &item) in found.iter_mut().zip(wanted) {
        let bits = (0..SIXTEENS).fold(0, |bits, k| bits | (matches(quads[k], item) << (16 * k)));
        let lane = bits.trailing_zeros();
        *found = std::hint::select_unpredictable(bits == 0, u32::MAX, (lane & !3).min(last as u32) + (lane & 3));
    }
}

/// A bit for each of the sixteen that equals `item`. The compiler does not find these instructions by itself.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn matches(quads: [Quad; 4], item: u32) -> u32 {
    use std::arch::x86_64::*;
    let [a, b, c, d]: [__m128i; 4] = bytemuck::cast(quads);
    // SAFETY: SSE2 is part of x86-64.
    unsafe {
        let item = _mm_set1_epi32(item as i32);
        let low = _mm_packs_epi32(_mm_cmpeq_epi32(a, item), _mm_cmpeq_epi32(b, item));
        let high = _mm_packs_epi32(_mm_cmpeq_epi32(c, item), _mm_cmpeq_epi32(d, item));
        _mm_movemask_epi8(_mm_packs_epi16(low, high)) as u32
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn matches(quads: [Quad; 4], item: u32) -> u32 {
    quads.as_flattened().iter().enumerate().fold(0, |bits, (lane, &other)| bits | (u32::from(other == item) << lane))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::hash;

    #[test]
    fn every_short_length_gives_first_positions() {
        let wanted = Vec::from_iter(0..40);
        for len in SHORT {
            let list = Vec::from_iter((0..len).map(|k| (hash(len as u64, k as u64) % 40) as u32));
            let mut found = [0; 40];
            find_each(&list, &wanted, &mut found);
            for item in 0..40 {
                let expected = list.iter().position(|&other| other == item).map_or(u32::MAX, |at| at as u32);
                assert_eq!(found[item as usize], expected);
            }
        }
    }
}
