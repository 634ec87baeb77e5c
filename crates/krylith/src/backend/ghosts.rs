//! The kernels of a grid's ghost exchange: they copy boxes of a field into messages, out of them, and within it.

use super::array::Array;
use super::gpu::Gpu;
use super::gpu::ghosts::DeviceFaces;
use super::gpu::memory::Buffer;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::region::Region;
use bytemuck::Pod;
use std::sync::{Arc, Mutex};

/// A field's values, on the side where they are changed.
pub(crate) enum ValuesMut<'a, T> {
    Host(&'a mut [T]),
    Device(Arc<Gpu>, &'a Buffer),
}

impl<'a, T: Pod + Send + Sync> ValuesMut<'a, T> {
    /// Moves nothing: the device's copy if that is current, and else the host's.
    pub fn of(array: &'a mut Array<T>) -> Result<Self> {
        match array.resident().map(|(gpu, _)| gpu.clone()) {
            Some(gpu) => array.device_output(&gpu, 0).map(|buffer| ValuesMut::Device(gpu, buffer)),
            None => array.host_mut().map(ValuesMut::Host),
        }
    }
}

/// Boxes of a rank's array, none of them empty. Those that are written overlap no other.
#[derive(Debug, Default)]
pub(crate) struct Regions {
    /// For each neighbour, what makes up the message to it, and what its message fills.
    pub sent: Vec<Vec<Region>>,
    pub received: Vec<Vec<Region>>,
    /// The sources and targets of the rank's own periodic images.
    pub images: Vec<(Region, Region)>,
}

fn points(message: &[Region]) -> usize {
    message.iter().map(Region::len).sum()
}

/// The copies of one exchange. A field must hold all of their regions.
pub(crate) struct Faces {
    regions: Regions,
    /// For the device that last held a field.
    on_device: Mutex<Option<DeviceFaces>>,
}

impl Faces {
    pub fn new(regions: Regions) -> Self {
        Faces { regions, on_device: Mutex::new(None) }
    }

    pub fn received_lens(&self) -> impl Iterator<Item = usize> {
        self.regions.received.iter().map(|message| points(message))
    }

    fn on_device<R>(&self, gpu: &Arc<Gpu>, work: impl FnOnce(&mut DeviceFaces) -> Result<R>) -> Result<R> {
        let mut kept = lock(&self.on_device);
        let faces = kept.take().filter(|faces| faces.is_on(gpu));
        work(kept.insert(faces.map_or_else(|| DeviceFaces::new(gpu, &self.regions), Ok)?))
    }

    /// The message to each neighbour.
    pub fn pack<T: Pod>(&self, field: &ValuesMut<T>) -> Result<Vec<Vec<T>>> {
        let sent = self.regions.sent.iter();
        match field {
            ValuesMut::Host(values) => Ok(Vec::from_iter(sent.map(|message| {
                let mut packed = Vec::with_capacity(points(message));
                message.iter().flat_map(Region::all_runs).for_each(|run| packed.extend_from_slice(&values[run]));
                packed
            }))),
            ValuesMut::Device(gpu, values) => {
                let arrival = self.on_device(gpu, |faces| faces.pack(size_of::<T>(), values))?;
                let mut packed = arrival.wait::<T>()?.iter().copied();
                Ok(sent.map(|message| packed.by_ref().take(points(message)).collect()).collect())
            }
        }
    }

    pub fn copy_images<T: Pod>(&self, field: &mut ValuesMut<T>) -> Result<()> {
        match field {
            ValuesMut::Host(values) => {
                for (source, target) in &self.regions.images {
                    source.all_runs().zip(target.all_runs()).for_each(|(from, to)| values.copy_within(from, to.start));
                }
                Ok(())
            }
            ValuesMut::Device(gpu, values) => self.on_device(gpu, |faces| faces.copy_images(size_of::<T>(), values)),
        }
    }

    /// The messages have the [`received_lens`](Self::received_lens).
    pub fn unpack<T: Pod>(&self, messages: &[Vec<T>], field: &mut ValuesMut<T>) -> Result<()> {
        match field {
            ValuesMut::Host(values) => {
                for (regions, message) in self.regions.received.iter().zip(messages) {
                    let mut rest = &message[..];
                    for run in regions.iter().flat_map(Region::all_runs) {
                        values[run.clone()].copy_from_slice(&rest[..run.len()]);
                        rest = &rest[run.len()..];
                    }
                }
                Ok(())
            }
            ValuesMut::Device(gpu, values) => {
                let packed = messages.concat();
                self.on_device(gpu, |faces| faces.unpack(size_of::<T>(), bytemuck::cast_slice(&packed), values))
            }
        }
    }
}

impl std::fmt::Debug for Faces {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.regions.fmt(f)
    }
}
