//! Where work runs: a device, threads and a communicator.

use crate::backend::cpu::crew::Affinity;
use crate::backend::cpu::team::Team;
use crate::backend::cpu::thread_limit::openmp_threads;
use crate::backend::executor::{Device, Executor};
use crate::backend::gpu::drivers::{Choice, DeviceInfo};
use crate::base::counters::Counters;
use crate::base::error::{Error, Result, ensure};
use crate::comm::communicator::Communicator;
use crate::comm::layout::Layout;
use std::sync::{Arc, OnceLock};

const MOST_THREADS: usize = 1024;

/// The device, threads and ranks that vectors and matrices live on. Clones share them.
///
/// The default is the CPU, all the ranks of the job, and each node's cores shared among its ranks, up to
/// `OMP_NUM_THREADS` for each. If that cannot be had, the first vector or matrix made from it gives the error.
///
/// ```
/// let context = krylith::Context::builder().threads(2).build()?;
/// assert_eq!(context.threads(), 2);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

/// Behind one count, as each vector holds a clone.
struct Shared {
    executor: Arc<Executor>,
    communicator: Communicator,
    fault: Option<Error>,
    local: OnceLock<Context>,
}

/// The choices for a [`Context`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextBuilder {
    device: Device,
    device_index: Option<usize>,
    threads: Option<usize>,
    communicator: Option<Communicator>,
}

impl ContextBuilder {
    /// The kind of device. There is no fallback to another.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// This rank's place in the list of [`devices`](crate::devices). By default a node's ranks take its
    /// usable GPUs in turn.
    pub fn device_index(mut self, index: usize) -> Self {
        self.device_index = Some(index);
        self
    }

    /// The threads of each rank, from 1 to 1024, whatever `OMP_NUM_THREADS` and
    /// [`set_thread_limit`](crate::set_thread_limit) say. No result depends on it.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The ranks, instead of [`Communicator::world`].
    pub fn communicator(mut self, communicator: Communicator) -> Self {
        self.communicator = Some(communicator);
        self
    }

    /// Opens the device. The threads start when there is first enough work for two. Collective.
    pub fn build(self) -> Result<Context> {
        let communicator = self.communicator.map_or_else(Communicator::world, Ok)?;
        let threads = self.threads.unwrap_or_else(|| {
            let cores = communicator.cores(Affinity::bound_cores()).min(MOST_THREADS);
            openmp_threads().map_or(cores, |allowed| cores.min(allowed))
        });
        let executor = || {
            ensure!(
                (1..=MOST_THREADS).contains(&threads),
                "the number of threads must be from 1 to {MOST_THREADS}, not {threads}"
            );
            ensure!(self.device != Device::Cpu || self.device_index.is_none(), "a device index needs cuda or opencl");
            Executor::new(
                self.device,
                self.device_index.map_or(Choice::RankOnNode(communicator.node().0), Choice::Index),
                threads,
            )
        };
        let executor = communicator.agree(executor())?;
        if self.threads.is_none() {
            executor.team.obey_limit();
        }
        // A device's ranks make other collective calls than the CPU's.
        ensure!(communicator.alike(executor.gpu.is_some().into())?, "some ranks are on the cpu, and others are not");
        if let Some(gpu) = executor.gpu.as_ref().filter(|_| communicator.size() > 1) {
            gpu.note_partners();
        }
        Ok(Context::new(Arc::new(executor), communicator, None))
    }
}

impl Default for Context {
    fn default() -> Self {
        Context::builder().build().unwrap_or_else(|fault| {
            let executor = Executor::new(Device::Cpu, Choice::Index(0), 1);
            let executor = executor.expect("one thread on the CPU needs no resources");
            Context::new(Arc::new(executor), Communicator::single(), Some(fault))
        })
    }
}

impl Context {
    fn new(executor: Arc<Executor>, communicator: Communicator, fault: Option<Error>) -> Self {
        Context(Arc::new(Shared { executor, communicator, fault, local: OnceLock::new() }))
    }

    /// Starts from the default choices.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The kind of device.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.executor.device
    }

    /// This rank's place in the list of [`devices`](crate::devices); `None` on the CPU.
    pub fn device_index(&self) -> Option<usize> {
        self.0.executor.gpu.as_ref().map(|gpu| gpu.index)
    }

    /// This rank's device; `None` on the CPU.
    pub fn device_info(&self) -> Option<&DeviceInfo> {
        self.0.executor.gpu.as_ref().map(|gpu| &gpu.info)
    }

    /// The `CUstream` or `cl_command_queue` on which all of this context's device work runs, in order;
    /// `None` on the CPU. The caller may queue their own work on it.
    pub fn stream(&self) -> Option<u64> {
        self.0.executor.gpu.as_ref().map(|gpu| gpu.stream())
    }

    /// Waits for the device to finish all that this rank has queued, as a timing must. Whatever reads a
    /// result on the host waits by itself.
    pub fn synchronize(&self) -> Result<()> {
        self.0.executor.gpu.as_ref().map_or(Ok(()), |gpu| gpu.finish())
    }

    /// The threads of this rank.
    #[inline]
    pub fn threads(&self) -> usize {
        self.0.executor.team.threads()
    }

    /// Those of them that [`set_thread_limit`](crate::set_thread_limit) lets work at present.
    #[inline]
    pub fn allowed_threads(&self) -> usize {
        self.0.executor.team.allowed_threads()
    }

    /// The ranks.
    #[inline]
    pub fn communicator(&self) -> &Communicator {
        &self.0.communicator
    }

    /// All that this rank has done in this context, and over its communicator, so far.
    #[inline]
    pub fn counters(&self) -> Counters {
        self.0.executor.tally.read().plus(&self.0.communicator.tally().read())
    }

    /// Whether it is one rank's CPU, where no call waits for a device or for a message.
    pub(crate) fn is_one_host(&self) -> bool {
        self.communicator().size() == 1 && self.device() == Device::Cpu
    }

    #[inline]
    /// Alike on every rank.
    pub(crate) fn has_gpu(&self) -> bool {
        self.device() != Device::Cpu
    }

    pub(crate) fn executor(&self) -> &Arc<Executor> {
        &self.0.executor
    }

    #[inline]
    pub(crate) fn team(&self) -> &Team {
        &self.0.executor.team
    }

    /// The same device and threads, for this rank alone.
    pub(crate) fn local(&self) -> Context {
        if self.communicator().size() == 1 {
            return self.clone();
        }
        let alone = || Context::new(self.0.executor.clone(), Communicator::single(), self.0.fault.clone());
        self.0.local.get_or_init(alone).clone()
    }

    /// Fails if this is a default context that could not be had.
    #[inline]
    pub(crate) fn check_sound(&self) -> Result<()> {
        self.0.fault.clone().map_or(Ok(()), Err)
    }

    /// Fails unless data with this layout can live here.
    #[inline]
    pub(crate) fn check(&self, layout: &Layout) -> Result<()> {
        self.check_sound().and_then(|()| layout.check_for(&self.0.communicator))
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Context({}, {} threads, {:?})", self.device(), self.threads(), self.0.communicator)
    }
}
