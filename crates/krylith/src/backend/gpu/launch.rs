//! Compiles kernels when they are first needed, and starts them.

use super::drivers::Handle;
use super::memory::Buffer;
use super::{GROUP, Gpu, cache};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::collections::HashMap;

const PRELUDE: &str = include_str!("kernels/prelude.h");
const SCALARS: &str = include_str!("kernels/scalar.h");

/// A scalar type as a value, so that little here is generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub single: bool,
    pub complex: bool,
}

impl Kind {
    pub fn of<T: Scalar>() -> Self {
        Kind { single: T::IS_SINGLE, complex: T::IS_COMPLEX }
    }

    pub fn bytes(self) -> usize {
        (if self.single { 4 } else { 8 }) << usize::from(self.complex)
    }
}

/// Kernels that are compiled together: for one scalar type, or once if they only move bytes and indices.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub name: &'static str,
    pub text: &'static str,
    pub kind: Option<Kind>,
}

impl Source {
    pub const fn of(self, kind: Kind) -> Self {
        Source { kind: Some(kind), ..self }
    }
}

/// Files in `kernels/`, joined.
macro_rules! source {
    ($($file:literal),+) => {
        $crate::backend::gpu::launch::Source {
            name: concat!($($file),+),
            text: concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/gpu/kernels/", $file))),+),
            kind: None,
        }
    };
}

/// A kernel's argument: a pointer, a `u64` or a `double`.
pub(super) trait Argument {
    fn word(&self) -> u64;
}

impl Argument for Buffer {
    fn word(&self) -> u64 {
        self.handle()
    }
}

impl Argument for Option<&Buffer> {
    fn word(&self) -> u64 {
        self.map_or(0, Buffer::handle)
    }
}

impl Argument for usize {
    fn word(&self) -> u64 {
        *self as u64
    }
}

impl Argument for bool {
    fn word(&self) -> u64 {
        u64::from(*self)
    }
}

impl Argument for f64 {
    fn word(&self) -> u64 {
        self.to_bits()
    }
}

/// A null pointer.
pub(super) const ABSENT: Option<&Buffer> = None;

macro_rules! arguments {
    ($($argument:expr),* $(,)?) => {{
        use $crate::backend::gpu::launch::Argument as _;
        [$($argument.word()),*]
    }};
}
pub(super) use {arguments, source};

#[derive(Default)]
pub(super) struct Loaded {
    programs: HashMap<(&'static str, Option<Kind>), Handle>,
    kernels: HashMap<(&'static str, Option<Kind>), Handle>,
}

impl Gpu {
    /// Loads a program from the disk cache, or compiles it and stores it there.
    pub(super) fn build(&self, text: &str, kind: Option<Kind>) -> Result<Handle> {
        let scalars = kind.map_or(String::new(), |Kind { single, complex }| {
            format!("#define SINGLE {}\n#define COMPLEX {}\n{SCALARS}", u8::from(single), u8::from(complex))
        });
        let (source, folder) = (
            format!(
                "// Krylith {} for {:?}\n{PRELUDE}{scalars}{text}",
                env!("CARGO_PKG_VERSION"),
                self.driver.target()
            ),
            cache::folder(),
        );
        // SAFETY: the cache checks that the binary is whole, and was made from this source for this target.
        let load = |binary: &[u8]| unsafe { self.driver.load(binary) };
        if let Some(Ok(program)) = folder.as_ref().and_then(|folder| Some(load(&cache::find(folder, &source)?))) {
            return Ok(program);
        }
        let binary = self.driver.compile(&source)?;
        if let Some(Err(cause)) = folder.map(|folder| cache::store(&folder, &source, &binary)) {
            tracing::warn!("a compiled kernel could not be cached: {cause}");
        }
        load(&binary)
    }

    /// Kernel names are unique across sources.
    fn kernel(&self, source: Source, name: &'static str) -> Result<Handle> {
        let mut loaded = lock(&self.kernels);
        if let Some(&kernel) = loaded.kernels.get(&(name, source.kind)) {
            return Ok(kernel);
        }
        let program = match loaded.programs.get(&(source.name, source.kind)) {
            Some(&program) => program,
            None => self.build(source.text, source.kind)?,
        };
        loaded.programs.insert((source.name, source.kind), program);
        // SAFETY: the driver keeps its programs.
        let kernel = unsafe { self.driver.kernel(program, name) }?;
        loaded.kernels.insert((name, source.kind), kernel);
        Ok(kernel)
    }

    /// Queues a kernel on at least this many threads.
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and its buffers are this device's and hold
    /// all that it reads and writes.
    pub(super) unsafe fn launch(
        &self,
        source: Source,
        name: &'static str,
        threads: usize,
        arguments: &[u64],
    ) -> Result<()> {
        if threads == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.queue(self.kernel(source, name)?, threads.div_ceil(GROUP), arguments) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch), and the kernel is this driver's.
    pub(super) unsafe fn queue(&self, kernel: Handle, groups: usize, arguments: &[u64]) -> Result<()> {
        self.tally.launches.add(1);
        // SAFETY: the caller's promise.
        unsafe { self.driver.launch(kernel, groups, arguments) }
    }
}

/// Kernels report the first bad row as the greatest complement of one, so that zero means none.
pub(super) fn first_flagged(word: u32) -> Option<usize> {
    (word != 0).then_some(!word as usize)
}
