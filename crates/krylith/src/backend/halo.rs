//! Moves a halo between arrays on different ranks while kernels run, by the shortest way that their memory allows.

use super::array::Array;
use super::executor::Device;
use crate::base::error::Result;
use crate::comm::halo::Halo;
use crate::comm::messages::Messages;
use bytemuck::Pod;

/// Sends the rows of `packed`, one for each of the halo's shared entries, and receives its ghosts as the last rows
/// of `extended`. `kernels` run meanwhile. Collective among neighbours.
pub(crate) fn forward_beside<T: Pod + Send + Sync>(
    halo: &Halo,
    messages: &mut Messages,
    packed: &Array<T>,
    extended: &mut Array<T>,
    kernels: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let columns = packed.columns();
    let len = halo.ghosts.len() * columns;
    let first = extended.len() - len;
    let executor = packed.executor();
    let Some(gpu) = &executor.gpu else {
        return halo.forward_beside(messages, packed.host()?, &mut extended.host_mut()?[first..], columns, kernels);
    };

    let mut kernels = Some(kernels);
    let mut kernels_once = || kernels.take().map_or(Ok(()), |kernels| kernels());

    // MPI knows nothing of the device's queue, so the host must see the device reach this point before MPI may touch
    // either array. A rank that only receives spares itself that wait by going through the host.
    if executor.device == Device::Cuda && halo.reaches_cuda() && packed.len() > 0 {
        let from = packed.device(gpu)?.holding::<T>(halo.shared.len() * columns).handle() as usize;
        let into = extended.device_output(gpu, 0)?.handle() as usize + first * size_of::<T>();
        let row_bytes = columns * size_of::<T>();
        // SAFETY: both arrays hold their rows and are borrowed, so `kernels` writes neither and cannot read `extended`.
        let exchange = || unsafe { halo.forward_at(messages, from, into, row_bytes, || Ok(())) };
        // A device that has failed sends its NaNs through the host.
        if gpu.share_beside(&mut kernels_once, exchange)? {
            return Ok(());
        }
    }

    // The device gets its kernels first, and runs them while the host sends from and receives into pinned memory.
    let arrival = gpu.begin_download(packed.device(gpu)?, packed.len() * size_of::<T>())?;
    kernels_once()?;
    let packed = arrival.wait()?;
    extended.write_with(first, len, |ghosts| halo.forward_beside(messages, packed, ghosts, columns, || Ok(())))
}
