//! Prefix sums and the sort, at lengths around those of their tiles.

use super::device;
use crate::base::random::hash;

const LENGTHS: [usize; 6] = [1, 255, 2048, 2049, 6000, 70_001];

#[test]
fn offsets_are_running_sums() {
    let context = device();
    let gpu = context.executor().needed_gpu().unwrap();
    // The last has more tiles than one tile can scan.
    for len in LENGTHS.into_iter().chain([2048 * 2048 + 5]) {
        let counts: Vec<u64> = (0..len as u64).map(|k| hash(1, k) >> 32).collect();
        let buffer = gpu.uploaded(&counts).unwrap();
        let total = gpu.offsets_from_counts(&buffer).unwrap();
        let expected: Vec<u64> =
            counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count))).collect();
        assert!(gpu.downloaded::<u64>(&buffer, 0..len).unwrap() == expected, "{len} counts");
        assert_eq!(total as u64, expected[len - 1]);
    }
}

#[test]
fn the_sort_keeps_equal_keys_in_order() {
    let context = device();
    let gpu = context.executor().needed_gpu().unwrap();
    for len in LENGTHS {
        for greatest in [0, 3, 700, u32::MAX] {
            let keys: Vec<u32> = (0..len as u64).map(|k| (hash(2, k) % (u64::from(greatest) + 1)) as u32).collect();
            let sorted = gpu.sort(&gpu.uploaded(&keys).unwrap(), None, greatest as usize).unwrap();
            let mut expected: Vec<(u32, u64)> = keys.into_iter().zip(0..).collect();
            expected.sort_unstable();
            let keys = gpu.downloaded::<u32>(&sorted.keys, 0..len).unwrap();
            let origins = gpu.downloaded::<u64>(&sorted.origins, 0..len).unwrap();
            assert!(keys.into_iter().zip(origins).eq(expected), "{len} keys up to {greatest}");
        }
    }
}
