//! Lists of numbers that a solver uses again, so that a repeated solve allocates none.

use crate::backend::cpu::memory;
use crate::base::error::Result;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

#[derive(Default)]
pub(super) struct Shelf(RefCell<Vec<Vec<f64>>>);

/// It goes back on its shelf when it is dropped.
pub(super) struct Numbers<'a> {
    items: Vec<f64>,
    shelf: &'a Shelf,
}

impl Shelf {
    pub fn filled(&self, len: usize, value: f64) -> Result<Numbers<'_>> {
        let mut spare = self.0.borrow_mut();
        let fitting = spare.iter().position(|items| items.len() == len);
        let mut items = fitting.map_or_else(|| memory::zeroed(len), |at| Ok(spare.swap_remove(at)))?;
        items.fill(value);
        Ok(Numbers { items, shelf: self })
    }
}

impl Deref for Numbers<'_> {
    type Target = [f64];
    fn deref(&self) -> &[f64] {
        &self.items
    }
}

impl DerefMut for Numbers<'_> {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.items
    }
}

impl Drop for Numbers<'_> {
    fn drop(&mut self) {
        self.shelf.0.borrow_mut().push(std::mem::take(&mut self.items));
    }
}
