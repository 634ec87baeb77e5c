//! NVIDIA's run-time compiler. It works without a GPU.
//!
//! A machine may have several versions, of which only some suit its driver and GPU. `cudarc` would bind the first
//! that it finds, so the library is loaded here.

use super::fault;
use crate::base::error::Result;
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

/// Earlier versions are untried.
pub(super) const OLDEST_VERSION: i32 = 12;
const LATEST_VERSION: i32 = 13;
/// NVRTC 13 has dropped the architectures before this one.
const OLDEST_ARCHITECTURE_OF_13: i32 = 75;

type Status = c_int;
type Program = *mut c_void;
type Texts = *const *const c_char;
type SizeOf = unsafe extern "C" fn(Program, *mut usize) -> Status;
type CopyOf = unsafe extern "C" fn(Program, *mut c_char) -> Status;

macro_rules! functions {
    ($($field:ident = $name:literal: $type:ty;)*) => {
        /// Those of `nvrtc.h` that are used.
        struct Functions {
            $($field: $type,)*
        }

        impl Functions {
            fn of(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of `nvrtc.h`, and the library stays loaded.
                unsafe { Ok(Functions { $($field: *library.get($name)?,)* }) }
            }
        }
    };
}

functions! {
    version = "nvrtcVersion": unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
    error_text = "nvrtcGetErrorString": unsafe extern "C" fn(Status) -> *const c_char;
    architecture_count = "nvrtcGetNumSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    architectures = "nvrtcGetSupportedArchs": unsafe extern "C" fn(*mut c_int) -> Status;
    create = "nvrtcCreateProgram":
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> Status;
    destroy = "nvrtcDestroyProgram": unsafe extern "C" fn(*mut Program) -> Status;
    compile = "nvrtcCompileProgram": unsafe extern "C" fn(Program, c_int, Texts) -> Status;
    log_size = "nvrtcGetProgramLogSize": SizeOf;
    log = "nvrtcGetProgramLog": CopyOf;
    binary_size = "nvrtcGetCUBINSize": SizeOf;
    binary = "nvrtcGetCUBIN": CopyOf;
}

impl Functions {
    fn check(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: any status has a text, which is static.
        let text = unsafe { CStr::from_ptr((self.error_text)(status)) };
        Err(fault(format!("NVRTC failed with {}", text.to_string_lossy())))
    }

    /// A program's log or machine code.
    ///
    /// # Safety
    /// The program is alive, and the two functions belong together.
    unsafe fn output(&self, program: Program, size_of: SizeOf, copy_of: CopyOf) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the caller's promise, and the buffer has the size that NVRTC asked for.
        unsafe {
            self.check(size_of(program, &mut size))?;
            let mut bytes = vec![0u8; size];
            self.check(copy_of(program, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

fn file_name(major: i32) -> String {
    if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") }
}

/// Names the NVRTC that suits a device and the major version of its driver's CUDA.
fn how_to_install(driver: i32, architecture: i32) -> String {
    let (version, package, folder) = if driver < 13 || architecture < OLDEST_ARCHITECTURE_OF_13 {
        (12, "nvidia-cuda-nvrtc-cu12", "cuda_nvrtc")
    } else {
        (13, "'nvidia-cuda-nvrtc==13.*'", "cu13")
    };
    let step = match cfg!(windows) {
        true => format!("the folder of its DLLs, under `nvidia\\{folder}\\bin`, to PATH"),
        false => format!("its `nvidia/{folder}/lib` folder to LD_LIBRARY_PATH"),
    };
    format!("install the latest CUDA {version} toolkit, or run `pip install -U {package}` and add {step}")
}

/// One version, for one architecture. Threads may compile with it at once.
pub(super) struct Nvrtc {
    functions: Functions,
    major: i32,
    minor: i32,
    architecture: i32,
}

impl Nvrtc {
    /// The first that compiles for an architecture such as 90, and whose code a driver of this major version loads.
    pub fn suiting(driver: i32, architecture: i32) -> Result<Self> {
        let versioned = (OLDEST_VERSION..=LATEST_VERSION.max(driver)).rev().map(file_name);
        let mut misfits = Vec::new();
        for name in (!cfg!(windows)).then(|| "libnvrtc.so".to_string()).into_iter().chain(versioned) {
            // SAFETY: this loads NVIDIA's library, whose initialisers have no preconditions.
            let Ok(library) = (unsafe { Library::new(name.as_str()) }) else { continue };
            // It is slow to load, and leaves destructors with the threads that have used it.
            let functions = Functions::of(Box::leak(Box::new(library)));
            let functions = functions.map_err(|_| fault(format!("{name} is older than NVRTC {OLDEST_VERSION}")));
            match functions.and_then(|functions| Self::checked(functions, driver, architecture)) {
                Ok(compiler) => return Ok(compiler),
                Err(misfit) => misfits.push(misfit.to_string()),
            }
        }
        misfits.dedup();
        if misfits.is_empty() {
            misfits.push("NVIDIA's run-time compiler (libnvrtc) was not found".into());
        }
        Err(fault(format!("{}: {}", misfits.join(", and "), how_to_install(driver, architecture))))
    }

    fn checked(functions: Functions, driver: i32, architecture: i32) -> Result<Self> {
        let mut major = 0;
        let mut minor = 0;
        // SAFETY: both pointers are to integers.
        functions.check(unsafe { (functions.version)(&mut major, &mut minor) })?;
        if major < OLDEST_VERSION {
            return Err(fault(format!("NVRTC {major}.{minor} was found, but {OLDEST_VERSION} or later is needed")));
        }
        if major > driver {
            return Err(fault(format!("NVRTC {major} makes code that a driver for CUDA {driver} cannot load")));
        }
        let mut count = 0;
        // SAFETY: the pointer is to an integer.
        functions.check(unsafe { (functions.architecture_count)(&mut count) })?;
        let mut architectures = vec![0; count as usize];
        // SAFETY: the list has the length that NVRTC asked for.
        functions.check(unsafe { (functions.architectures)(architectures.as_mut_ptr()) })?;
        if !architectures.contains(&architecture) {
            return Err(fault(format!("NVRTC {major}.{minor} cannot compile for sm_{architecture}")));
        }
        Ok(Nvrtc { functions, major, minor, architecture })
    }

    /// All that its code depends on, beside the source.
    pub fn target(&self) -> String {
        format!("sm_{}, NVRTC {}.{}", self.architecture, self.major, self.minor)
    }

    /// Machine code. Unlike PTX, it loads in every driver from the compiler's major version on.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let functions = &self.functions;
        let source = CString::new(source).expect("kernel sources are text");
        let architecture = CString::new(format!("--gpu-architecture=sm_{}", self.architecture)).expect("it is text");
        // Contraction could round an entry differently with its place in a run, and so with the partition.
        let options = [architecture.as_ptr(), c"--fmad=false".as_ptr()];
        let name = c"krylith.cu".as_ptr();
        let mut program = null_mut();
        // SAFETY: the texts outlive the program, which is destroyed once, after its last use.
        unsafe {
            functions.check((functions.create)(&mut program, source.as_ptr(), name, 0, null(), null()))?;
            let binary = match functions.check((functions.compile)(program, options.len() as c_int, options.as_ptr())) {
                Ok(()) => functions.output(program, functions.binary_size, functions.binary),
                Err(cause) => functions.output(program, functions.log_size, functions.log).and_then(|log| {
                    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                    Err(fault(format!("{cause} for {}: {log}", self.target())))
                }),
            };
            (functions.destroy)(&mut program);
            binary
        }
    }
}
