//! Where a rank's kernels run.

use super::cpu::team::Team;
use super::gpu::Gpu;
use super::gpu::drivers::Choice;
use crate::base::counters::Tally;
use crate::base::error::{Error, Result, invalid};
use std::sync::Arc;

/// The kind of processor that holds the data and runs the kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The host's threads.
    #[default]
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
    /// An OpenCL device, such as an AMD or Intel GPU.
    OpenCl,
}

impl Device {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Device::Cpu => "cpu",
            Device::Cuda => "cuda",
            Device::OpenCl => "opencl",
        }
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.word())
    }
}

impl std::str::FromStr for Device {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self> {
        let known = [Device::Cpu, Device::Cuda, Device::OpenCl].into_iter().find(|device| device.to_string() == name);
        known.ok_or_else(|| invalid!("unknown device `{name}`: choose cpu, cuda or opencl"))
    }
}

/// A device, the host's threads (which a GPU's set-up uses too), and the count of their work.
pub(crate) struct Executor {
    pub device: Device,
    /// Absent on the CPU.
    pub gpu: Option<Arc<Gpu>>,
    pub team: Arc<Team>,
    pub tally: Arc<Tally>,
}

impl Executor {
    pub fn new(device: Device, choice: Choice, threads: usize) -> Result<Self> {
        let tally = Arc::default();
        let team = Arc::new(Team::new(threads)?);
        let gpu = (device != Device::Cpu).then(|| Gpu::open(device, choice, &team, &tally)).transpose()?;
        Ok(Executor { device, gpu, team, tally })
    }

    /// For calls that take or give device memory.
    pub fn needed_gpu(&self) -> Result<&Arc<Gpu>> {
        self.gpu.as_ref().ok_or_else(|| invalid!("device memory needs a context on cuda or opencl, not on the cpu"))
    }
}
