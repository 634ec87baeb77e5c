//! Structured grids that are cut into a box per rank, and reductions over their fields.

pub(crate) mod batch;
mod decomposition;
mod exchange;
pub(crate) mod field;
mod record;
pub(crate) mod reducer;
pub(crate) mod statistic;

#[cfg(test)]
mod tests;

use super::context::Context;
use crate::backend::cpu::memory;
use crate::base::element::Element;
use crate::base::error::{Result, ensure, invalid};
use crate::base::region::Region;
use crate::comm::collectives::digest;
use exchange::Plan;
use field::{Field, Storage};
use std::ops::Range;
use std::sync::Arc;

/// Points and their periodic images are indexed by `isize`, with room to spare.
const MOST_POINTS: usize = 1 << 60;

/// A structured grid of any number of dimensions, cut into one box per rank.
///
/// A rank keeps a field in an array of its own (a slice, `Vec` or [`Vector`](crate::Vector)) that
/// holds its box with the ghost layers on every side, the last index running fastest.
///
/// ```
/// use krylith::Context;
/// use krylith::grid::{Grid, Statistic};
///
/// let grid = Grid::builder(&Context::default(), &[4, 6]).ghosts(&[1, 1]).periodic(&[true, false]).build()?;
/// let mut u = grid.sample(|point| (10 * point[0] + point[1]) as f64)?;
/// grid.exchange(&mut u)?;
/// assert_eq!(grid.position(&[-1, 2]).map(|at| u[at]), Some(32.0));
/// assert_eq!(grid.field(&u).reduce([Statistic::Mean, Statistic::Maximum]).ok(), Some([17.5, 35.0]));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Grid {
    context: Context,
    shape: Vec<usize>,
    ghosts: Vec<usize>,
    owned: Vec<Range<usize>>,
    local_shape: Vec<usize>,
    /// The owned points within the local array.
    region: Region,
    plan: Arc<Plan>,
}

/// The choices for a [`Grid`], each with an entry per direction. All but [`owned`](Self::owned) are
/// the same on every rank.
#[derive(Clone, Debug)]
#[must_use]
pub struct GridBuilder {
    context: Context,
    shape: Vec<usize>,
    ghosts: Vec<usize>,
    periodic: Vec<bool>,
    ranks: Vec<usize>,
    owned: Option<Vec<Range<usize>>>,
}

impl GridBuilder {
    /// The width of the ghost layers; none by default. They may be wider than a neighbour's box.
    pub fn ghosts(self, widths: &[usize]) -> Self {
        GridBuilder { ghosts: widths.to_vec(), ..self }
    }

    /// The directions in which the first point follows the last; none by default.
    pub fn periodic(self, periodic: &[bool]) -> Self {
        GridBuilder { periodic: periodic.to_vec(), ..self }
    }

    /// How many boxes to cut each direction into. Where it is 0, as by default, the number is chosen
    /// to keep the boxes even and their surfaces small.
    pub fn ranks(self, ranks: &[usize]) -> Self {
        GridBuilder { ranks: ranks.to_vec(), ..self }
    }

    /// This rank's box, in place of an even cut. The ranks' boxes must cover each point once, and
    /// may be empty.
    pub fn owned(self, owned: &[Range<usize>]) -> Self {
        GridBuilder { owned: Some(owned.to_vec()), ..self }
    }

    /// This rank's box, if the choices are sound.
    fn own_box(&self) -> Result<Vec<Range<usize>>> {
        let (communicator, shape) = (self.context.communicator(), &self.shape);
        self.context.check_sound()?;
        ensure!(!shape.is_empty(), "a grid needs at least one dimension");
        for (what, len) in [
            ("ghost widths", self.ghosts.len()),
            ("periodic flags", self.periodic.len()),
            ("numbers of ranks", self.ranks.len()),
        ] {
            ensure!(len == shape.len(), "a grid of {} dimensions was given {len} {what}", shape.len());
        }
        let sides = shape.iter().zip(&self.ghosts).map(|(side, width)| side.saturating_add(width.saturating_mul(2)));
        ensure!(
            sides.fold(1, |points, side| side.max(1).saturating_mul(points)) <= MOST_POINTS,
            "a grid of shape {shape:?} with ghost widths {:?} is past the limit of 2^60 points",
            self.ghosts
        );
        match &self.owned {
            Some(owned) => field::check_box(shape, owned).map(|()| owned.clone()),
            None => decomposition::even_box(shape, &self.ranks, communicator.rank(), communicator.size()),
        }
    }

    /// Cuts the grid and plans the ghost exchange. Collective.
    pub fn build(self) -> Result<Grid> {
        let communicator = self.context.communicator();
        let owned = communicator.agree(self.own_box())?;
        let flags = self.periodic.iter().map(|&periodic| usize::from(periodic));
        let choices = digest(self.shape.iter().chain(&self.ghosts).copied().chain(flags));
        ensure!(communicator.alike(choices)?, "the ranks gave different shapes, ghost widths or periodic flags");
        let boxes = decomposition::all_boxes(communicator, &self.shape, &owned)?;

        let GridBuilder { shape, ghosts, periodic, .. } = self;
        let is_empty = owned.iter().any(Range::is_empty);
        let sides = owned.iter().zip(&ghosts);
        let local_shape: Vec<_> =
            sides.clone().map(|(range, width)| if is_empty { 0 } else { range.len() + 2 * width }).collect();
        let inner: Vec<_> = sides.map(|(range, &width)| width..width + range.len()).collect();
        let plan =
            communicator.agree(Plan::new(&shape, &ghosts, &periodic, &boxes, communicator.rank(), &local_shape))?;
        let region = Region::new(&local_shape, &inner);
        Ok(Grid { context: self.context, shape, ghosts, owned, local_shape, region, plan: Arc::new(plan) })
    }
}

impl Grid {
    /// Starts a grid with this many points in each direction.
    pub fn builder(context: &Context, shape: &[usize]) -> GridBuilder {
        let zeros = vec![0; shape.len()];
        GridBuilder {
            context: context.clone(),
            shape: shape.to_vec(),
            ghosts: zeros.clone(),
            periodic: vec![false; shape.len()],
            ranks: zeros,
            owned: None,
        }
    }

    /// The device, threads and ranks.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The points of the whole grid in each direction.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The global indices that this rank owns in each direction.
    pub fn owned(&self) -> &[Range<usize>] {
        &self.owned
    }

    /// The sides of this rank's array: its box and the ghost layers, or zeros if it owns nothing.
    pub fn local_shape(&self) -> &[usize] {
        &self.local_shape
    }

    /// The length of this rank's array.
    pub fn local_len(&self) -> usize {
        self.local_shape.iter().product()
    }

    /// How far apart neighbours in each direction are in this rank's array.
    pub fn strides(&self) -> Vec<usize> {
        (1..=self.shape.len()).map(|faster| self.local_shape[faster..].iter().product()).collect()
    }

    /// Where this rank's array holds the point with these global indices, if it does. The indices
    /// of ghosts continue past the ends of the grid.
    pub fn position(&self, point: &[isize]) -> Option<usize> {
        (0..self.shape.len()).try_fold(0, |position, d| {
            let index = self.ghosts[d].checked_add_signed(*point.get(d)?)?.checked_sub(self.owned[d].start)?;
            (index < self.local_shape[d] && point.len() == self.shape.len())
                .then(|| position * self.local_shape[d] + index)
        })
    }

    /// The positions of the owned points in this rank's array, in runs: the inner loops of a stencil.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.region.all_runs()
    }

    /// This rank's array, with `value` of each owned point's global indices, and zero ghosts. Collective.
    pub fn sample<T: Element>(&self, mut value: impl FnMut(&[usize]) -> T) -> Result<Vec<T>> {
        let mut array = self.context.communicator().agree(memory::zeroed(self.local_len()))?;
        let mut point: Vec<usize> = self.owned.iter().map(|range| range.start).collect();
        for position in self.runs().flatten() {
            array[position] = value(&point);
            for (index, range) in point.iter_mut().zip(&self.owned).rev() {
                *index += 1;
                if *index < range.end {
                    break;
                }
                *index = range.start;
            }
        }
        Ok(array)
    }

    /// Fills the ghosts of this rank's array, edges and corners too, with one message to each
    /// neighbour. Ghosts past an end that is not periodic keep their values. Collective.
    ///
    /// A [`Vector`](crate::Vector) that is on its device stays there: only the points of those messages visit the host.
    ///
    /// An array of the wrong length is an error on its rank and on that rank's neighbours; pass the
    /// outcome to [`Communicator::agree`](crate::Communicator::agree) to tell the others.
    pub fn exchange<T: Element>(&self, array: &mut (impl Storage<T> + ?Sized)) -> Result<()> {
        let len = array.stored().1;
        let checked = match len == self.local_len() {
            true => array.stored_mut().map(|stored| stored.0),
            false => Err(invalid!("{}", self.wrong_len(len))),
        };
        self.plan.run(self.context.communicator(), checked)
    }

    /// The owned points of an array, for reductions. The array may also lack the ghost layers, as a
    /// solver's vector does.
    pub fn field<'a, T: Element>(&'a self, array: &'a (impl Storage<T> + ?Sized)) -> Field<'a, T> {
        Field::new(&self.context, array, |len| match len {
            _ if len == self.local_len() => Ok(self.region.clone()),
            _ if len == self.region.len() => Ok(Region::leading(len)),
            _ => Err(invalid!("{}, or {} without ghosts", self.wrong_len(len), self.region.len())),
        })
    }

    fn wrong_len(&self, len: usize) -> String {
        format!("a field has {len} entries, but its box of the grid needs {}", self.local_len())
    }
}
