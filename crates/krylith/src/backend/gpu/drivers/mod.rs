//! The little that differs between CUDA and OpenCL. All above it is the same code for both.

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod graphs;
#[cfg(feature = "cuda")]
mod nvrtc;
#[cfg(feature = "opencl")]
mod opencl;

use crate::backend::executor::Device;
use crate::base::error::{Error, ErrorKind, Result, invalid};
use std::sync::Arc;

/// A driver's name for memory, a program, a kernel, an event or a stream.
pub(crate) type Handle = u64;

/// A device that a driver has found.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    name: String,
    memory: usize,
    is_gpu: bool,
    /// Its OpenCL platform. The devices of one have the same compiler, and so give the same bits.
    platform: usize,
    obstacle: Option<String>,
}

impl DeviceInfo {
    /// The maker's name for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its memory in bytes.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// False for anything else that OpenCL drives: a CPU, as with PoCL, an FPGA or a simulator.
    pub fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    /// Why Krylith cannot use it, and what to install if that would help.
    pub fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }
}

/// A kernel on groups of [`GROUP`](super::GROUP) threads. Every argument is eight bytes wide.
pub(crate) struct Launch<'a> {
    pub kernel: Handle,
    pub groups: usize,
    pub arguments: &'a [u64],
}

/// One device, and one queue on it that runs its commands in order.
///
/// # Safety
/// For every unsafe method: handles come from this driver and have not been released, ranges lie
/// within their memory, and host memory stays valid and untouched until the command has run.
pub(crate) trait Driver: Send + Sync {
    /// All that a compiled program depends on, beside its source.
    fn target(&self) -> &str;
    /// The `CUstream` or `cl_command_queue`.
    fn stream(&self) -> Handle;
    /// The threads that run in step: 32 or 64.
    fn warp(&self) -> usize;
    /// Whether a group that has begun goes on, even while others do nothing but wait for it.
    fn promises_progress(&self) -> bool;
    /// The most bytes in one piece, however many are free.
    fn largest_allocation(&self) -> usize;

    fn allocate(&self, bytes: usize) -> Result<Handle>;
    /// Queued commands may still use the memory.
    unsafe fn free(&self, memory: Handle);
    /// Fails unless the caller's memory is on this device, has these bytes and is aligned.
    unsafe fn check_foreign(&self, memory: Handle, bytes: usize, alignment: usize) -> Result<()>;
    /// Page-locked host memory, which copies reach without stopping the host.
    fn pin(&self, bytes: usize) -> Result<(Handle, *mut u8)>;
    unsafe fn unpin(&self, memory: Handle, address: *mut u8);

    unsafe fn zero(&self, memory: Handle, bytes: usize) -> Result<()>;
    unsafe fn upload(&self, from: *const u8, to: Handle, offset: usize, bytes: usize) -> Result<()>;
    unsafe fn download(&self, from: Handle, offset: usize, to: *mut u8, bytes: usize) -> Result<()>;
    unsafe fn copy(&self, from: Handle, to: Handle, bytes: usize) -> Result<()>;

    fn compile(&self, source: &str) -> Result<Vec<u8>>;
    /// `binary` came from `compile` for the same target. Programs and kernels last as long as the driver.
    unsafe fn load(&self, binary: &[u8]) -> Result<Handle>;
    unsafe fn kernel(&self, program: Handle, name: &str) -> Result<Handle>;
    unsafe fn launch(&self, launch: &Launch) -> Result<()>;
    /// Queues a run of kernels at once if it has a way to, and says whether it has.
    unsafe fn replay(&self, run: &[Launch]) -> Result<bool>;
    /// Has the device begin on the commands so far, which a driver may hold back while the host waits for other ranks.
    fn flush(&self) -> Result<()>;

    /// An event after all commands so far.
    fn mark(&self) -> Result<Handle>;
    unsafe fn wait(&self, event: Handle) -> Result<()>;
    unsafe fn forget(&self, event: Handle);
    /// Waits for all commands so far.
    fn finish(&self) -> Result<()>;
    /// Makes later commands wait for what the caller's stream holds now.
    unsafe fn follow(&self, stream: Handle) -> Result<()>;
    /// Makes the later commands of the caller's stream wait for all commands so far.
    unsafe fn precede(&self, stream: Handle) -> Result<()>;
    /// Runs `call` so that another library, such as MPI, can use this device's memory in it.
    fn share(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Device, message)
}

fn not_built(device: Device) -> Error {
    fault(format!("this build of Krylith has no {device} support: build it with `--features {device}`"))
}

/// The CUDA or OpenCL devices of this machine, by index. If there is none, the error says what to install.
///
/// ```
/// use krylith::{Device, devices};
///
/// match devices(Device::Cuda) {
///     Ok(found) => found.iter().for_each(|gpu| println!("{}: {} bytes", gpu.name(), gpu.memory())),
///     Err(missing) => println!("{missing}"),
/// }
/// ```
pub fn devices(device: Device) -> Result<Vec<DeviceInfo>> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda => cuda::list(),
        #[cfg(feature = "opencl")]
        Device::OpenCl => opencl::list(),
        Device::Cpu => Err(invalid!("the CPU has no list of devices: choose cuda or opencl")),
        #[cfg(not(all(feature = "cuda", feature = "opencl")))]
        _ => Err(not_built(device)),
    }
}

/// Which of the listed devices a rank takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Choice {
    Index(usize),
    /// The ranks of a node take its usable devices in turn: its GPUs, if it has any, and only those of one platform.
    RankOnNode(usize),
}

impl Choice {
    fn among(self, device: Device, found: &[DeviceInfo]) -> Result<usize> {
        let index = match self {
            Choice::Index(index) => index,
            Choice::RankOnNode(rank) => {
                // A GPU that cannot be used must not lead quietly to a CPU.
                let has_gpu = found.iter().any(|info| info.is_gpu);
                let wanted: Vec<usize> = (0..found.len()).filter(|&k| found[k].is_gpu == has_gpu).collect();
                let mut usable: Vec<usize> = wanted.iter().copied().filter(|&k| found[k].obstacle.is_none()).collect();
                // A GPU may be listed by two platforms, and one in the processor by a platform of its own.
                let platform = usable.first().map(|&k| found[k].platform);
                usable.retain(|&k| Some(found[k].platform) == platform);
                if usable.is_empty() { wanted[0] } else { usable[rank % usable.len()] }
            }
        };
        match found.get(index) {
            None => Err(fault(format!("there is no {device} device {index}: the last is {}", found.len() - 1))),
            Some(DeviceInfo { name, obstacle: Some(obstacle), .. }) => {
                Err(fault(format!("{device} device {index} ({name}) cannot be used: {obstacle}")))
            }
            Some(_) => Ok(index),
        }
    }
}

/// The driver, and the index and description of its device.
pub(super) fn open(device: Device, choice: Choice) -> Result<(Arc<dyn Driver>, usize, DeviceInfo)> {
    let mut found = devices(device)?;
    let index = choice.among(device, &found)?;
    let driver: Result<Arc<dyn Driver>> = match device {
        #[cfg(feature = "cuda")]
        Device::Cuda => cuda::open(index),
        #[cfg(feature = "opencl")]
        Device::OpenCl => opencl::open(index),
        _ => Err(not_built(device)),
    };
    Ok((driver?, index, found.swap_remove(index)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(is_gpu: bool, obstacle: Option<&str>) -> DeviceInfo {
        DeviceInfo { name: "x".into(), memory: 0, is_gpu, platform: 0, obstacle: obstacle.map(String::from) }
    }

    #[test]
    fn a_nodes_ranks_take_its_usable_gpus_in_turn() {
        let found = [info(false, None), info(true, None), info(true, Some("no f64")), info(true, None)];
        let taken = [0, 1, 2].map(|rank| Choice::RankOnNode(rank).among(Device::OpenCl, &found).unwrap());
        assert_eq!(taken, [1, 3, 1]);
        assert_eq!(Choice::Index(0).among(Device::OpenCl, &found).unwrap(), 0);
        assert!(Choice::Index(4).among(Device::OpenCl, &found).unwrap_err().to_string().contains("the last is 3"));
    }

    #[test]
    fn they_stay_on_the_first_platform_with_a_usable_gpu() {
        let on = |platform, info| DeviceInfo { platform, ..info };
        let gpu = || info(true, None);
        let found = [on(0, info(true, Some("no f64"))), on(1, gpu()), on(1, gpu()), on(2, gpu())];
        let taken = [0, 1, 2, 3].map(|rank| Choice::RankOnNode(rank).among(Device::OpenCl, &found).unwrap());
        assert_eq!(taken, [1, 2, 1, 2]);
    }

    #[test]
    fn an_unusable_gpu_is_an_error_even_beside_a_cpu() {
        let found = [info(false, None), info(true, Some("no f64"))];
        assert!(Choice::RankOnNode(0).among(Device::OpenCl, &found).unwrap_err().to_string().contains("no f64"));
    }
}
