//! Sorts the columns of a row.

use crate::backend::cpu::simd::vectorised;

/// Sets `order` to the indices of `keys`, by rising key. They are distinct, and below 2³¹.
pub(super) fn sort_distinct(keys: &[u32], order: &mut Vec<u32>) {
    order.clear();
    order.extend(0..keys.len() as u32);
    match keys.len() {
        0..=16 => sort_by_counting::<16>(keys, order),
        17..=32 => sort_by_counting::<32>(keys, order),
        33..=96 => sort_by_counting::<96>(keys, order),
        _ => order.sort_unstable_by_key(|&index| keys[index as usize]),
    }
}

/// A key's place is the number of smaller ones. For short rows, counting on vector lanes beats branching.
fn sort_by_counting<const MOST: usize>(keys: &[u32], order: &mut [u32]) {
    let mut padded = [i32::MAX; MOST];
    padded[..keys.len()].copy_from_slice(bytemuck::cast_slice(keys));
    vectorised(
        #[inline(always)]
        || {
            for (index, &key) in keys.iter().enumerate() {
                let smaller: u32 = padded.iter().map(|&other| u32::from(other < key as i32)).sum();
                order[smaller as usize] = index as u32;
            }
        },
    );
}
