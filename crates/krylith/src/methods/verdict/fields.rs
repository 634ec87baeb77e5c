//! The measure of an error: relative, in the maximum norm, and the worst over the fields.

use super::shelf::{Numbers, Shelf};
use crate::backend::cpu::memory;
use crate::backend::indexed::component;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Scalar, larger};
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::parts::{Partition, Parts};
use crate::data::vector::Vector;
use crate::methods::hints::distinct_labels;
use crate::methods::krylov::equations::ratio;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex};

/// A field that is zero has no relative error. So one that is under this share of the terms that it
/// is added to is measured against that share.
const NEGLIGIBLE: f64 = 1e-3;

/// Larger blocks would take too many passes for their components.
const MOST_GATHERED: usize = 8;

/// The ways in which the unknowns fall into fields.
pub(crate) struct Fields<T> {
    /// By the components of a block first, and by the caller's labels.
    declared: Vec<Partition>,
    parts: Option<Arc<Parts>>,
    /// Room for one component, so that a device finds their norms without the host.
    component: Option<Mutex<Vector<T>>>,
    shelf: Shelf,
}

/// What the errors of one solution are relative to.
pub(super) struct Sizes<'a> {
    pub whole: f64,
    /// For each partition and label.
    fields: SmallVec<[Numbers<'a>; 3]>,
}

/// Numbers the distinct labels of all ranks from zero. Collective.
fn numbered(ranks: &Communicator, labels: &[u32]) -> Result<Partition> {
    let all = distinct_labels(ranks, labels)?;
    let numbers = labels.iter().map(|&label| all.partition_point(|&other| other < label) as u32);
    Ok(Partition { labels: ranks.agree(memory::collected(numbers))?, count: all.len(), shared: all.len() })
}

/// The greatest of each field's values. Collective.
fn greatest<'a>(
    shelf: &'a Shelf,
    ranks: &Communicator,
    partition: &Partition,
    values: impl Iterator<Item = f64>,
) -> Result<Numbers<'a>> {
    let mut greatest = ranks.agree(shelf.filled(partition.count, 0.0))?;
    for (&label, value) in partition.labels.iter().zip(values) {
        let most = &mut greatest[label as usize];
        if value > *most {
            *most = value;
        }
    }
    ranks.fold_each(&mut greatest[..partition.shared], None, f64::max)?;
    Ok(greatest)
}

/// For each unknown, the size at which it would match all the terms of its equation, which are `magnitudes`.
/// If it has little part in its own, as a pressure has, the least such size for any equation. Collective.
fn telling_sizes<'a, T: Scalar>(shelf: &'a Shelf, a: &Matrix<T>, magnitudes: &Vector<T>) -> Result<Numbers<'a>> {
    let ranks = a.context().communicator();
    let rows = a.layout().local_len();
    let mut sizes = ranks.agree(shelf.filled(rows + a.halo().ghosts.len(), f64::INFINITY))?;
    let terms = ranks.agree(magnitudes.as_slice())?;
    let diagonal = ranks.agree(a.strong_diagonal()?.as_slice())?;
    a.context().team().fill(&mut sizes[..rows], |row| match diagonal[row].real() {
        0.0 => f64::INFINITY,
        diagonal => terms[row].real() / diagonal,
    });
    if !ranks.any(sizes[..rows].contains(&f64::INFINITY))? {
        return Ok(sizes);
    }
    let is_open = ranks.agree(memory::collected(sizes.iter().map(|size| size.is_infinite())))?;
    ranks.agree(a.entries().lower_to_quotients(magnitudes.array(), &is_open, &mut sizes))?;
    let from_others = a.halo().begin_reverse(&sizes[rows..])?.finish()?;
    for (&column, size) in a.halo().shared.iter().zip(from_others).filter(|(column, _)| is_open[**column as usize]) {
        sizes[column as usize] = sizes[column as usize].min(size);
    }
    sizes.iter_mut().filter(|size| size.is_infinite()).for_each(|size| *size = 0.0);
    Ok(sizes)
}

impl Sizes<'_> {
    /// Whether some field is so small beside the whole that it may be zero. Collective.
    pub fn may_vanish(&self, ranks: &Communicator) -> Result<bool> {
        ranks.any(self.fields.iter().flat_map(|sizes| sizes.iter()).any(|&size| size < NEGLIGIBLE * self.whole))
    }
}

impl<T: Scalar> Fields<T> {
    /// Collective.
    pub fn new(
        context: &Context,
        layout: &Layout,
        matrix: Option<&Matrix<T>>,
        labels: Option<&[u32]>,
        block_size: usize,
    ) -> Result<Self> {
        let ranks = context.communicator();
        let mut declared = Vec::new();
        let mut component = None;
        if block_size > 1 {
            let components = layout.owned().map(|row| (row % block_size) as u32);
            let labels = ranks.agree(memory::collected(components))?;
            declared.push(Partition { labels, count: block_size, shared: block_size });
        }
        if (2..=MOST_GATHERED).contains(&block_size) {
            let nodes = Layout::from_local_len(ranks, layout.local_len() / block_size)?;
            component = Some(Mutex::new(Vector::zeros(context, &nodes)?));
        }
        declared.extend(labels.map(|labels| numbered(ranks, labels)).transpose()?);
        Ok(Fields {
            declared,
            parts: matrix.map(Matrix::parts).transpose()?.cloned(),
            component,
            shelf: Shelf::default(),
        })
    }

    /// For each label of one of the partitions. Collective.
    fn maximum_norms(&self, partition: &Partition, x: &Vector<T>) -> Result<Numbers<'_>> {
        let ranks = x.context().communicator();
        let Some(room) = self.component.as_ref().filter(|_| std::ptr::eq(partition, &self.declared[0])) else {
            let moduli = ranks.agree(x.as_slice())?.iter().map(|entry| entry.modulus());
            return greatest(&self.shelf, ranks, partition, moduli);
        };
        let room = &mut *lock(room);
        let mut norms = self.shelf.filled(partition.count, 0.0)?;
        for (number, norm) in norms.iter_mut().enumerate() {
            component(x.array(), number, partition.count, room.array_mut())?;
            *norm = room.norm_inf()?;
        }
        Ok(norms)
    }

    /// Each with the labels that are single rows.
    fn partitions(&self) -> impl Iterator<Item = (&Partition, &[bool])> {
        let parts = self.parts.iter().flat_map(|parts| parts.partition.iter().map(|own| (own, &parts.is_lone[..])));
        self.declared.iter().map(|partition| (partition, &[][..])).chain(parts)
    }

    pub(super) fn is_single(&self) -> bool {
        self.partitions().next().is_none()
    }

    /// The maximum norms of a solution. Collective.
    pub(super) fn sizes(&self, x: &Vector<T>) -> Result<Sizes<'_>> {
        let fields = self.partitions().map(|(partition, _)| self.maximum_norms(partition, x));
        Ok(Sizes { whole: x.norm_inf()?, fields: fields.collect::<Result<_>>()? })
    }

    /// Raises the sizes of fields that vanish, whose errors no iteration could bring below them.
    /// `terms` is the matrix and |A||x|. Collective.
    pub(super) fn raise_vanishing(
        &self,
        sizes: &mut Sizes,
        b: &Vector<T>,
        terms: Option<(&Matrix<T>, &Vector<T>)>,
    ) -> Result<()> {
        let ranks = b.context().communicator();
        let telling = terms.map(|(a, magnitudes)| telling_sizes(&self.shelf, a, magnitudes)).transpose()?;
        for ((partition, _), fields) in self.partitions().zip(&mut sizes.fields) {
            let loads = self.maximum_norms(partition, b)?;
            let telling =
                greatest(&self.shelf, ranks, partition, telling.iter().flat_map(|sizes| sizes.iter().copied()))?;
            for (label, size) in fields.iter_mut().enumerate() {
                // A field without a load may be exactly zero, or the tail of another's decay.
                let share = if loads[label] == 0.0 { T::EPSILON.sqrt() } else { T::EPSILON * T::EPSILON };
                *size = size.max(share * sizes.whole).max(NEGLIGIBLE * telling[label]);
            }
        }
        Ok(())
    }

    /// The measure of `factor` × `error`. Single rows, which nothing amplifies, are spared a factor above 1.
    /// Collective.
    pub(super) fn measure(&self, sizes: &Sizes, factor: f64, error: &Vector<T>) -> Result<f64> {
        let mut worst = ratio(factor * error.norm_inf()?, sizes.whole);
        if self.is_single() {
            return Ok(worst);
        }
        for ((partition, is_lone), fields) in self.partitions().zip(&sizes.fields) {
            for (label, &norm) in self.maximum_norms(partition, error)?.iter().enumerate() {
                let factor = if is_lone.get(label) == Some(&true) { factor.min(1.0) } else { factor };
                worst = larger(worst, ratio(factor * norm, fields[label]));
            }
        }
        error.context().communicator().fold(worst, larger)
    }

    /// How many times the whole solution is larger than its least field that is not zero. Collective.
    pub(super) fn contrast(&self, sizes: &Sizes, ranks: &Communicator) -> Result<f64> {
        if self.is_single() {
            return Ok(1.0);
        }
        let mut least = sizes.whole;
        for ((_, is_lone), fields) in self.partitions().zip(&sizes.fields) {
            for (label, &size) in fields.iter().enumerate() {
                if size > 0.0 && is_lone.get(label) != Some(&true) {
                    least = least.min(size);
                }
            }
        }
        Ok(ratio(sizes.whole, ranks.fold(least, f64::min)?))
    }
}
