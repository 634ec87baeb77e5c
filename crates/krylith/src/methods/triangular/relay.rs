//! One triangle across ranks: a rank receives the entries that it needs, solves, and sends.

use crate::backend::array::Array;
use crate::backend::columns::same_columns;
use crate::backend::cpu::memory;
use crate::backend::indexed::{convert, gather};
use crate::backend::triangle::{Analysis, Form, Side, Substitution, substitution};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use crate::comm::communicator::{Communicator, Tag};
use crate::comm::halo::{ColumnRoom, Neighbour};
use crate::comm::request::Request;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use bytemuck::Pod;
use std::sync::Mutex;

pub(super) struct Relay<T> {
    communicator: Communicator,
    rows: usize,
    form: Form,
    local: Box<dyn Substitution<T>>,
    /// The parts of the matrix's halo that come from ranks that solve earlier, and go to later ones.
    sources: Vec<Neighbour>,
    readers: Vec<Neighbour>,
    shared: Array<u32>,
    buffers: Mutex<Buffers<T>>,
    room: ColumnRoom,
}

struct Buffers<T> {
    /// The solution followed by the ghosts; empty without sources.
    extended: Array<T>,
    packed: Array<T>,
}

impl<T: Scalar> Buffers<T> {
    fn set_columns(&mut self, columns: usize) -> Result<()> {
        self.extended.set_columns(columns)?;
        self.packed.set_columns(columns)
    }
}

impl<T: Scalar> Relay<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, side: Side, unit: bool) -> Result<Self> {
        let (owned, ghosts) = (a.layout().owned(), &a.halo().ghosts);
        let split = owned.len() + ghosts.partition_point(|&ghost| ghost < owned.start);
        let known = if side == Side::Lower { owned.len()..split } else { split..owned.len() + ghosts.len() };
        let form = Form { side, unit, known };
        let local = substitution(a.entries(), &form);
        Self::around(a, form, local)
    }

    /// Collective.
    pub fn with_values(&self, a: &Matrix<T>) -> Result<Self> {
        Self::around(a, self.form.clone(), self.local.with_values(a.entries()))
    }

    fn around(a: &Matrix<T>, form: Form, local: Result<Box<dyn Substitution<T>>>) -> Result<Self> {
        let (communicator, executor) = (a.context().communicator(), a.context().executor());
        let (owned, halo) = (a.layout().owned(), a.halo());
        let is_earlier = |part: &Neighbour| (part.0 < communicator.rank()) == (form.side == Side::Lower);
        let sources: Vec<Neighbour> = halo.owners.iter().filter(|part| is_earlier(part)).cloned().collect();
        let readers = halo.readers.iter().filter(|part| !is_earlier(part)).cloned().collect();
        let width = if sources.is_empty() { 0 } else { owned.len() + halo.ghosts.len() };
        let build = || {
            Ok(Relay {
                local: local.map_err(|error| error.in_global_row(|row| owned.start + row))?,
                buffers: Mutex::new(Buffers {
                    extended: Array::zeroed(executor, width)?,
                    packed: Array::zeroed(executor, halo.shared.len())?,
                }),
                shared: Array::from_vec(executor, halo.shared.clone()),
                room: ColumnRoom::default(),
                communicator: communicator.clone(),
                rows: owned.len(),
                form,
                sources,
                readers,
            })
        };
        communicator.agree(build())
    }

    /// Waits for the earlier ranks, and gives `store` each one's items and the place of the first.
    fn receive<I: Pod + Send>(&self, columns: usize, mut store: impl FnMut(usize, &[I]) -> Result<()>) -> Result<()> {
        let begin = |(rank, run): &Neighbour| {
            self.communicator.begin_receive(*rank, Tag::Triangular as u16, vec![I::zeroed(); run.len() * columns])
        };
        let arrived = Request::wait_all(self.sources.iter().map(begin).collect::<Result<Vec<_>>>()?)?;
        self.sources
            .iter()
            .zip(arrived)
            .try_for_each(|((_, run), items)| store((self.rows + run.start) * columns, &items))
    }

    /// Begins to send the later ranks their parts of `packed`.
    fn send<I: Pod + Send>(&self, packed: &[I], columns: usize) -> Result<Vec<Request<I>>> {
        let begin = |(rank, run): &Neighbour| {
            self.communicator.begin_send(
                *rank,
                Tag::Triangular as u16,
                packed[run.start * columns..run.end * columns].to_vec(),
            )
        };
        self.readers.iter().map(begin).collect()
    }

    /// Solves in place unless there is an `x`, with one message for all columns. Collective among neighbours,
    /// and among all ranks if it has never had so many columns.
    pub fn solve(&self, alpha: T, x: Option<&Vector<T>>, y: &mut Vector<T>) -> Result<()> {
        let x = x.map(Vector::array);
        let y = y.array_mut();
        let columns = x.map_or(Ok(y.columns()), |x| same_columns(x, y))?;
        self.room.make(&self.communicator, columns, || lock(&self.buffers).set_columns(columns))?;
        if self.sources.is_empty() {
            self.local.solve(alpha, x, y)?;
        } else {
            let extended = &mut lock(&self.buffers).extended;
            extended.set_columns(columns)?;
            self.receive(columns, |first, entries| extended.write_at(first, entries))?;
            self.local.solve(alpha, x.or(Some(y)), extended)?;
            convert(extended, None, 1.0, self.rows, y)?;
        }
        if !self.readers.is_empty() {
            let packed = &mut lock(&self.buffers).packed;
            packed.set_columns(columns)?;
            gather(y, &self.shared, packed)?;
            Request::wait_all(self.send(packed.host()?, columns)?)?;
        }
        Ok(())
    }

    /// The analysis of the whole triangle, whose levels pass from rank to rank. Collective.
    pub fn analysis(&self, a: &Matrix<T>) -> Result<Analysis> {
        let own = self.local.analysis();
        if self.communicator.size() == 1 {
            return Ok(own);
        }
        let room = a.local().and_then(|local| Ok((local, memory::zeroed::<usize>(local.width())?)));
        let (local, mut levels) = self.communicator.agree(room)?;
        self.receive(1, |first, known| {
            levels[first..][..known.len()].copy_from_slice(known);
            Ok(())
        })?;
        for turn in 0..self.rows {
            let row = self.form.side.in_turn(self.rows, turn);
            let columns = local.columns_of(row).iter().map(|&column| column as usize);
            let needed = columns.filter(|&column| self.form.needs(self.rows, row, column));
            levels[row] = 1 + needed.map(|column| levels[column]).max().unwrap_or(0);
        }
        let packed: Vec<usize> = a.halo().shared.iter().map(|&row| levels[row as usize]).collect();
        Request::wait_all(self.send(&packed, 1)?)?;
        let own = [levels.into_iter().max().unwrap_or(0), own.longest_row];
        let [levels, longest_row] = self.communicator.fold(own, |a, b| [a[0].max(b[0]), a[1].max(b[1])])?;
        Ok(Analysis { levels, longest_row })
    }
}
