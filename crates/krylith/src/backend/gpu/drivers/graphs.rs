//! Runs of kernels that recur, as CUDA graphs: one call starts them all, and they follow each other more closely.
//!
//! The context must be current for all that is done here, dropping included.

use super::{Handle, Launch};
use crate::backend::gpu::GROUP;
use cudarc::driver::result::DriverError;
use cudarc::driver::sys;
use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Enough for the passes of a long GMRES cycle, or the pieces of a multigrid cycle between its halos.
const MOST_RUNS: usize = 256;

/// Calls `call` with a launch as CUDA describes it. The arguments are copied during that call.
pub(super) fn described<R>(
    launch: &Launch,
    call: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> Result<R, DriverError>,
) -> Result<R, DriverError> {
    let too_many = DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE);
    let groups = i32::try_from(launch.groups).map_err(|_| too_many)?;
    let mut places: Vec<*mut c_void> = launch.arguments.iter().map(|word| std::ptr::from_ref(word) as _).collect();
    call(&sys::CUDA_KERNEL_NODE_PARAMS {
        func: launch.kernel as sys::CUfunction,
        gridDimX: groups as u32,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: GROUP as u32,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        kernelParams: places.as_mut_ptr(),
        extra: null_mut(),
        kern: null_mut(),
        ctx: null_mut(),
    })
}

struct Node {
    handle: sys::CUgraphNode,
    /// Those that the executable graph has now.
    arguments: Vec<u64>,
}

/// A chain of kernels.
struct Graph {
    /// Its nodes name those of `executable`, so it must last as long.
    template: sys::CUgraph,
    executable: sys::CUgraphExec,
    nodes: Vec<Node>,
}

impl Graph {
    /// # Safety
    /// The launches are sound.
    unsafe fn new(run: &[Launch]) -> Result<Self, DriverError> {
        let mut template = null_mut();
        // SAFETY: the pointer is to a handle.
        unsafe { sys::cuGraphCreate(&mut template, 0) }.result()?;
        let mut graph = Graph { template, executable: null_mut(), nodes: Vec::new() };
        for launch in run {
            let previous = graph.nodes.last().map_or(std::ptr::null(), |node| &raw const node.handle);
            let count = usize::from(!previous.is_null());
            let mut handle = null_mut();
            described(launch, |kernel| {
                // SAFETY: the caller's promise, and the node before is this graph's.
                unsafe { sys::cuGraphAddKernelNode_v2(&mut handle, template, previous, count, kernel) }.result()
            })?;
            graph.nodes.push(Node { handle, arguments: launch.arguments.to_vec() });
        }
        let mut executable = null_mut();
        // SAFETY: the template is complete.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, template, 0) }.result()?;
        graph.executable = executable;
        Ok(graph)
    }

    /// Gives the nodes the arguments of a run of the same kernels. Earlier replays keep theirs.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    unsafe fn update(&mut self, run: &[Launch]) -> Result<(), DriverError> {
        for (node, launch) in self.nodes.iter_mut().zip(run).filter(|(node, launch)| node.arguments != launch.arguments)
        {
            described(launch, |kernel| {
                // SAFETY: the caller's promise, and the node is still in the template.
                unsafe { sys::cuGraphExecKernelNodeSetParams_v2(self.executable, node.handle, kernel) }.result()
            })?;
            node.arguments.copy_from_slice(launch.arguments);
        }
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both are destroyed once. CUDA lets a replay that is under way finish.
        unsafe {
            if !self.executable.is_null() {
                sys::cuGraphExecDestroy(self.executable);
            }
            sys::cuGraphDestroy(self.template);
        }
    }
}

enum State {
    /// Making a graph costs many launches, so a run gets one only when it recurs.
    SeenOnce,
    Ready(Graph),
    Refused,
}

struct Known {
    state: State,
    last_use: u64,
}

/// The latest runs, each by its kernels and their numbers of groups.
#[derive(Default)]
pub(super) struct Graphs {
    known: HashMap<Vec<(Handle, usize)>, Known>,
    uses: u64,
}

impl Graphs {
    /// Queues a run that has been seen before, and says whether it has.
    ///
    /// # Safety
    /// The launches are sound, and the stream is the current context's.
    pub unsafe fn replay(&mut self, run: &[Launch], stream: sys::CUstream) -> Result<bool, DriverError> {
        self.uses += 1;
        let key: Vec<_> = run.iter().map(|launch| (launch.kernel, launch.groups)).collect();
        let Some(known) = self.known.get_mut(&key) else {
            self.make_room();
            self.known.insert(key, Known { state: State::SeenOnce, last_use: self.uses });
            return Ok(false);
        };
        known.last_use = self.uses;
        // SAFETY: the caller's promise.
        let prepared = unsafe {
            match &mut known.state {
                State::SeenOnce => Graph::new(run).map(|graph| known.state = State::Ready(graph)),
                State::Ready(graph) => graph.update(run),
                State::Refused => Ok(()),
            }
        };
        if let Err(cause) = prepared {
            // A graph only saves time. If the device has failed, the launches will say so.
            tracing::warn!("CUDA refused a graph of {} kernels: {:?}", run.len(), cause.0);
            known.state = State::Refused;
        }
        let State::Ready(graph) = &known.state else { return Ok(false) };
        // SAFETY: the caller's promise.
        unsafe { sys::cuGraphLaunch(graph.executable, stream) }.result().map(|()| true)
    }

    fn make_room(&mut self) {
        if self.known.len() >= MOST_RUNS {
            let oldest = self.known.values().map(|known| known.last_use).min();
            self.known.retain(|_, known| Some(known.last_use) != oldest);
        }
    }
}
