//! What `krylith selftest` cannot see: transfers and waits, ranks, streams and faults. They run on the
//! first OpenCL device, which PoCL can be.

mod columns;
mod factors;
mod failures;
mod grids;
mod memory;
mod pool;
mod ranks;
mod recording;
mod setup;
mod sort;
mod traffic;
mod triangle;

pub(super) use failures::Faults;

use crate::testing::Reference;
use crate::{Communicator, Context, Device, DeviceMemory, Layout, Matrix, Result, Vector};

fn device_of(communicator: &Communicator) -> Context {
    Context::builder().device(Device::OpenCl).communicator(communicator.clone()).threads(1).build().unwrap()
}

fn device() -> Context {
    device_of(&Communicator::single())
}

/// Items on the device, as a caller would hold them.
struct Held<T> {
    memory: DeviceMemory<T>,
    _words: Vector<f32>,
}

fn held<T: bytemuck::Pod>(context: &Context, items: &[T]) -> Held<T> {
    let words = Vector::from_vec(&context.local(), bytemuck::cast_slice(items).to_vec()).unwrap();
    // SAFETY: the vector lives as long as the memory is named, and holds these items.
    Held { memory: unsafe { DeviceMemory::new(words.device_address().unwrap(), items.len(), None) }, _words: words }
}

fn from_arrays(
    context: &Context,
    width: usize,
    starts: &[i64],
    columns: &[i32],
    values: &[f64],
) -> Result<Matrix<f64>> {
    let (starts, columns, values) = (held(context, starts), held(context, columns), held(context, values));
    Matrix::from_device_csr(context, width, &starts.memory, &columns.memory, &values.memory)
}

/// A matrix that has never been on the host.
fn born_on_device(context: &Context, whole: &Reference<f64>, layout: &Layout) -> Matrix<f64> {
    let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
    for row in &whole.0[layout.owned()] {
        entries.extend(row.iter().map(|&(column, value)| (column as i32, value)));
        starts.push(entries.0.len() as i64);
    }
    from_arrays(context, whole.0.len(), &starts, &entries.0, &entries.1).unwrap()
}
