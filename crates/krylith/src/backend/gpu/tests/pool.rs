//! The reuse of device memory and of pinned memory.

use super::device;
use super::failures::fail_calls;
use crate::backend::gpu::pool::Pool;
use crate::backend::gpu::staging::CHUNK_BYTES;
use crate::testing::Reference;
use crate::{Context, Error, ErrorKind, Options};

const MEGABYTE: usize = 1 << 20;

/// How many of these sizes, held at once, the driver has to allocate.
fn allocations(context: &Context, sizes: &[usize]) -> u64 {
    let gpu = context.executor().needed_gpu().unwrap();
    let before = context.counters();
    let _held: Vec<_> = sizes.iter().map(|&bytes| gpu.allocate::<u8>(bytes).unwrap()).collect();
    context.counters().since(&before).arrays()
}

#[test]
fn the_pool_serves_like_sizes_and_keeps_to_its_limit() {
    let context = device();
    context.executor().needed_gpu().unwrap().queue.replace_pool(Pool::new(2 * MEGABYTE));
    assert_eq!(allocations(&context, &[MEGABYTE; 3]), 3);
    assert_eq!(allocations(&context, &[MEGABYTE, MEGABYTE - 1000, MEGABYTE]), 1);
    assert_eq!(allocations(&context, &[3 * MEGABYTE]), 1);
    assert_eq!(allocations(&context, &[MEGABYTE; 2]), 0);
    assert_eq!(allocations(&context, &[MEGABYTE / 2]), 1);
}

#[test]
fn it_is_given_back_before_memory_is_said_to_be_short() {
    let context = device();
    let gpu = context.executor().needed_gpu().unwrap();
    let refuse_once = || fail_calls(&context, 0..1, Error::new(ErrorKind::OutOfMemory, "full"));
    allocations(&context, &[MEGABYTE]);
    refuse_once();
    let _large = gpu.allocate::<u8>(4 * MEGABYTE).unwrap();
    refuse_once();
    assert_eq!(gpu.allocate::<u8>(MEGABYTE).err().unwrap().kind(), ErrorKind::OutOfMemory);
    assert_eq!(allocations(&context, &[MEGABYTE]), 1);
}

#[test]
fn a_piece_above_the_largest_allocation_is_refused_with_that_limit() {
    let context = device();
    let gpu = context.executor().needed_gpu().unwrap();
    let fault = gpu.allocate::<u8>(gpu.driver.largest_allocation() + 1).err().unwrap();
    assert!(fault.kind() == ErrorKind::OutOfMemory && fault.to_string().contains("in one piece"), "{fault}");
}

#[test]
fn a_second_whole_solve_gives_the_same_bits_from_the_memory_of_the_first() {
    let context = device();
    let options = Options::from_toml("method = 'cg'\npc = 'ic0'").unwrap();
    let [first, second] = [(); 2].map(|()| {
        let before = context.counters();
        let a = Reference::<f64>::laplacian(&[20, 15], 0.0).matrix(&context);
        let b = a.vector_from(&[1.0; 300]).unwrap();
        let x = crate::solve_with(&a, &b, &options).unwrap().x.into_vec().unwrap();
        (x, context.counters().since(&before).arrays())
    });
    assert_eq!(first.0, second.0);
    // Vectors count as arrays, wherever their memory comes from.
    assert!(2 * second.1 < first.1, "{} arrays after {}", second.1, first.1);
}

#[test]
fn uploads_go_in_chunks_and_wait_only_for_a_free_one() {
    let context = device();
    let gpu = context.executor().needed_gpu().unwrap();
    for (chunks, waits) in [(3, 0), (6, 2)] {
        let mut items: Vec<u32> = (0..(chunks * CHUNK_BYTES / 4 + 7) as u32).collect();
        let before = context.counters();
        let buffer = gpu.uploaded(&items).unwrap();
        let work = context.counters().since(&before);
        assert_eq!((work.transfers(), work.device_waits()), (1, waits));
        items.fill(0);
        gpu.download(&buffer, 0, &mut items).unwrap();
        assert!(items.iter().copied().eq(0..items.len() as u32));
    }
}

#[test]
fn a_download_in_chunks_gives_its_range_or_the_failure() {
    let items: Vec<u32> = (0..(2 * CHUNK_BYTES / 4 + 9) as u32).collect();
    for call in 0.. {
        let context = device();
        let gpu = context.executor().needed_gpu().unwrap();
        let buffer = gpu.uploaded(&items).unwrap();
        fail_calls(&context, call..usize::MAX, Error::new(ErrorKind::Device, "it fell off the bus"));
        match gpu.downloaded::<u32>(&buffer, 3..items.len()) {
            Err(fault) => assert!(fault.to_string().contains("fell off"), "{fault}"),
            Ok(found) => return assert!(call > 6 && found == items[3..]),
        }
    }
}
