//! The caller's functions, as operators and as a monitor.

use crate::agreement::agreed;
use crate::arguments::{invalid, required};
use crate::conventions::{KRYLITH_WITH_ITERATE, KrylithFlags};
use crate::handles::{register, withdraw};
use crate::vector::KrylithVector;
use krylith::{Communicator, Error, ErrorKind, Op, Operator, Progress, Result, Scalar, Vector};
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;
use std::sync::Arc;

/// Overwrites y with the image of x, and returns 0. Any other number, on any rank, ends the solve on all with
/// KRYLITH_INVALID_INPUT. All ranks are called together, so it may make collective calls, but none on its own solver.
/// The vectors are the solver's, and last until it returns. Only their owned entries count.
pub type KrylithApply =
    Option<unsafe extern "C" fn(data: *mut c_void, x: *const KrylithVector, y: *mut KrylithVector) -> c_int>;

/// Is told the method's own estimate of the relative residual after each iteration, and returns 0 to go on. Any other
/// number, on any rank, ends the solve on all with KRYLITH_NOT_SOLVED and the reason "stopped". `x` is the iterate with
/// KRYLITH_WITH_ITERATE, and else null.
pub type KrylithMonitor = Option<
    unsafe extern "C" fn(data: *mut c_void, iteration: i64, relative_residual: f64, x: *const KrylithVector) -> c_int,
>;

/// What the caller wants back in each call.
#[derive(Clone, Copy)]
struct Data(*mut c_void);

// SAFETY: the pointer is only handed back, to a function that the caller gave for a solver that any thread may use.
unsafe impl Send for Data {}
// SAFETY: as above.
unsafe impl Sync for Data {}

/// A handle that lives while a callback runs.
struct Argument {
    vector: Arc<KrylithVector>,
    handle: *mut KrylithVector,
}

impl Argument {
    fn new(vector: KrylithVector) -> Self {
        let vector = Arc::new(vector);
        Argument { handle: register(vector.clone()), vector }
    }
}

impl Drop for Argument {
    fn drop(&mut self) {
        withdraw(self.handle);
        // A field, or another thread's call, may still hold it.
        self.vector.expire();
    }
}

#[derive(Clone, Copy)]
pub struct Callback {
    apply: KrylithApply,
    adjoint: KrylithApply,
    data: Data,
    /// What it is, for messages.
    role: &'static str,
}

impl Callback {
    /// Collective.
    ///
    /// # Safety
    /// The functions can be called with `data` for as long as the result or a copy exists.
    pub unsafe fn new(
        ranks: &Communicator,
        role: &'static str,
        [apply, adjoint]: [KrylithApply; 2],
        data: *mut c_void,
    ) -> Result<Self> {
        agreed(ranks, &[("adjoint", adjoint.is_some().into())], required(apply, "apply"))?;
        Ok(Callback { apply, adjoint, data: Data(data), role })
    }

    fn call<T: Scalar>(&self, function: KrylithApply, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let role = self.role;
        let missing = || Error::new(ErrorKind::Unsupported, format!("the {role} was given no `adjoint` function"));
        let function = function.ok_or_else(missing)?;
        // SAFETY: the promise made to `new`; the arguments expire before the borrows end.
        let returned = unsafe {
            let input = Argument::new(KrylithVector::input(x));
            let output = Argument::new(KrylithVector::output(y));
            function(self.data.0, input.handle, output.handle)
        };
        let ranks = x.context().communicator();
        ranks.agree(match returned {
            0 => Ok(()),
            _ if ranks.size() == 1 => Err(invalid(format!("the {role}'s callback returned {returned}"))),
            _ => Err(invalid(format!("the {role}'s callback returned {returned} on rank {}", ranks.rank()))),
        })
    }
}

impl<T: Scalar> Operator<T> for Callback {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.call(self.apply, x, y)
    }

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        match op {
            Op::Plain => self.apply(x, y),
            Op::Transpose if T::IS_COMPLEX => {
                let mut conjugate = x.duplicate()?;
                conjugate.conjugate()?;
                self.call(self.adjoint, &conjugate, y)?;
                y.conjugate()
            }
            _ => self.call(self.adjoint, x, y),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Monitor {
    function: unsafe extern "C" fn(*mut c_void, i64, f64, *const KrylithVector) -> c_int,
    data: Data,
    wants_iterate: bool,
}

impl Monitor {
    /// # Safety
    /// As for [`Callback::new`].
    pub unsafe fn new(function: KrylithMonitor, flags: KrylithFlags, data: *mut c_void) -> Option<Self> {
        Some(Monitor { function: function?, data: Data(data), wants_iterate: flags & KRYLITH_WITH_ITERATE != 0 })
    }

    /// Collective.
    pub fn observe<T: Scalar>(&self, progress: &Progress<T>) -> Result<ControlFlow<()>> {
        let iterate = self.wants_iterate.then(|| progress.iterate()).transpose()?;
        // SAFETY: the promise made to `new`; the argument expires before the iterate goes.
        let returned = unsafe {
            let argument = iterate.as_ref().map(|x| Argument::new(KrylithVector::input(x)));
            let x = argument.as_ref().map_or(std::ptr::null_mut(), |argument| argument.handle);
            (self.function)(self.data.0, progress.iteration() as i64, progress.relative_residual(), x)
        };
        Ok(if returned == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }
}
