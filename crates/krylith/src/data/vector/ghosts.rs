//! Copies of other ranks' entries, and their updates.

use super::Vector;
use crate::backend::array::Array;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::error::{Result, ensure};
use crate::base::scalar::{Scalar, larger, smaller};
use crate::comm::halo::{Exchange, Halo};
use crate::comm::layout::Layout;
use crate::comm::typed::Reduce;
use crate::data::context::Context;
use std::sync::Arc;

pub(super) struct Ghosts {
    halo: Halo,
    /// The global indices, in the caller's order.
    indices: Vec<usize>,
    /// Where each of those is among the halo's sorted ghosts.
    sorted_places: Vec<usize>,
    /// The owned entries that others read, once each, and where each of the halo's is among them.
    shared: Array<u32>,
    shared_places: Vec<usize>,
}

/// A ghost update in flight. The vector's owned entries can be worked on meanwhile.
#[must_use = "the vector changes only when the update ends"]
pub struct GhostUpdate<T> {
    ghosts: Arc<Ghosts>,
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
        let (sorted, sorted_places) = distinct(ghosts);
        let halo = Halo::new(communicator, layout, sorted)?;
        let (shared, shared_places) = distinct(&halo.shared);
        let shared = Array::from_vec(context.executor(), shared);
        let ghosts = Ghosts { halo, indices: ghosts.to_vec(), sorted_places, shared, shared_places };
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

    fn plan(&self) -> Result<Arc<Ghosts>> {
        self.ghosts
            .clone()
            .ok_or_else(|| crate::base::error::invalid!("the vector has no ghosts: make it with `Vector::with_ghosts`"))
    }

    fn shared_entries(&self, ghosts: &Ghosts) -> Result<Array<T>> {
        let mut packed = Array::zeroed(self.context.executor(), ghosts.shared.len())?;
        gather(&self.array, &ghosts.shared, &mut packed)?;
        Ok(packed)
    }

    /// Begins to copy the owners' present entries to their ghosts. Collective among neighbours.
    pub fn begin_forward(&self) -> Result<GhostUpdate<T>> {
        let ghosts = self.plan()?;
        let shared = self.shared_entries(&ghosts)?.into_vec()?;
        let packed: Vec<T> = ghosts.shared_places.iter().map(|&place| shared[place]).collect();
        Ok(GhostUpdate { exchange: ghosts.halo.begin_forward(&packed)?, ghosts, reverse: None })
    }

    /// Begins to combine the present ghost entries into their owners' entries, in rank order.
    /// Collective among neighbours.
    pub fn begin_reverse(&self, how: Reduce) -> Result<GhostUpdate<T>> {
        ensure!(how == Reduce::Sum || !T::IS_COMPLEX, "complex numbers have no minimum or maximum");
        let ghosts = self.plan()?;
        let mut packed = vec![None; ghosts.halo.ghosts.len()];
        for (entry, &place) in
            self.array.read(self.layout.local_len()..self.array.len())?.into_iter().zip(&ghosts.sorted_places)
        {
            packed[place] = Some(packed[place].map_or(entry, |earlier| combined(how, earlier, entry)));
        }
        let packed: Vec<T> = packed.into_iter().flatten().collect();
        Ok(GhostUpdate { exchange: ghosts.halo.begin_reverse(&packed)?, ghosts, reverse: Some(how) })
    }

    /// Waits for an update that this vector, or one with the same ghost plan, began, and applies it.
    pub fn end_update(&mut self, update: GhostUpdate<T>) -> Result<()> {
        let GhostUpdate { ghosts, exchange, reverse } = update;
        let arrived = exchange.finish()?;
        ensure!(Arc::ptr_eq(&ghosts, &self.plan()?), "the update was begun on a vector with other ghosts");
        let Some(how) = reverse else {
            let entries: Vec<T> = ghosts.sorted_places.iter().map(|&place| arrived[place]).collect();
            return self.array.write_at(self.layout.local_len(), &entries);
        };
        let mut shared = self.shared_entries(&ghosts)?;
        let entries = shared.host_mut()?;
        for (entry, &place) in arrived.into_iter().zip(&ghosts.shared_places) {
            entries[place] = combined(how, entries[place], entry);
        }
        scatter(&shared, &ghosts.shared, Finish::Store, &shared, &mut self.array)
    }
}
