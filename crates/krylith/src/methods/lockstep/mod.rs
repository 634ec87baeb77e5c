//! Runs several columns in step, so that each operator is applied once to all of them.
//!
//! A column's solve is a future, written as if it were alone, that waits wherever it needs an operator. When all
//! wait, their vectors are packed side by side, the operator is applied, and they go on. So each column stops by
//! itself, and gets the bits that it would get alone. No thread is involved, and all ranks take the same turns.

mod sharing;

pub(crate) use sharing::Sharing;

use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use smallvec::SmallVec;
use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{self, Poll, Waker};

/// Sixteen numbers in single precision fill a cache line, and the widest SIMD register.
pub(crate) const MOST_LANES: usize = 16;

/// An item for each lane.
pub(crate) type PerLane<I> = SmallVec<[I; MOST_LANES]>;

/// What an operator is applied for. The first that is waited for is served, so columns gather at the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Product,
    /// To precondition residuals that began with a norm near one.
    PreconditionNormalised,
    Precondition,
}

#[derive(Clone, Copy)]
pub(crate) struct Application<'a, T: Scalar> {
    pub operator: &'a dyn Operator<T>,
    pub op: Op,
    pub purpose: Purpose,
}

impl<T: Scalar> Application<'_, T> {
    pub fn apply(self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        match self.purpose {
            Purpose::PreconditionNormalised => self.operator.apply_normalised(self.op, x, y),
            Purpose::Product | Purpose::Precondition => self.operator.apply_op(self.op, x, y),
        }
    }

    fn is_same(self, other: Self) -> bool {
        std::ptr::addr_eq(self.operator, other.operator) && self.op == other.op && self.purpose == other.purpose
    }
}

/// The arguments of a suspended [`Lane::apply`], which keeps them borrowed.
#[derive(Clone, Copy)]
struct Request<T: Scalar> {
    call: Application<'static, T>,
    x: *const Vector<T>,
    y: *mut Vector<T>,
}

/// Withdraws a request if its future is dropped.
struct Withdrawal<'a, T: Scalar>(&'a Cell<Option<Request<T>>>);

impl<T: Scalar> Drop for Withdrawal<'_, T> {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

/// Where the columns meet.
pub(crate) struct Lockstep<T: Scalar> {
    sharing: Sharing,
    requests: [Cell<Option<Request<T>>>; MOST_LANES],
}

/// One column's place in a [`Lockstep`], or none if it is alone.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a, T: Scalar>(Option<(&'a Lockstep<T>, usize)>);

/// Lets the other lanes run.
async fn give_way() {
    let mut has_given_way = false;
    let poll = |_: &mut task::Context| {
        if std::mem::replace(&mut has_given_way, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    std::future::poll_fn(poll).await
}

/// Runs a task whose lane is [`Lane::ALONE`], and which therefore never waits.
pub(crate) fn alone<R>(task: impl Future<Output = R>) -> R {
    match pin!(task).poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a column that is alone waits for no other"),
    }
}

impl<'a, T: Scalar> Lane<'a, T> {
    pub const ALONE: Self = Lane(None);

    /// The place for a request, if this call is made together with the other lanes.
    fn place_for(self, call: Application<T>) -> Option<&'a Cell<Option<Request<T>>>> {
        let (lockstep, number) = self.0?;
        let pays = match call.purpose {
            Purpose::Product => lockstep.sharing.products,
            _ => call.operator.weights().is_none(),
        };
        (pays && call.operator.takes_columns()).then_some(&lockstep.requests[number])
    }

    pub fn shares(self, call: Application<T>) -> bool {
        self.place_for(call).is_some()
    }

    pub async fn apply(self, call: Application<'_, T>, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        let Some(place) = self.place_for(call) else { return call.apply(x, y) };
        // SAFETY: only the lifetime changes, and the request is served or withdrawn before this call ends.
        let call = unsafe { std::mem::transmute::<Application<'_, T>, Application<'static, T>>(call) };
        place.set(Some(Request { call, x, y }));
        let _withdrawal = Withdrawal(place);
        give_way().await;
        Ok(())
    }

    /// Comes between beginning a reduction and waiting for it, so that all lanes may begin theirs first.
    pub async fn overlap(self) {
        if self.0.is_some_and(|(lockstep, _)| lockstep.sharing.has_latency) {
            give_way().await;
        }
    }
}

impl<T: Scalar> Lockstep<T> {
    pub fn new(sharing: Sharing) -> Self {
        Lockstep { sharing, requests: Default::default() }
    }

    /// Runs a task for each of at most [`MOST_LANES`] items, until all have ended or one has failed.
    /// `packed` has the layout of their vectors.
    pub fn run<'a, I, F: Future<Output = Result<()>>>(
        &'a self,
        packed: &mut Pool<T>,
        items: impl Iterator<Item = I>,
        mut start: impl FnMut(Lane<'a, T>, I) -> F,
    ) -> Result<()> {
        let mut items = items.fuse();
        let mut tasks: [Option<F>; MOST_LANES] =
            std::array::from_fn(|number| items.next().map(|item| start(Lane(Some((self, number))), item)));
        assert!(items.next().is_none(), "more items than lanes");
        loop {
            let mut can_go_on = false;
            for (slot, request) in tasks.iter_mut().zip(&self.requests) {
                let Some(task) = slot.as_mut().filter(|_| request.get().is_none()) else { continue };
                // SAFETY: the tasks stay in this array, and are dropped in place.
                match unsafe { Pin::new_unchecked(task) }.poll(&mut task::Context::from_waker(Waker::noop())) {
                    Poll::Ready(result) => {
                        *slot = None;
                        result?;
                    }
                    Poll::Pending => can_go_on |= request.get().is_none(),
                }
            }
            if can_go_on {
                continue;
            }
            let calls = self.requests.iter().filter_map(|request| Some(request.get()?.call));
            match calls.min_by_key(|call| call.purpose) {
                Some(call) => self.serve(call, packed)?,
                None => return Ok(()),
            }
        }
    }

    /// Makes a call for all the lanes that wait for it.
    fn serve(&self, call: Application<T>, packed: &mut Pool<T>) -> Result<()> {
        let mut inputs = PerLane::new();
        let mut outputs = PerLane::new();
        for place in &self.requests {
            if let Some(request) = place.get().filter(|request| call.is_same(request.call)) {
                place.set(None);
                // SAFETY: the lane's task is suspended in `Lane::apply`, which holds this borrow.
                inputs.push(unsafe { &*request.x });
                // SAFETY: as above; it is exclusive, so no other lane has this vector.
                outputs.push(unsafe { &mut *request.y });
            }
        }
        if inputs.len() < self.sharing.least_columns() {
            return inputs.into_iter().zip(outputs).try_for_each(|(x, y)| call.apply(x, y));
        }
        let [x, y] = packed.take_columns(inputs.len().next_power_of_two())?;
        x.pack(&inputs)?;
        call.apply(x, y)?;
        y.unpack(&mut outputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::invalid;
    use crate::testing;
    use std::sync::Mutex;

    /// Doubles, and notes how many columns it was given.
    struct Doubling(Mutex<Vec<usize>>);

    impl Operator<f64> for Doubling {
        fn apply(&self, x: &Vector<f64>, y: &mut Vector<f64>) -> Result<()> {
            self.0.lock().unwrap().push(x.columns());
            y.axpby(2.0, x, 0.0)
        }

        fn takes_columns(&self) -> bool {
            true
        }
    }

    /// Column k is doubled k times, unless it is the one that fails after its first.
    fn double_in_step(operator: &Doubling, failing: usize) -> Result<Vec<f64>> {
        let context = testing::alone(1);
        let mut columns: Vec<_> = (0..6).map(|_| Vector::from_vec(&context, vec![1.0; 3]).unwrap()).collect();
        let mut packed = Pool::new(&context, columns[0].layout());
        let lockstep = Lockstep::new(Sharing { products: true, has_latency: true });
        lockstep.run(&mut packed, columns.iter_mut().enumerate(), |lane, (number, x)| async move {
            let mut y = x.zeros_like()?;
            for _ in 0..number {
                lane.apply(Application { operator, op: Op::Plain, purpose: Purpose::Product }, x, &mut y).await?;
                lane.overlap().await;
                x.copy_from(&y)?;
                if number == failing {
                    return Err(invalid!("lane {number}"));
                }
            }
            Ok(())
        })?;
        columns.iter().map(Vector::maximum).collect()
    }

    #[test]
    fn columns_share_each_call_and_stop_by_themselves() {
        let operator = Doubling(Mutex::default());
        assert_eq!(double_in_step(&operator, usize::MAX).unwrap(), [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
        assert_eq!(*operator.0.lock().unwrap(), [8, 4, 4, 2, 1]);
        assert_eq!(double_in_step(&operator, 3).unwrap_err().to_string(), "lane 3");
    }
}
