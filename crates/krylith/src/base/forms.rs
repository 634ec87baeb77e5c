//! A value for each of an operator's forms: plain, transposed and adjoint.

use super::error::Result;
use super::lock;
use super::scalar::{Op, Scalar};
use std::sync::{Mutex, OnceLock};

impl Op {
    /// The same map, named so that a real operator's adjoint and transpose share one form.
    pub(crate) fn for_scalar<T: Scalar>(self) -> Op {
        if self == Op::Adjoint && !T::IS_COMPLEX { Op::Transpose } else { self }
    }
}

/// The plain value is always there. The other two are made when they are first asked for, and are kept
/// apart: ask by [`Op::for_scalar`] to have only one of them for real scalars.
pub(crate) struct Forms<V> {
    plain: V,
    transpose: Lazy<V>,
    adjoint: Lazy<V>,
}

/// A value that is made when it is first asked for, and is then read without a lock.
pub(crate) struct Lazy<V> {
    value: OnceLock<V>,
    /// Making a form may be collective, so two threads must not both do it.
    making: Mutex<()>,
}

impl<V> Lazy<V> {
    pub fn new(value: Option<V>) -> Self {
        Lazy { value: value.map_or_else(OnceLock::new, OnceLock::from), making: Mutex::new(()) }
    }

    pub fn get(&self) -> Option<&V> {
        self.value.get()
    }

    /// If `make` fails, the next call tries again.
    #[inline]
    pub fn get_or_make(&self, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        self.get().map_or_else(|| self.make(make), Ok)
    }

    #[cold]
    fn make(&self, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        let _making = lock(&self.making);
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let value = make()?;
        Ok(self.value.get_or_init(|| value))
    }
}

impl<V> Forms<V> {
    pub fn new(plain: V) -> Self {
        Forms { plain, transpose: Lazy::new(None), adjoint: Lazy::new(None) }
    }

    pub fn plain(&self) -> &V {
        &self.plain
    }

    /// Takes no lock once the form is there. If `make` fails, the next call tries again.
    pub fn get_or_make(&self, op: Op, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        match op {
            Op::Plain => Ok(&self.plain),
            Op::Transpose => self.transpose.get_or_make(make),
            Op::Adjoint => self.adjoint.get_or_make(make),
        }
    }

    /// The plain form, and those of the others that have been made, for changing them in place.
    pub fn split_mut(&mut self) -> (&mut V, impl Iterator<Item = (Op, &mut V)>) {
        let others = [(Op::Transpose, &mut self.transpose), (Op::Adjoint, &mut self.adjoint)];
        (&mut self.plain, others.into_iter().filter_map(|(op, form)| Some((op, form.value.get_mut()?))))
    }

    /// A new value for each form that has been made, the plain one first.
    pub fn try_map<U>(&self, mut map: impl FnMut(Op, &V) -> Result<U>) -> Result<Forms<U>> {
        let plain = map(Op::Plain, &self.plain)?;
        let mut lazy = |op, form: &Lazy<V>| form.value.get().map(|value| map(op, value)).transpose().map(Lazy::new);
        Ok(Forms {
            plain,
            transpose: lazy(Op::Transpose, &self.transpose)?,
            adjoint: lazy(Op::Adjoint, &self.adjoint)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::invalid;

    #[test]
    fn a_form_is_made_once_and_a_failure_is_not_kept() {
        let forms = Forms::new(1);
        assert!(forms.get_or_make(Op::Adjoint, || Err(invalid!("not now"))).is_err());
        assert_eq!(*forms.get_or_make(Op::Adjoint, || Ok(3)).unwrap(), 3);
        assert_eq!(*forms.get_or_make(Op::Adjoint, || unreachable!()).unwrap(), 3);
        assert_eq!(*forms.get_or_make(Op::Plain, || unreachable!()).unwrap(), 1);
        let mut doubled = forms.try_map(|_, value| Ok(2 * value)).unwrap();
        let (plain, others) = doubled.split_mut();
        assert_eq!((*plain, others.collect()), (2, vec![(Op::Adjoint, &mut 6)]));
    }
}
