//! The CUDA driver. It works in the device's primary context, which CuPy and the CUDA runtime share,
//! on a stream of its own that does not synchronise with the default stream.

use super::graphs::{Graphs, described};
use super::nvrtc::{self, Nvrtc};
use super::{DeviceInfo, Driver, Handle, Launch, fault};
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::lock;
use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

/// The prelude's atomic loads and stores exist from this architecture on.
const OLDEST_ARCHITECTURE: i32 = 70;
/// Fewer kernels start as fast one by one.
const SHORTEST_GRAPH: usize = 3;

fn failed(cause: DriverError) -> Error {
    match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::new(ErrorKind::OutOfMemory, "the CUDA device is out of memory"),
        CUresult::CUDA_ERROR_STUB_LIBRARY => fault(
            "the libcuda that was found is the CUDA toolkit's stub: take its `stubs` folder off LD_LIBRARY_PATH, \
             and install NVIDIA's driver if it is missing",
        ),
        code => {
            let text = cause.error_string().unwrap_or_default().to_string_lossy();
            fault(format!("CUDA failed with {code:?}: {text}"))
        }
    }
}

fn architecture(device: sys::CUdevice) -> Result<i32, DriverError> {
    // SAFETY: the device came from `cuDeviceGet`.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) };
    Ok(10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
}

/// The major version of the latest CUDA that the driver supports.
fn driver_version() -> Result<i32, DriverError> {
    let mut version = 0;
    // SAFETY: the pointer is to an integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(version / 1000)
}

/// What keeps kernels from being compiled for a device and loaded by its driver.
fn obstacle(driver: i32, architecture: i32) -> Option<String> {
    if architecture < OLDEST_ARCHITECTURE {
        return Some("its compute capability is below 7.0".into());
    }
    if driver < nvrtc::OLDEST_VERSION {
        let oldest = nvrtc::OLDEST_VERSION;
        return Some(format!("NVIDIA's driver is for CUDA {driver}, but {oldest} or later is needed: update it"));
    }
    Nvrtc::suiting(driver, architecture).err().map(|lack| lack.to_string())
}

pub(super) fn list() -> Result<Vec<DeviceInfo>> {
    // SAFETY: this loads NVIDIA's library, whose initialisers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err(fault("NVIDIA's driver (libcuda) was not found: on a machine with an NVIDIA GPU, install it"));
    }
    let count = match result::init().and_then(|()| result::device::get_count()) {
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            return Err(fault("NVIDIA's driver found no GPU: check `nvidia-smi` and CUDA_VISIBLE_DEVICES"));
        }
        count => count.map_err(failed)?,
    };
    let driver = driver_version().map_err(failed)?;
    let describe = |ordinal| {
        let device = result::device::get(ordinal)?;
        Ok(DeviceInfo {
            name: result::device::get_name(device)?,
            // SAFETY: the device came from `cuDeviceGet`.
            memory: unsafe { result::device::total_mem(device) }?,
            is_gpu: true,
            platform: 0,
            obstacle: obstacle(driver, architecture(device)?),
        })
    };
    (0..count).map(|ordinal| describe(ordinal).map_err(failed)).collect()
}

struct Cuda {
    ordinal: i32,
    device: sys::CUdevice,
    context: sys::CUcontext,
    stream: sys::CUstream,
    /// Each with its image: kernels load lazily, and CUDA does not promise to have copied it.
    modules: Mutex<Vec<(sys::CUmodule, Vec<u64>)>>,
    graphs: Mutex<Graphs>,
    compiler: Nvrtc,
    target: String,
}

// SAFETY: the driver API may be called from any thread, and every call here first makes the context current.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

/// `index` is among those of [`list`], which has initialised the driver.
pub(super) fn open(index: usize) -> Result<Arc<dyn Driver>> {
    let ordinal = index as i32;
    let device = result::device::get(ordinal).map_err(failed)?;
    let compiler = Nvrtc::suiting(driver_version().map_err(failed)?, architecture(device).map_err(failed)?)?;
    // SAFETY: the device came from `cuDeviceGet`, and `drop` releases the context.
    let context = unsafe { result::primary_ctx::retain(device) }.map_err(failed)?;
    let mut cuda = Cuda {
        ordinal,
        device,
        context,
        stream: null_mut(),
        modules: Mutex::default(),
        graphs: Mutex::default(),
        target: compiler.target(),
        compiler,
    };
    cuda.stream = cuda.within(|| result::stream::create(result::stream::StreamKind::NonBlocking))?;
    Ok(Arc::new(cuda))
}

impl Cuda {
    /// Makes the context current for a call, and then gives the thread back the one it had.
    fn within<R>(&self, call: impl FnOnce() -> Result<R, DriverError>) -> Result<R> {
        // SAFETY: the context is retained.
        unsafe { sys::cuCtxPushCurrent_v2(self.context) }.result().map_err(failed)?;
        let outcome = call();
        // SAFETY: this pops what was just pushed.
        let popped = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) }.result();
        outcome.and_then(|value| popped.map(|()| value)).map_err(failed)
    }

    /// A new event after what a stream holds now.
    ///
    /// # Safety
    /// The stream belongs to this context.
    unsafe fn record(&self, stream: sys::CUstream) -> Result<sys::CUevent> {
        // SAFETY: the caller's promise; the event is new.
        self.within(|| unsafe {
            let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            result::event::record(event, stream).inspect_err(|_| _ = result::event::destroy(event))?;
            Ok(event)
        })
    }

    /// Makes the later work of `second` wait for what `first` holds now.
    ///
    /// # Safety
    /// Both streams belong to this context.
    unsafe fn order(&self, first: sys::CUstream, second: sys::CUstream) -> Result<()> {
        // SAFETY: the caller's promise. CUDA keeps a destroyed event until it has completed.
        unsafe {
            let event = self.record(first)?;
            let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
            let outcome = self.within(|| result::stream::wait_event(second, event, flags));
            self.forget(event as Handle);
            outcome
        }
    }
}

impl Driver for Cuda {
    fn target(&self) -> &str {
        &self.target
    }

    fn stream(&self) -> Handle {
        self.stream as Handle
    }

    fn warp(&self) -> usize {
        32
    }

    fn promises_progress(&self) -> bool {
        true
    }

    fn largest_allocation(&self) -> usize {
        usize::MAX
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        // SAFETY: the memory is reached through copies and kernels only.
        self.within(|| unsafe { result::malloc_sync(bytes) })
    }

    unsafe fn free(&self, memory: Handle) {
        // `cuMemFree` does not promise to wait for the kernels that use the memory.
        self.finish().ok();
        // SAFETY: the trait's contract, and the stream is idle.
        self.within(|| unsafe { result::free_sync(memory) }).ok();
    }

    unsafe fn check_foreign(&self, memory: Handle, _: usize, alignment: usize) -> Result<()> {
        // The size cannot be checked: a pool may spread one array over several mapped ranges.
        let (mut ordinal, which) = (-1i32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        // SAFETY: this attribute is an `int`, and any address may be asked about.
        self.within(|| unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), which, memory) }.result())
            .map_err(|_| invalid!("address {memory:#x} is not memory that CUDA knows"))?;
        ensure!(ordinal == self.ordinal, "the memory is on CUDA device {ordinal}, but the context on {}", self.ordinal);
        ensure!(memory.is_multiple_of(alignment as u64), "address {memory:#x} is not aligned to {alignment} bytes");
        Ok(())
    }

    fn pin(&self, bytes: usize) -> Result<(Handle, *mut u8)> {
        // SAFETY: the caller writes the memory before reading it. Without flags it is not write-combined,
        // which would make the host's reads slow.
        let address = self.within(|| unsafe { result::malloc_host(bytes, 0) })?;
        Ok((address as Handle, address.cast()))
    }

    unsafe fn unpin(&self, _: Handle, address: *mut u8) {
        self.finish().ok();
        // SAFETY: the trait's contract, and no copy is under way.
        self.within(|| unsafe { result::free_host(address.cast()) }).ok();
    }

    unsafe fn zero(&self, memory: Handle, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.within(|| unsafe { result::memset_d8_async(memory, 0, bytes, self.stream) })
    }

    unsafe fn upload(&self, from: *const u8, to: Handle, offset: usize, bytes: usize) -> Result<()> {
        self.within(|| {
            // SAFETY: the trait's contract.
            unsafe { sys::cuMemcpyHtoDAsync_v2(to + offset as u64, from.cast(), bytes, self.stream) }.result()
        })
    }

    unsafe fn download(&self, from: Handle, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        self.within(|| {
            // SAFETY: the trait's contract.
            unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from + offset as u64, bytes, self.stream) }.result()
        })
    }

    unsafe fn copy(&self, from: Handle, to: Handle, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.within(|| unsafe { result::memcpy_dtod_async(to, from, bytes, self.stream) })
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.compiler.compile(source)
    }

    unsafe fn load(&self, binary: &[u8]) -> Result<Handle> {
        // The image is ELF, whose headers the driver reads in place.
        let aligned: Vec<u64> = bytemuck::pod_collect_to_vec(binary);
        // SAFETY: the trait's contract.
        let module = self.within(|| unsafe { result::module::load_data(aligned.as_ptr().cast()) })?;
        lock(&self.modules).push((module, aligned));
        Ok(module as Handle)
    }

    unsafe fn kernel(&self, module: Handle, name: &str) -> Result<Handle> {
        let name = CString::new(name).expect("kernel names are text");
        // SAFETY: the trait's contract.
        Ok(self.within(|| unsafe { result::module::get_function(module as sys::CUmodule, name) })? as Handle)
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        // SAFETY: the trait's contract. The call only reads the arguments, and copies them before it returns.
        let start = |kernel: &sys::CUDA_KERNEL_NODE_PARAMS| unsafe {
            let arguments = std::slice::from_raw_parts_mut(kernel.kernelParams, launch.arguments.len());
            let grid = (kernel.gridDimX, 1, 1);
            result::launch_kernel(kernel.func, grid, (kernel.blockDimX, 1, 1), 0, self.stream, arguments)
        };
        self.within(|| described(launch, start))
    }

    unsafe fn replay(&self, run: &[Launch]) -> Result<bool> {
        if run.len() < SHORTEST_GRAPH {
            return Ok(false);
        }
        // SAFETY: the trait's contract, and the stream is this context's.
        self.within(|| unsafe { lock(&self.graphs).replay(run, self.stream) })
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn mark(&self) -> Result<Handle> {
        // SAFETY: the stream is this context's.
        Ok(unsafe { self.record(self.stream) }? as Handle)
    }

    unsafe fn wait(&self, event: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        self.within(|| unsafe { result::event::synchronize(event as sys::CUevent) })
    }

    unsafe fn forget(&self, event: Handle) {
        // SAFETY: the trait's contract.
        self.within(|| unsafe { result::event::destroy(event as sys::CUevent) }).ok();
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        self.within(|| unsafe { result::stream::synchronize(self.stream) })
    }

    unsafe fn follow(&self, stream: Handle) -> Result<()> {
        // SAFETY: the trait's contract. 0, 1 and 2 name the default streams of the current context.
        unsafe { self.order(stream as sys::CUstream, self.stream) }
    }

    unsafe fn precede(&self, stream: Handle) -> Result<()> {
        // SAFETY: as in `follow`.
        unsafe { self.order(self.stream, stream as sys::CUstream) }
    }

    fn share(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.within(|| Ok(call()))?
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: every buffer and event holds the driver, so none is left; the stream is idle before
        // its kernels are unloaded, and the context goes last.
        unsafe {
            if !self.stream.is_null() {
                self.finish().ok();
                self.within(|| {
                    *lock(&self.graphs) = Graphs::default();
                    Ok(())
                })
                .ok();
                self.within(|| result::stream::destroy(self.stream)).ok();
            }
            for &(module, _) in lock(&self.modules).iter() {
                self.within(|| result::module::unload(module)).ok();
            }
            result::primary_ctx::release(self.device).ok();
        }
    }
}
