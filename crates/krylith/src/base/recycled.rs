//! Lists that a thread keeps from one use to the next, so that short kernels allocate nothing.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// A thread that receives more from others than it uses keeps no more than this.
const MOST_SPARES: usize = 256;

/// A thread's idle ones. They are boxed so that moving one costs a word.
pub(crate) type Spares<B> = RefCell<Vec<Box<B>>>;

pub(crate) trait Recyclable: Default + 'static {
    const SPARES: &'static LocalKey<Spares<Self>>;

    /// Forgets the contents, and keeps the room.
    fn clear(&mut self);
}

/// Defines [`Recyclable::SPARES`] for a type.
macro_rules! spares {
    ($type:ty) => {
        const SPARES: &'static std::thread::LocalKey<$crate::base::recycled::Spares<Self>> = {
            thread_local!(static SPARES: $crate::base::recycled::Spares<$type> = const { std::cell::RefCell::new(Vec::new()) });
            &SPARES
        };
    };
}
pub(crate) use spares;

/// A cleared `B`, which goes to the thread's spares when it is dropped.
pub(crate) struct Recycled<B: Recyclable>(Option<Box<B>>);

impl<B: Recyclable> Recycled<B> {
    #[inline(always)]
    pub fn new() -> Self {
        let spare = B::SPARES.try_with(|spares| spares.borrow_mut().pop());
        Recycled(Some(spare.ok().flatten().unwrap_or_default()))
    }
}

impl<B: Recyclable> Deref for Recycled<B> {
    type Target = B;

    #[inline]
    fn deref(&self) -> &B {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl<B: Recyclable> DerefMut for Recycled<B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut B {
        self.0.as_mut().expect("it is taken only on drop")
    }
}

impl<B: Recyclable> Drop for Recycled<B> {
    #[inline]
    fn drop(&mut self) {
        let Some(mut used) = self.0.take() else { return };
        used.clear();
        // A thread that is ending has no spares any more.
        _ = B::SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < MOST_SPARES {
                spares.push(used);
            }
        });
    }
}
