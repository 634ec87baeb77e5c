//! The OpenCL driver. It needs version 1.2, and loads the library when it is first used.

use super::{DeviceInfo, Driver, Handle, Launch, fault};
use crate::backend::gpu::GROUP;
use crate::base::error::{Error, ErrorKind, Result, ensure};
use crate::base::lock;
use opencl3::command_queue::{self as commands, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device,
};
use opencl3::error_codes::{self as codes, ClError};
use opencl3::kernel::Kernel;
use opencl3::program::Program;
use opencl3::{event, memory};
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

const INSTALL: &str = "install your GPU maker's OpenCL driver (such as rocm-opencl-runtime or intel-opencl-icd), \
                       or pocl-opencl-icd to run the kernels on the CPU";

fn failed(cause: impl Into<ClError>) -> Error {
    match cause.into() {
        ClError(
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_INVALID_BUFFER_SIZE | codes::CL_OUT_OF_HOST_MEMORY,
        ) => Error::new(ErrorKind::OutOfMemory, "the OpenCL device is out of memory"),
        cause => fault(format!("OpenCL failed with {cause}")),
    }
}

fn pointer(handle: Handle) -> *mut c_void {
    handle as *mut c_void
}

fn devices() -> Result<Vec<Device>> {
    // PoCL shows no device to a thread that asks while another is starting it.
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = lock(&STARTING);
    let platforms = opencl3::platform::get_platforms().map_err(|cause| match cause.0 {
        codes::DLOPEN_RUNTIME_LOAD_FAILED => fault(format!("the OpenCL library was not found: {INSTALL}")),
        _ => fault(format!("OpenCL has no platform ({cause}): {INSTALL}")),
    })?;
    // One broken platform must not hide the others.
    let ids = platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let found: Vec<Device> = ids.map(Device::new).collect();
    if found.is_empty() { Err(fault(format!("OpenCL found no device: {INSTALL}"))) } else { Ok(found) }
}

pub(super) fn list() -> Result<Vec<DeviceInfo>> {
    let describe = |device: Device| -> opencl3::Result<DeviceInfo> {
        let obstacle = if device.double_fp_config().unwrap_or(0) == 0 {
            Some("it has no double precision (f64), in which all reductions are formed".into())
        } else if !device.extensions()?.contains("cl_khr_int64_extended_atomics") {
            Some("it has no 64-bit atomics".into())
        } else if !device.compiler_available()? {
            Some("its driver has no compiler".into())
        } else if device.max_work_group_size()? < GROUP {
            Some(format!("its work-groups have fewer than {GROUP} threads"))
        } else {
            None
        };
        Ok(DeviceInfo {
            name: device.name()?,
            memory: device.global_mem_size()? as usize,
            // A simulator claims to be of every type.
            is_gpu: device.dev_type()? & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU) == CL_DEVICE_TYPE_GPU,
            platform: device.platform()?.addr(),
            obstacle,
        })
    };
    devices()?.into_iter().map(|device| describe(device).map_err(failed)).collect()
}

/// Asks for the language version with atomic loads and stores where there is one.
fn build_options(device: &Device) -> opencl3::Result<String> {
    let lists_features = !matches!(device.version()?.get(..9), Some("OpenCL 1." | "OpenCL 2."));
    let features = if lists_features { device.opencl_c_features().unwrap_or_default() } else { Vec::new() };
    let has = |name: &[u8]| features.iter().any(|feature| bytemuck::cast_slice(&feature.name).starts_with(name));
    let language = if has(b"__opencl_c_atomic_scope_device") {
        "3.0"
    } else if device.opencl_c_version()?.starts_with("OpenCL C 2") {
        "2.0"
    } else {
        "1.2"
    };
    let divides_exactly = device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    Ok(format!(
        "-w -cl-std=CL{language}{}",
        if divides_exactly { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" }
    ))
}

struct OpenCl {
    /// A kernel holds its arguments, so launches take turns.
    kernels: Mutex<Vec<Kernel>>,
    programs: Mutex<Vec<Program>>,
    queue: CommandQueue,
    context: Context,
    warp: usize,
    largest_allocation: usize,
    options: String,
    target: String,
}

pub(super) fn open(index: usize) -> Result<Arc<dyn Driver>> {
    let device = devices()?[index];
    let start = || -> opencl3::Result<OpenCl> {
        let (context, options) = (Context::from_device(&device)?, build_options(&device)?);
        let is_amd = device.extensions()?.contains("cl_amd_device_attribute_query");
        Ok(OpenCl {
            kernels: Mutex::default(),
            programs: Mutex::default(),
            queue: CommandQueue::create_default(&context, 0)?,
            target: format!("{}, {}, {}, {options}", device.name()?, device.version()?, device.driver_version()?),
            warp: if is_amd && device.wavefront_width_amd().is_ok_and(|width| width == 64) { 64 } else { 32 },
            largest_allocation: device.max_mem_alloc_size()? as usize,
            context,
            options,
        })
    };
    Ok(Arc::new(start().map_err(failed)?))
}

/// Lets go of the event of a command that has been queued.
fn queued(outcome: Result<*mut c_void, i32>) -> Result<()> {
    // SAFETY: the event is new, and its command runs without it.
    unsafe { event::release_event(outcome.map_err(failed)?) }.map_err(failed)
}

/// Makes the later commands of `second` wait for those that `first` holds now.
///
/// # Safety
/// Both are queues of one context.
unsafe fn order(first: *mut c_void, second: *mut c_void) -> Result<()> {
    // SAFETY: the caller's promise. Another queue may wait for an event only after a flush.
    unsafe {
        let marker = event::Event::new(commands::enqueue_marker_with_wait_list(first, 0, null()).map_err(failed)?);
        commands::flush(first).map_err(failed)?;
        queued(commands::enqueue_barrier_with_wait_list(second, 1, &marker.get()))
    }
}

impl OpenCl {
    fn buffer(&self, flags: u64, bytes: usize) -> Result<*mut c_void> {
        // SAFETY: the context is alive, and no host pointer is given.
        unsafe { memory::create_buffer(self.context.get(), memory::CL_MEM_READ_WRITE | flags, bytes, null_mut()) }
            .map_err(failed)
    }
}

impl Driver for OpenCl {
    fn target(&self) -> &str {
        &self.target
    }

    fn stream(&self) -> Handle {
        self.queue.get() as Handle
    }

    fn warp(&self) -> usize {
        self.warp
    }

    fn promises_progress(&self) -> bool {
        false
    }

    fn largest_allocation(&self) -> usize {
        self.largest_allocation
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        Ok(self.buffer(0, bytes)? as Handle)
    }

    unsafe fn free(&self, buffer: Handle) {
        // SAFETY: the trait's contract. OpenCL keeps the buffer until its commands have run.
        unsafe { memory::release_mem_object(pointer(buffer)) }.ok();
    }

    unsafe fn check_foreign(&self, buffer: Handle, bytes: usize, _: usize) -> Result<()> {
        let about = |what| memory::get_mem_object_info(pointer(buffer), what).map_err(failed);
        let context = isize::from(about(memory::CL_MEM_CONTEXT)?);
        ensure!(context == self.context.get() as isize, "the buffer belongs to another OpenCL context");
        let size = usize::from(about(memory::CL_MEM_SIZE)?);
        ensure!(size >= bytes, "the device buffer has {size} bytes, but {bytes} are needed");
        Ok(())
    }

    fn pin(&self, bytes: usize) -> Result<(Handle, *mut u8)> {
        let (buffer, mut address) = (self.buffer(memory::CL_MEM_ALLOC_HOST_PTR, bytes)?, null_mut());
        let (queue, access) = (self.queue.get(), memory::CL_MAP_READ | memory::CL_MAP_WRITE);
        // SAFETY: the whole of a new buffer is mapped, and the call blocks until it is.
        unsafe {
            queued(commands::enqueue_map_buffer(queue, buffer, 1, access, 0, bytes, &mut address, 0, null()))
                .inspect_err(|_| self.free(buffer as Handle))?;
        }
        Ok((buffer as Handle, address.cast()))
    }

    unsafe fn unpin(&self, buffer: Handle, address: *mut u8) {
        // SAFETY: the trait's contract. The queue unmaps after the copies that use the memory.
        unsafe {
            queued(commands::enqueue_unmap_mem_object(self.queue.get(), pointer(buffer), address.cast(), 0, null()))
                .ok();
            self.free(buffer);
        }
    }

    unsafe fn zero(&self, buffer: Handle, bytes: usize) -> Result<()> {
        let (queue, zero) = (self.queue.get(), std::ptr::from_ref(&0u32).cast());
        // SAFETY: the trait's contract. The pattern is copied at once.
        queued(unsafe { commands::enqueue_fill_buffer(queue, pointer(buffer), zero, 4, 0, bytes, 0, null()) })
    }

    unsafe fn upload(&self, from: *const u8, to: Handle, offset: usize, bytes: usize) -> Result<()> {
        let queue = self.queue.get();
        // SAFETY: the trait's contract.
        queued(unsafe { commands::enqueue_write_buffer(queue, pointer(to), 0, offset, bytes, from.cast(), 0, null()) })
    }

    unsafe fn download(&self, from: Handle, offset: usize, to: *mut u8, bytes: usize) -> Result<()> {
        let queue = self.queue.get();
        // SAFETY: the trait's contract.
        queued(unsafe { commands::enqueue_read_buffer(queue, pointer(from), 0, offset, bytes, to.cast(), 0, null()) })
    }

    unsafe fn copy(&self, from: Handle, to: Handle, bytes: usize) -> Result<()> {
        let queue = self.queue.get();
        // SAFETY: the trait's contract.
        queued(unsafe { commands::enqueue_copy_buffer(queue, pointer(from), pointer(to), 0, 0, bytes, 0, null()) })
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let program = Program::create_and_build_from_source(&self.context, source, &self.options)
            .map_err(|log| fault(format!("the OpenCL compiler failed: {log}")))?;
        program.get_binaries().map_err(failed)?.pop().ok_or_else(|| fault("the OpenCL compiler gave no binary"))
    }

    unsafe fn load(&self, binary: &[u8]) -> Result<Handle> {
        let program = Program::create_and_build_from_binary(&self.context, &[binary], &self.options).map_err(failed)?;
        let mut programs = lock(&self.programs);
        programs.push(program);
        Ok(programs.len() as Handle - 1)
    }

    unsafe fn kernel(&self, program: Handle, name: &str) -> Result<Handle> {
        let kernel = Kernel::create(&lock(&self.programs)[program as usize], name).map_err(failed)?;
        let mut kernels = lock(&self.kernels);
        kernels.push(kernel);
        Ok(kernels.len() as Handle - 1)
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let Launch { kernel, groups, arguments } = *launch;
        let kernel = &lock(&self.kernels)[kernel as usize];
        // SAFETY: the trait's contract. A `cl_mem`, a `ulong` and a `double` all have eight bytes.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                kernel.set_arg(index, argument).map_err(failed)?;
            }
            self.queue
                .enqueue_nd_range_kernel(kernel.get(), 1, null(), &(groups * GROUP), &GROUP, &[])
                .map_err(failed)?;
        }
        Ok(())
    }

    unsafe fn replay(&self, _: &[Launch]) -> Result<bool> {
        Ok(false)
    }

    fn flush(&self) -> Result<()> {
        self.queue.flush().map_err(failed)
    }

    fn mark(&self) -> Result<Handle> {
        // SAFETY: the queue is alive, and the wait list is empty.
        let marker = unsafe { commands::enqueue_marker_with_wait_list(self.queue.get(), 0, null()) };
        let marker = marker.map_err(failed)? as Handle;
        // The copy before it should begin now, not when the host waits.
        // SAFETY: the marker is new.
        self.flush().inspect_err(|_| unsafe { self.forget(marker) })?;
        Ok(marker)
    }

    unsafe fn wait(&self, marker: Handle) -> Result<()> {
        event::wait_for_events(&[pointer(marker)]).map_err(failed)
    }

    unsafe fn forget(&self, marker: Handle) {
        // SAFETY: the trait's contract.
        unsafe { event::release_event(pointer(marker)) }.ok();
    }

    fn finish(&self) -> Result<()> {
        self.queue.finish().map_err(failed)
    }

    fn share(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        call()
    }

    unsafe fn follow(&self, stream: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { order(pointer(stream), self.queue.get()) }
    }

    unsafe fn precede(&self, stream: Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { order(self.queue.get(), pointer(stream)) }
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        // A driver's threads must not be at work when the process exits.
        self.queue.finish().ok();
    }
}
