//! The ghost exchange: each ghost comes straight from its owner, so corners need no second round.

use crate::backend::ghosts::{Faces, Regions, ValuesMut};
use crate::base::element::Element;
use crate::base::error::{Result, ensure};
use crate::base::region::Region;
use crate::comm::communicator::{Communicator, Tag};
use crate::comm::request::Request;
use std::ops::Range;

/// The periodic images of one box that another's ghost layers may reach.
const MOST_IMAGES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Plan {
    /// The ranks with which `faces` has messages, in their order.
    neighbours: Vec<usize>,
    faces: Faces,
}

/// A box as its owner's array and its reader's array index it.
#[derive(Clone, Default)]
struct Overlap {
    source: Vec<Range<usize>>,
    target: Vec<Range<usize>>,
}

/// What the ghost layers around `reader` hold of `owner`, in an order that both can work out.
fn overlaps(
    (shape, ghosts, periodic): (&[usize], &[usize], &[bool]),
    owner: &[Range<usize>],
    reader: &[Range<usize>],
) -> Result<Vec<Overlap>> {
    if owner.iter().chain(reader).any(Range::is_empty) {
        return Ok(Vec::new());
    }
    let mut found = vec![Overlap::default()];
    for d in 0..shape.len() {
        let (side, width) = (shape[d] as isize, ghosts[d] as isize);
        let (low, high) = (reader[d].start as isize - width, reader[d].end as isize + width);
        let turns = if periodic[d] { low.div_euclid(side)..(high - 1).div_euclid(side) + 1 } else { 0..1 };
        ensure!(
            turns.len().saturating_mul(found.len()) <= MOST_IMAGES,
            "ghost widths {ghosts:?} reach more than {MOST_IMAGES} periodic images of a grid of shape {shape:?}"
        );
        let mut longer = Vec::new();
        for turn in turns {
            let (first, last) = (owner[d].start as isize + turn * side, owner[d].end as isize + turn * side);
            let (start, end) = (first.max(low), last.min(high));
            let from = |origin: isize| (start - origin) as usize..(end - origin) as usize;
            for mut overlap in found.iter().filter(|_| start < end).cloned() {
                overlap.source.push(from(first - width));
                overlap.target.push(from(low));
                longer.push(overlap);
            }
        }
        found = longer;
    }
    Ok(found)
}

impl Plan {
    pub fn new(
        shape: &[usize],
        ghosts: &[usize],
        periodic: &[bool],
        boxes: &[Vec<Range<usize>>],
        me: usize,
        local_shape: &[usize],
    ) -> Result<Self> {
        let grid = (shape, ghosts, periodic);
        let source = |overlap: &Overlap| Region::new(local_shape, &overlap.source);
        let target = |overlap: &Overlap| Region::new(local_shape, &overlap.target);
        let mut neighbours = Vec::new();
        let mut regions = Regions::default();
        for (rank, other) in boxes.iter().enumerate() {
            let received = overlaps(grid, other, &boxes[me])?;
            if rank == me {
                let images = received.iter().filter(|overlap| overlap.source != overlap.target);
                regions.images = images.map(|overlap| (source(overlap), target(overlap))).collect();
            } else if !received.is_empty() {
                neighbours.push(rank);
                regions.sent.push(overlaps(grid, &boxes[me], other)?.iter().map(source).collect());
                regions.received.push(received.iter().map(target).collect());
            }
        }
        Ok(Plan { neighbours, faces: Faces::new(regions) })
    }

    /// A rank whose field is unfit, or whose device fails, still takes part, with empty messages, so that no
    /// neighbour hangs.
    pub fn run<T: Element>(&self, communicator: &Communicator, field: Result<ValuesMut<T>>) -> Result<()> {
        let tag = Tag::Grid as u16;
        let expected = || self.neighbours.iter().copied().zip(self.faces.received_lens());
        let mut receives = Vec::new();
        for (rank, len) in expected() {
            receives.push(communicator.begin_receive(rank, tag, vec![T::zeroed(); len])?);
        }
        let mut messages = Vec::new();
        let field = field.and_then(|field| {
            messages = self.faces.pack(&field)?;
            Ok(field)
        });
        let mut messages = messages.into_iter();
        let mut sends = Vec::new();
        for &rank in &self.neighbours {
            sends.push(communicator.begin_send(rank, tag, messages.next().unwrap_or_default())?);
        }
        let field = field.and_then(|mut field| self.faces.copy_images(&mut field).map(|()| field));
        let arrived = Request::wait_all(receives);
        Request::wait_all(sends)?;
        let mut field = field?;
        let arrived = arrived?;
        for ((rank, len), message) in expected().zip(&arrived) {
            ensure!(
                message.len() == len,
                "the field of rank {rank} does not fit its box of the grid, or its device has failed"
            );
        }
        self.faces.unpack(&arrived, &mut field)
    }
}
