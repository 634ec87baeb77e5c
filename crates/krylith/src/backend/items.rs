//! Reads and changes a few items of an array during set-up, on the side where it is. An item is `each` elements.

use super::array::Array;
use super::cpu::memory;
use super::gpu::Gpu;
use super::gpu::launch::Kind;
use crate::base::error::Result;
use bytemuck::Pod;
use std::sync::Arc;

fn words<T>(each: usize) -> usize {
    assert!(size_of::<T>().is_multiple_of(4), "a device moves whole words");
    each * size_of::<T>() / 4
}

impl<T: Pod + Send + Sync> Array<T> {
    fn only_device(&self) -> Option<Arc<Gpu>> {
        self.executor().gpu.clone().filter(|_| !self.is_on_host())
    }

    /// Copies out these items.
    pub fn pick(&self, indices: &[u32], each: usize) -> Result<Vec<T>> {
        assert!(indices.iter().all(|&index| (index as usize + 1) * each <= self.len()));
        let Some(gpu) = self.only_device().filter(|_| !indices.is_empty()) else {
            let mut picked = memory::with_capacity(indices.len() * each)?;
            for &index in indices {
                picked.extend_from_slice(&self.host()?[index as usize * each..][..each]);
            }
            return Ok(picked);
        };
        let picked = gpu.allocate::<T>(indices.len() * each)?;
        // SAFETY: the indices were just checked.
        unsafe {
            gpu.gather(Kind::of::<f32>(), self.device(&gpu)?, &gpu.uploaded(indices)?, words::<T>(each), &picked)
        }?;
        gpu.downloaded(&picked, 0..indices.len() * each)
    }

    /// Merges each of `terms` into the item of its index, in their order. Indices may repeat.
    pub fn merge(&mut self, indices: &[u32], terms: &[T], each: usize, merge: impl Fn(T, T) -> T) -> Result<()> {
        let merge_all = |items: &mut [T], place: &dyn Fn(u32) -> usize| {
            for (&index, terms) in indices.iter().zip(terms.chunks_exact(each)) {
                let item = &mut items[place(index) * each..][..each];
                item.iter_mut().zip(terms).for_each(|(element, &term)| *element = merge(*element, term));
            }
        };
        if indices.is_empty() {
            return Ok(());
        }
        let Some(gpu) = self.only_device() else {
            merge_all(self.host_mut()?, &|index| index as usize);
            return Ok(());
        };
        let mut distinct = indices.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let mut items = self.pick(&distinct, each)?;
        merge_all(&mut items, &|index| distinct.partition_point(|&other| other < index));
        gpu.put(&gpu.uploaded(&items)?, &distinct, words::<T>(each), self.device_output(&gpu, 0)?)
    }

    /// A copy of its first elements.
    pub fn first(&self, len: usize) -> Result<Self> {
        let Some(gpu) = self.only_device() else {
            return Ok(Array::from_vec(self.executor(), memory::collected(self.host()?[..len].iter().copied())?));
        };
        let copy = gpu.allocate::<T>(len)?;
        gpu.component(Kind::of::<f32>(), self.device(&gpu)?, [0, 1, words::<T>(len)], &copy)?;
        Ok(Array::on_device(self.executor(), copy))
    }

    /// Makes it longer.
    pub fn append(&mut self, more: &[T]) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        let executor = self.executor().clone();
        *self = match self.only_device() {
            Some(gpu) => Array::on_device(&executor, gpu.joined(self.device(&gpu)?, &gpu.uploaded(more)?)?),
            None => {
                let mut all = memory::with_capacity(self.len() + more.len())?;
                all.extend_from_slice(self.host()?);
                all.extend_from_slice(more);
                Array::from_vec(&executor, all)
            }
        };
        Ok(())
    }
}
