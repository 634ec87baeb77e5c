//! Additive Schwarz: each rank factors its own rows, and as many of its neighbours' as overlap.

use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::indexed::{gather, scatter};
use crate::backend::product::Finish;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How far a rank's factorisation reaches into other ranks' rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overlap {
    /// Steps in the matrix's graph, by whole blocks.
    pub layers: usize,
    /// Whether the ranks' results are added where they overlap, which keeps a Hermitian matrix's
    /// preconditioner Hermitian. Otherwise each row takes its owner's, which converges faster.
    pub symmetric: bool,
}

/// A factorisation of one rank's square matrix, which has sorted rows, whole blocks and perhaps no
/// rows at all. It sends nothing. An error gives its local row by `at_row`, and not in its message.
pub(crate) trait LocalFactors<T>: Send + Sync {
    /// Stores the factors that a solve with `op` needs.
    fn prepare(&self, op: Op) -> Result<()>;

    /// Overwrites the first rows of `y` with op(M) x. The arrays may be longer than that.
    fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()>;

    /// Takes new values on the same pattern.
    fn refresh(&mut self, local: &Csr<T>) -> Result<()>;

    /// What the report should say. It names no rows.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The rows that a rank factors, numbered in their global order.
struct Subdomain {
    owned: Range<usize>,
    /// Its ghosts are the other ranks' rows.
    halo: Halo,
    /// How many of those come before the owned rows.
    before: usize,
}

impl Subdomain {
    /// Collective.
    fn new<T: Scalar>(a: &Matrix<T>, layers: usize) -> Result<Self> {
        let (communicator, owned, block) = (a.context().communicator(), a.layout().owned(), a.block_size());
        let mut halo = Halo::new(communicator, a.layout(), Vec::new())?;
        for layer in 0..layers {
            let mut reached = if layer == 0 { a.halo().ghosts.clone() } else { fetch_columns(a, &halo)?.1 };
            reached.extend(&halo.ghosts);
            let mut blocks: Vec<_> = reached.iter().filter(|row| !owned.contains(row)).map(|row| row / block).collect();
            blocks.sort_unstable();
            blocks.dedup();
            if !communicator.any(blocks.len() * block > halo.ghosts.len())? {
                break;
            }
            let rows = blocks.iter().flat_map(|first| first * block..(first + 1) * block);
            halo = Halo::new(communicator, a.layout(), rows.collect())?;
        }
        Ok(Subdomain { before: halo.ghosts.partition_point(|&row| row < owned.start), owned, halo })
    }

    fn len(&self) -> usize {
        self.owned.len() + self.halo.ghosts.len()
    }

    /// The local numbers of the owned rows.
    fn middle(&self) -> Range<usize> {
        self.before..self.before + self.owned.len()
    }

    fn global(&self, local: usize) -> usize {
        match local.checked_sub(self.before) {
            None => self.halo.ghosts[local],
            Some(own) if own < self.owned.len() => self.owned.start + own,
            Some(_) => self.halo.ghosts[local - self.owned.len()],
        }
    }

    #[inline]
    fn local(&self, global: usize) -> Option<usize> {
        if self.owned.contains(&global) {
            return Some(self.before + global - self.owned.start);
        }
        let ghost = self.halo.ghosts.binary_search(&global).ok()?;
        Some(if ghost < self.before { ghost } else { ghost + self.owned.len() })
    }

    /// Runs `factor` on the entries within the subdomain. Collective, and so is its failure.
    fn with_matrix<T: Scalar, R>(&self, a: &Matrix<T>, factor: impl FnOnce(&Csr<T>) -> Result<R>) -> Result<R> {
        let communicator = a.context().communicator();
        let own = communicator.agree(a.local())?;
        let (offsets, columns) = fetch_columns(a, &self.halo)?;
        let (_, values) = self.halo.fetch_lists(|row, values| values.extend(own.row(row).1))?;
        let extract = || {
            let room = own.entries() + columns.len();
            let mut starts = memory::with_capacity(self.len() + 1)?;
            let mut kept = (memory::with_capacity(room)?, memory::with_capacity(room)?);
            let inside = |column, value: T| Some((self.local(column)? as u32, value));
            starts.push(0);
            for row in 0..self.len() {
                if self.middle().contains(&row) {
                    for (column, value) in own.pairs(row - self.before) {
                        let is_owned = (column as usize) < own.rows();
                        let place = if is_owned {
                            Some(self.before + column as usize)
                        } else {
                            self.local(a.global_column(column))
                        };
                        if let Some(place) = place {
                            kept.0.push(place as u32);
                            kept.1.push(value);
                        }
                    }
                } else {
                    let ghost = if row < self.before { row } else { row - self.owned.len() };
                    kept.extend((offsets[ghost]..offsets[ghost + 1]).filter_map(|at| inside(columns[at], values[at])));
                }
                starts.push(kept.0.len());
            }
            Ok(Csr::new(self.len(), starts, kept.0, kept.1))
        };
        let is_whole = own.width() == own.rows() && self.len() == own.rows();
        let outcome = if is_whole { factor(own) } else { extract().and_then(|local| factor(&local)) };
        communicator.agree(outcome.map_err(|error| error.in_global_row(|row| self.global(row))))
    }
}

/// The global columns of the halo's ghost rows, and where each row's start.
fn fetch_columns<T: Scalar>(a: &Matrix<T>, halo: &Halo) -> Result<(Vec<usize>, Vec<usize>)> {
    let own = a.context().communicator().agree(a.local())?;
    halo.fetch_lists(|row, columns| columns.extend(own.columns_of(row).iter().map(|&column| a.global_column(column))))
}

/// What moves a vector into an overlapping subdomain and back.
struct Staging<T> {
    /// The subdomain's numbers for the owned rows.
    middle: Array<u32>,
    /// The owned rows in other subdomains, once each, and where each of the halo's is among them.
    shared: Array<u32>,
    places: Vec<usize>,
    packed: Array<T>,
    x: Array<T>,
    y: Array<T>,
}

impl<T: Scalar> Staging<T> {
    fn new(a: &Matrix<T>, subdomain: &Subdomain) -> Result<Self> {
        let executor = a.context().executor();
        let mut shared = subdomain.halo.shared.clone();
        shared.sort_unstable();
        shared.dedup();
        Ok(Staging {
            middle: Array::from_vec(executor, memory::collected(subdomain.middle().map(|row| row as u32))?),
            places: subdomain.halo.shared.iter().map(|row| shared.partition_point(|other| other < row)).collect(),
            packed: Array::zeroed(executor, shared.len())?,
            shared: Array::from_vec(executor, shared),
            x: Array::zeroed(executor, subdomain.len())?,
            y: Array::zeroed(executor, subdomain.len())?,
        })
    }

    /// Extends `x` to the subdomain, with the owners' entries or with zeros.
    fn extend(&mut self, subdomain: &Subdomain, x: &Array<T>, fetch: bool) -> Result<()> {
        let mut exchange = None;
        if fetch {
            gather(x, &self.shared, &mut self.packed)?;
            let packed = self.packed.host()?;
            let outgoing: Vec<T> = self.places.iter().map(|&place| packed[place]).collect();
            exchange = Some(subdomain.halo.begin_forward(&outgoing)?);
        }
        scatter(x, &self.middle, Finish::Store, x, &mut self.x)?;
        let ghosts = exchange.map_or_else(|| Ok(vec![T::ZERO; subdomain.halo.ghosts.len()]), |sent| sent.finish())?;
        self.x.write_at(0, &ghosts[..subdomain.before])?;
        self.x.write_at(subdomain.middle().end, &ghosts[subdomain.before..])
    }

    /// Adds what the other subdomains found for the owned rows, in rank order.
    fn add_overlap(&mut self, subdomain: &Subdomain, y: &mut Array<T>) -> Result<()> {
        let ghosts = [self.y.read(0..subdomain.before)?, self.y.read(subdomain.middle().end..subdomain.len())?];
        let mut sums = vec![T::ZERO; self.shared.len()];
        let arrived = subdomain.halo.begin_reverse(&ghosts.concat())?.finish()?;
        arrived.into_iter().zip(&self.places).for_each(|(value, &place)| sums[place] += value);
        self.packed.write_at(0, &sums)?;
        scatter(&self.packed, &self.shared, Finish::Add, &self.packed, y)
    }
}

/// A preconditioner made of one factorisation per rank.
pub(crate) struct Schwarz<T, F> {
    layout: crate::comm::layout::Layout,
    subdomain: Subdomain,
    symmetric: bool,
    factors: F,
    /// Only if this rank's subdomain overlaps another.
    staging: Option<Mutex<Staging<T>>>,
    /// Whether every rank has stored the transposed factors, and the adjoint ones.
    is_flipped: [AtomicBool; 2],
    notes: Vec<String>,
}

impl<T: Scalar, F: LocalFactors<T>> Schwarz<T, F> {
    /// Collective.
    pub fn new(a: &Matrix<T>, overlap: Overlap, factor: impl FnOnce(&Csr<T>) -> Result<F>) -> Result<Self> {
        a.check_square()?;
        let communicator = a.context().communicator();
        let subdomain = Subdomain::new(a, overlap.layers)?;
        let factors = subdomain.with_matrix(a, factor)?;
        let staging = (!subdomain.halo.is_idle()).then(|| Staging::new(a, &subdomain).map(Mutex::new));
        Ok(Schwarz {
            layout: a.layout().clone(),
            staging: communicator.agree(staging.transpose())?,
            notes: shared_notes(communicator, factors.notes())?,
            symmetric: overlap.symmetric,
            is_flipped: Default::default(),
            subdomain,
            factors,
        })
    }
}

/// The notes of the first rank that has any, for all ranks.
fn shared_notes(communicator: &Communicator, own: Vec<String>) -> Result<Vec<String>> {
    if communicator.size() == 1 {
        return Ok(own);
    }
    let noting = communicator.all_gather(u8::from(!own.is_empty()))?;
    let Some(first) = noting.iter().position(|&notes| notes > 0) else { return Ok(own) };
    let place = match noting.iter().filter(|&&notes| notes > 0).count() {
        1 => format!("on rank {first}"),
        ranks => format!("on rank {first}, the first of {ranks} ranks with such a note"),
    };
    let text = communicator.broadcast(own.join("\n").into_bytes(), first)?;
    Ok(String::from_utf8_lossy(&text).lines().map(|note| format!("{note} ({place})")).collect())
}

impl<T: Scalar, F: LocalFactors<T>> Operator<T> for Schwarz<T, F> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let is_flipped = &self.is_flipped[usize::from(op == Op::Adjoint)];
        if op != Op::Plain && !is_flipped.load(Relaxed) {
            x.context().communicator().agree(self.factors.prepare(op))?;
            is_flipped.store(true, Relaxed);
        }
        let (x, y) = (x.array(), y.array_mut());
        let Some(staging) = &self.staging else { return self.factors.solve(op, x, y) };
        let staging = &mut *lock(staging);
        // The restricted form reads the overlap and does not write it; its transpose does the reverse.
        staging.extend(&self.subdomain, x, self.symmetric || op == Op::Plain)?;
        self.factors.solve(op, &staging.x, &mut staging.y)?;
        gather(&staging.y, &staging.middle, y)?;
        if self.symmetric || op != Op::Plain { staging.add_overlap(&self.subdomain, y) } else { Ok(()) }
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.is_flipped = Default::default();
        self.subdomain.with_matrix(a, |local| self.factors.refresh(local))?;
        self.notes = shared_notes(a.context().communicator(), self.factors.notes())?;
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}
