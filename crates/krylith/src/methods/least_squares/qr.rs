//! The factor R of a sparse QR factorisation, by Givens rotations in frontal matrices, on the first rank's CPU.
//!
//! RᴴR is the matrix of the normal equations, but R has the accuracy of C, which forming that matrix halves.

use super::probe::RANK_TOLERANCE;
use super::problem::Problem;
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Interrupt;
use std::collections::VecDeque;

/// Applies (RᴴR)⁻¹.
pub(crate) struct Qr<T> {
    /// The column at each place. It is empty on the other ranks, as is `r`.
    order: Vec<usize>,
    /// Each row by rising place, from its diagonal on.
    r: Vec<Row<T>>,
}

struct Row<T> {
    places: Vec<u32>,
    values: Vec<T>,
}

/// An upper trapezoid. Each row holds its entries from the diagonal on, or none if it is zero.
struct Front<T> {
    places: Vec<u32>,
    rows: VecDeque<Vec<T>>,
}

impl<T: Scalar> Front<T> {
    /// Rotates a row into it, whose places are among its own.
    fn absorb(&mut self, places: &[u32], values: &[T]) -> Result<()> {
        let mut row = vec![T::ZERO; self.places.len()];
        for (place, &value) in places.iter().zip(values) {
            row[self.places.partition_point(|own| own < place)] = value;
        }
        for (at, own) in self.rows.iter_mut().enumerate() {
            let row = &mut row[at..];
            if row[0] == T::ZERO {
                continue;
            }
            if own.is_empty() {
                *own = memory::collected(row.iter().copied())?;
                break;
            }
            let length = own[0].modulus().hypot(row[0].modulus());
            let cos = own[0].over(T::from_real(length));
            let sin = row[0].over(T::from_real(length));
            for (upper, lower) in own.iter_mut().zip(row) {
                (*upper, *lower) = (cos.conjugate() * *upper + sin.conjugate() * *lower, cos * *lower - sin * *upper);
            }
        }
        Ok(())
    }

    /// The union of some fronts and rows.
    fn merged(mut fronts: Vec<Front<T>>, rows: &[Row<T>]) -> Result<Self> {
        let all = fronts.iter().map(|front| &front.places).chain(rows.iter().map(|row| &row.places));
        let mut places: Vec<u32> = all.flatten().copied().collect();
        places.sort_unstable();
        places.dedup();
        // Along a chain of the tree one front serves throughout.
        let mut merged = match fronts.iter().position(|front| front.places == places) {
            Some(at) => fronts.remove(at),
            None => Front { rows: vec![Vec::new(); places.len()].into(), places },
        };
        for front in fronts {
            for (at, values) in front.rows.iter().enumerate().filter(|(_, values)| !values.is_empty()) {
                merged.absorb(&front.places[at..], values)?;
            }
        }
        rows.iter().try_for_each(|row| merged.absorb(&row.places, &row.values))?;
        Ok(merged)
    }
}

/// R for `c` with a diagonal matrix below it.
fn factor<T: Scalar>(c: &Csr<T>, below: &[f64], order: &[usize], interrupt: Option<&Interrupt>) -> Result<Vec<Row<T>>> {
    let mut place_of: Vec<u32> = memory::zeroed(order.len())?;
    order.iter().zip(0..).for_each(|(&column, place)| place_of[column] = place);
    let first_place = |row: usize| c.columns_of(row).iter().map(|&column| place_of[column as usize]).min();
    let mut sorted = memory::collected((0..c.rows()).map(|row| (first_place(row), row)))?;
    sorted.sort_unstable();
    let mut sorted = sorted.into_iter().skip_while(|(first, _)| first.is_none()).peekable();

    let mut waiting: Vec<Vec<Front<T>>> = memory::collected(order.iter().map(|_| Vec::new()))?;
    let mut r = memory::with_capacity(order.len())?;
    for (&column, place) in order.iter().zip(0..) {
        memory::check()?;
        if interrupt.is_some_and(|test| test()) {
            return Err(Error::not_solved(Reason::Stopped, "the factorisation was stopped by the caller"));
        }
        let mut rows = Vec::new();
        while let Some((_, row)) = sorted.next_if(|(first, _)| *first == Some(place)) {
            memory::reserve(&mut rows, 1)?;
            let (places, values) = c.pairs(row).map(|(column, value)| (place_of[column as usize], value)).unzip();
            rows.push(Row { places, values });
        }
        rows.push(Row { places: vec![place], values: vec![T::from_real(below[column])] });
        let mut front = Front::merged(std::mem::take(&mut waiting[place as usize]), &rows)?;
        let values = front.rows.pop_front().expect("the diagonal's row has made it");
        r.push(Row { places: memory::collected(front.places.iter().copied())?, values });
        front.places.remove(0);
        if let Some(&parent) = front.places.first() {
            waiting[parent as usize].push(front);
        }
    }
    Ok(r)
}

fn gathered<T: Scalar>(ranks: &Communicator, vector: &Vector<T>) -> Result<Vec<T>> {
    ranks.gather(ranks.agree(vector.as_slice().and_then(|own| memory::collected(own.iter().copied())))?, 0)
}

impl<T: Scalar> Qr<T> {
    /// Of [C; Λ], shifted by less than the rank's tolerance. `order` is this rank's part of the columns' order.
    /// Collective.
    pub fn new(problem: &Problem<T>, order: Vec<usize>, interrupt: Option<&Interrupt>) -> Result<Self> {
        let ranks = problem.c.context().communicator();
        let order = ranks.gather(order, 0)?;
        let mut squares = problem.zero_y()?;
        squares.fill(T::from_real((RANK_TOLERANCE / 4.0).powi(2)))?;
        problem.damping.iter().try_for_each(|damping| squares.axpy(T::ONE, damping))?;
        let below: Vec<f64> = gathered(ranks, &squares)?.into_iter().map(|square| square.real().sqrt()).collect();
        let whole = problem.c.entries()?.gathered()?;
        let r = if ranks.rank() == 0 { factor(&whole, &below, &order, interrupt) } else { Ok(Vec::new()) };
        Ok(Qr { r: ranks.agree(r)?, order })
    }

    fn substitute(&self, whole: &mut [T]) -> Result<()> {
        let mut work = memory::collected(self.order.iter().map(|&column| whole[column]))?;
        for (place, Row { places, values }) in self.r.iter().enumerate() {
            let solved = work[place].over(values[0].conjugate());
            work[place] = solved;
            places.iter().zip(values).skip(1).for_each(|(&at, value)| work[at as usize] -= value.conjugate() * solved);
        }
        for (place, Row { places, values }) in self.r.iter().enumerate().rev() {
            let terms = places.iter().zip(values).skip(1);
            work[place] = terms.fold(work[place], |sum, (&at, &value)| sum - value * work[at as usize]).over(values[0]);
        }
        self.order.iter().zip(work).for_each(|(&column, value)| whole[column] = value);
        Ok(())
    }
}

impl<T: Scalar> Operator<T> for Qr<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let ranks = x.context().communicator();
        let mut whole = gathered(ranks, x)?;
        ranks.agree(self.substitute(&mut whole))?;
        y.array_mut().write_at(0, &ranks.broadcast(whole, 0)?[x.layout().owned()])
    }
}
