//! Work vectors, which are made when first needed and then kept.

use super::context::Context;
use super::vector::Vector;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;

/// Its vectors hold whatever was left in them. Taking some is collective.
pub(crate) struct Pool<T> {
    context: Context,
    layout: Layout,
    vectors: Vec<Vector<T>>,
}

impl<T: Scalar> Pool<T> {
    pub fn new(context: &Context, layout: &Layout) -> Self {
        Pool { context: context.clone(), layout: layout.clone(), vectors: Vec::new() }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn first(&mut self, count: usize) -> Result<&mut [Vector<T>]> {
        while self.vectors.len() < count {
            self.vectors.push(Vector::from_zeros(&self.context, &self.layout)?);
        }
        Ok(&mut self.vectors[..count])
    }

    pub fn take<const N: usize>(&mut self) -> Result<&mut [Vector<T>; N]> {
        Ok(self.first(N)?.first_chunk_mut().expect("N vectors"))
    }

    /// The same with this many columns each.
    pub fn take_columns<const N: usize>(&mut self, columns: usize) -> Result<&mut [Vector<T>; N]> {
        let vectors = self.take()?;
        vectors.iter_mut().try_for_each(|vector| vector.set_columns(columns))?;
        Ok(vectors)
    }
}
