//! Copies of other ranks' entries, and their updates.

use super::Vector;
use crate::backend::array::Array;
use crate::backend::executor::Executor;
use crate::backend::gpu::scope::carrying_on;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::scalar::{Scalar, larger, smaller};
use crate::comm::halo::{Buffers, Exchange, Halo};
use crate::comm::layout::Layout;
use crate::comm::typed::Reduce;
use crate::data::context::Context;
use std::sync::{Arc, Mutex};

pub(super) struct Ghosts<T> {
    halo: Halo,
    /// The global indices, in the caller's order.
    indices: Vec<usize>,
    /// Where each of those is among the halo's sorted ghosts, and whether an earlier one is there too.
    sorted_places: Vec<usize>,
    is_repeat: Vec<bool>,
    /// The buffers of the updates that have ended.
    spare: Mutex<Vec<Buffers<T>>>,
    on_device: Option<Mutex<OnDevice<T>>>,
}

/// What lets a device send and receive the shared entries alone.
struct OnDevice<T> {
    /// The halo's shared entries, in its order.
    packed: Selection<T>,
    /// The same once each, and where each of the halo's is among them.
    distinct: Selection<T>,
    distinct_places: Vec<usize>,
}

/// Some owned indices, and room for their entries.
struct Selection<T> {
    indices: Array<u32>,
    entries: Array<T>,
}

impl<T: Scalar> Selection<T> {
    fn new(executor: &Arc<Executor>, indices: Vec<u32>) -> Result<Self> {
        Ok(Selection { entries: Array::zeroed(executor, indices.len())?, indices: Array::from_vec(executor, indices) })
    }
}

impl<T: Scalar> OnDevice<T> {
    fn new(executor: &Arc<Executor>, shared: &[u32]) -> Result<Self> {
        let (indices, distinct_places) = distinct(shared);
        let packed = Selection::new(executor, shared.to_vec())?;
        Ok(OnDevice { packed, distinct: Selection::new(executor, indices)?, distinct_places })
    }
}

impl<T: Scalar> Ghosts<T> {
    /// Collective.
    fn new(context: &Context, layout: &Layout, indices: &[usize]) -> Result<Self> {
        let executor = context.executor();
        let (sorted, sorted_places) = distinct(indices);
        let mut is_taken = vec![false; sorted.len()];
        let is_repeat = sorted_places.iter().map(|&place| std::mem::replace(&mut is_taken[place], true)).collect();
        let halo = Halo::new(context.communicator(), layout, sorted)?;
        let on_device = executor.gpu.as_ref().map(|_| OnDevice::new(executor, &halo.shared).map(Mutex::new));
        let on_device = context.communicator().agree(on_device.transpose())?;
        Ok(Ghosts { halo, indices: indices.to_vec(), sorted_places, is_repeat, spare: Mutex::default(), on_device })
    }

    pub(super) fn count(&self) -> usize {
        self.indices.len()
    }

    /// Buffers that send `len` entries.
    fn buffers(&self, len: usize) -> Buffers<T> {
        let mut buffers = lock(&self.spare).pop().unwrap_or_else(|| Buffers::new(Vec::new()));
        buffers.outgoing.resize(len, T::zeroed());
        buffers
    }
}

/// A ghost update in flight. The vector's owned entries can be worked on meanwhile.
#[must_use = "the vector changes only when the update ends"]
pub struct GhostUpdate<T> {
    ghosts: Arc<Ghosts<T>>,
    exchange: Exchange<T>,
    reverse: Option<Reduce>,
}

/// The distinct items in order, and the place of each given item among them.
fn distinct<I: Ord + Copy>(items: &[I]) -> (Vec<I>, Vec<usize>) {
    let mut sorted = items.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let places = items.iter().map(|item| sorted.partition_point(|other| other < item)).collect();
    (sorted, places)
}

fn combined<T: Scalar>(how: Reduce, a: T, b: T) -> T {
    match how {
        Reduce::Sum => a + b,
        Reduce::Minimum => T::from_real(smaller(a.real(), b.real())),
        Reduce::Maximum => T::from_real(larger(a.real(), b.real())),
    }
}

fn combine_at<T: Scalar>(entries: &mut [T], places: impl Iterator<Item = usize>, how: Reduce, arrived: &[T]) {
    for (place, &entry) in places.zip(arrived) {
        entries[place] = combined(how, entries[place], entry);
    }
}

impl<T: Scalar> Vector<T> {
    /// Zeros with a ghost entry, after the owned ones, for each of the given global indices. They
    /// may come in any order, repeat, or be this rank's own, as a periodic image is. Collective.
    pub fn with_ghosts(context: &Context, layout: &Layout, ghosts: &[usize]) -> Result<Self> {
        let (communicator, len) = (context.communicator(), layout.global_len());
        let allocate = || {
            context.check(layout)?;
            let outside = ghosts.iter().find(|&&ghost| ghost >= len);
            ensure!(outside.is_none(), "ghost index {} is outside the vector's 0..{len}", outside.unwrap_or(&0));
            Array::zeroed(context.executor(), layout.local_len() + ghosts.len())
        };
        layout.check_agreed(communicator)?;
        let array = communicator.agree(allocate())?;
        let ghosts = Ghosts::new(context, layout, ghosts)?;
        Ok(Vector { context: context.clone(), layout: layout.clone(), array, ghosts: Some(Arc::new(ghosts)) })
    }

    /// The global index of each ghost entry.
    pub fn ghost_indices(&self) -> &[usize] {
        self.ghosts.as_ref().map_or(&[], |ghosts| &ghosts.indices)
    }

    /// The owned entries followed by the ghost entries.
    pub fn as_ghosted_slice(&self) -> Result<&[T]> {
        Ok(&self.array.host()?[..self.owned_len() + self.ghost_indices().len()])
    }

    /// The same for writing.
    pub fn as_ghosted_mut_slice(&mut self) -> Result<&mut [T]> {
        let len = self.owned_len() + self.ghost_indices().len();
        Ok(&mut self.array.host_mut()?[..len])
    }

    fn plan(&self) -> Result<Arc<Ghosts<T>>> {
        self.ghosts
            .clone()
            .ok_or_else(|| crate::base::error::invalid!("the vector has no ghosts: make it with `Vector::with_ghosts`"))
    }

    /// Begins to copy the owners' present entries to their ghosts. Collective among neighbours.
    pub fn begin_forward(&self) -> Result<GhostUpdate<T>> {
        let ghosts = self.plan()?;
        let shared = &ghosts.halo.shared;
        let mut buffers = ghosts.buffers(shared.len());
        if let Some(on_device) = &ghosts.on_device {
            let Selection { indices, entries } = &mut lock(on_device).packed;
            gather(&self.array, indices, entries)?;
            carrying_on(|| entries.read_into(0, &mut buffers.outgoing))?;
        } else {
            let entries = self.array.host()?;
            buffers.outgoing.iter_mut().zip(shared).for_each(|(packed, &index)| *packed = entries[index as usize]);
        }
        Ok(GhostUpdate { exchange: ghosts.halo.begin_forward_in(buffers)?, ghosts, reverse: None })
    }

    /// Begins to combine the present ghost entries into their owners' entries, in rank order.
    /// Collective among neighbours.
    pub fn begin_reverse(&self, how: Reduce) -> Result<GhostUpdate<T>> {
        ensure!(how == Reduce::Sum || !T::IS_COMPLEX, "complex numbers have no minimum or maximum");
        let ghosts = self.plan()?;
        let mut buffers = ghosts.buffers(ghosts.halo.ghosts.len());
        let Buffers { outgoing, incoming: room, .. } = &mut buffers;
        let first = self.layout.local_len();
        let entries = if self.array.is_on_host() {
            &self.array.host()?[first..]
        } else {
            room.resize(ghosts.indices.len(), T::zeroed());
            carrying_on(|| self.array.read_into(first, room))?;
            room
        };
        for ((&entry, &place), &is_repeat) in entries.iter().zip(&ghosts.sorted_places).zip(&ghosts.is_repeat) {
            outgoing[place] = if is_repeat { combined(how, outgoing[place], entry) } else { entry };
        }
        Ok(GhostUpdate { exchange: ghosts.halo.begin_reverse_in(buffers)?, ghosts, reverse: Some(how) })
    }

    /// Waits for an update that this vector, or one with the same ghost plan, began, and applies it.
    pub fn end_update(&mut self, update: GhostUpdate<T>) -> Result<()> {
        let GhostUpdate { ghosts, exchange, reverse } = update;
        let buffers = exchange.wait()?;
        ensure!(Arc::ptr_eq(&ghosts, &self.plan()?), "the update was begun on a vector with other ghosts");
        carrying_on(|| match reverse {
            None => self.store_ghosts(&ghosts, &buffers.incoming),
            Some(how) => self.combine_shared(&ghosts, how, &buffers.incoming),
        })?;
        lock(&ghosts.spare).push(buffers);
        Ok(())
    }

    fn store_ghosts(&mut self, ghosts: &Ghosts<T>, arrived: &[T]) -> Result<()> {
        self.array.write_with(self.layout.local_len(), ghosts.indices.len(), |entries| {
            entries.iter_mut().zip(&ghosts.sorted_places).for_each(|(entry, &place)| *entry = arrived[place]);
            Ok(())
        })
    }

    fn combine_shared(&mut self, ghosts: &Ghosts<T>, how: Reduce, arrived: &[T]) -> Result<()> {
        let Some(on_device) = &ghosts.on_device else {
            let places = ghosts.halo.shared.iter().map(|&index| index as usize);
            combine_at(self.array.host_mut()?, places, how, arrived);
            return Ok(());
        };
        let OnDevice { distinct: Selection { indices, entries }, distinct_places, .. } = &mut *lock(on_device);
        gather(&self.array, indices, entries)?;
        combine_at(entries.host_mut()?, distinct_places.iter().copied(), how, arrived);
        scatter(entries, indices, Finish::Store, entries, &mut self.array)
    }
}
