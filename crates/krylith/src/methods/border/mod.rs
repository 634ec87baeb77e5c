//! A sparse matrix F with a border of a few dense rows and columns, A = [F G; D C].
//!
//! With a preconditioner M for F, both W = M G and S = C − D W are small enough to form. A⁻¹ ≈ [I −W; 0 I] [M 0; 0 S⁻¹]
//! [I 0; −D M I] then takes one application of M, and is exact in the border's rows.

mod lines;

pub(crate) use lines::dense_lines;

use super::field::Field;
use super::hints::Hints;
use super::schur::Blocks;
use super::standard::blocks::detect_block_size;
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

pub(crate) struct Bordered<T: Scalar> {
    layout: Layout,
    /// The interior, and the border.
    fields: [Field; 2],
    solvers: [Node<T>; 2],
    work: Mutex<[Pool<T>; 2]>,
    /// D and W.
    rows: Matrix<T>,
    response: Matrix<T>,
}

/// A border often fixes the constant that F leaves open. M must then magnify that, so a floating F is tied down about
/// as weakly as its slowest mode is. Collective.
fn grounded<T: Scalar>(interior: &Matrix<T>) -> Result<Matrix<T>> {
    let mut ones = interior.zero_vector()?;
    let mut sums = interior.zero_vector()?;
    ones.fill(T::ONE)?;
    interior.multiply_seldom(&ones, None, &mut sums)?;
    let diagonal = interior.diagonal()?;
    if sums.norm1()? > 100.0 * T::EPSILON * diagonal.norm1()? {
        return Ok(interior.clone());
    }
    let shift = T::from_real(0.1 / interior.shape().0 as f64);
    interior.add(shift, &Matrix::from_diagonal(&diagonal)?)?.with_block_size(interior.block_size())
}

/// W = M G. Collective.
fn response<T: Scalar>(blocks: &Blocks<T>, inverse: &dyn Operator<T>) -> Result<Matrix<T>> {
    let context = blocks.corner.context();
    let ranks = context.communicator();
    let [interior, border] = [&blocks.primary, &blocks.corner].map(Matrix::layout);
    let size = border.global_len();
    let rows = interior.local_len();
    let mut values = ranks.agree(memory::zeroed(rows * size))?;
    let mut load = blocks.primary.zero_vector()?;
    let mut image = blocks.primary.zero_vector()?;
    for column in 0..size {
        let unit = border.owned().map(|row| if row == column { T::ONE } else { T::ZERO }).collect();
        blocks.gradient.apply(&Vector::from_local(context, border, unit), &mut load)?;
        inverse.apply(&load, &mut image)?;
        values.chunks_exact_mut(size).zip(ranks.agree(image.as_slice())?).for_each(|(row, &entry)| row[column] = entry);
    }
    let starts = ranks.agree(memory::collected((0..rows + 1).map(|row| row * size)))?;
    let columns = ranks.agree(memory::collected((0..rows * size).map(|at| at % size)))?;
    Matrix::from_rows(context, interior, border, &starts, &columns, values)
}

fn complement<T: Scalar>(blocks: &Blocks<T>, response: &Matrix<T>) -> Result<Matrix<T>> {
    blocks.corner.add(-T::ONE, &blocks.divergence.multiply(response)?)
}

impl<T: Scalar> Bordered<T> {
    /// For these rising global `lines`, with what builds the solvers for F and S. Collective.
    pub fn new(
        a: &Matrix<T>,
        hints: &Hints<T>,
        lines: &[usize],
        for_interior: impl FnOnce(&Matrix<T>, &Hints<T>) -> Result<Node<T>>,
        for_border: impl FnOnce(&Matrix<T>) -> Result<Node<T>>,
    ) -> Result<Self> {
        let is_dense = |row: usize| lines.binary_search(&(a.layout().owned().start + row)).is_ok();
        let (mut interior, hints) = Field::new(a, hints, |row| !is_dense(row))?;
        let (border, _) = Field::new(a, &Hints::default(), is_dense)?;
        let mut blocks = Blocks::new(a, &interior, &border)?;
        if blocks.primary.block_size() == 1 && hints.coordinates.is_none() {
            let size = detect_block_size(&blocks.primary)?;
            blocks.primary = blocks.primary.with_block_size(size)?;
            interior = interior.with_block_size(size);
        }
        let inverse = for_interior(&grounded(&blocks.primary)?, &hints)?;
        let response = response(&blocks, &*inverse)?;
        let fields = [interior, border];
        Ok(Bordered {
            layout: a.layout().clone(),
            solvers: [inverse, for_border(&complement(&blocks, &response)?)?],
            work: Mutex::new(fields.each_ref().map(|field| Pool::new(a.context(), field.layout()))),
            fields,
            rows: blocks.divergence,
            response,
        })
    }
}

impl<T: Scalar> Operator<T> for Bordered<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let [interior, border] = &self.fields;
        let [inverse, complement] = &self.solvers;
        let [large, small] = &mut *lock(&self.work);
        let [f, u] = large.take_columns(b.columns())?;
        let [g, defect, p] = small.take_columns(b.columns())?;
        let [rows, response] = [self.rows.form(op)?.product()?, self.response.form(op)?.product()?];
        interior.restrict(b, f)?;
        border.restrict(b, g)?;
        if op == Op::Plain {
            inverse.apply_op(op, f, u)?;
            rows.apply(u, Finish::Residual { b: g }, defect)?;
            complement.apply_op(op, defect, p)?;
            response.apply(p, Finish::Residual { b: u }, f)?;
        } else {
            response.apply(f, Finish::Residual { b: g }, defect)?;
            complement.apply_op(op, defect, p)?;
            rows.apply(p, Finish::Residual { b: f }, u)?;
            inverse.apply_op(op, u, f)?;
        }
        interior.insert(f, x)?;
        border.insert(p, x)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let blocks = Blocks::new(a, &self.fields[0], &self.fields[1])?;
        let [inverse, border] = &mut self.solvers;
        inverse.refresh(&grounded(&blocks.primary)?)?;
        self.response = response(&blocks, &**inverse)?;
        border.refresh(&complement(&blocks, &self.response)?)?;
        self.rows = blocks.divergence;
        Ok(())
    }

    fn varies(&self) -> bool {
        self.solvers[0].varies()
    }

    fn notes(&self) -> Vec<String> {
        let own = format!("{} dense row(s) or column(s) form a border", self.rows.shape().0);
        [vec![own], self.solvers[0].notes()].concat()
    }

    fn hierarchy(&self) -> &[Level] {
        self.solvers[0].hierarchy()
    }
}
