//! Names kernels and their arguments, and starts them.

use super::memory::Buffer;
use super::programs::{Kernel, Program};
use super::queue::Launch;
use super::{
    GROUP, Gpu, algebra, arrange, coarsening, csr, figures, indexed, product, program, scope, sort, survey, symbolic,
    wide_rows,
};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::collections::HashMap;
use std::sync::Arc;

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

type Key = (&'static str, Option<Kind>);

#[derive(Default)]
pub(super) struct Known {
    programs: HashMap<Key, Arc<Program>>,
    /// Kernel names are unique across sources.
    kernels: HashMap<Key, Arc<Kernel>>,
}

impl Gpu {
    /// A new program, which begins to compile at once if it is `wanted_later`.
    pub(super) fn program(&self, text: &str, kind: Option<Kind>, wanted_later: bool) -> Arc<Program> {
        let scalars = kind.map_or(String::new(), |Kind { single, complex }| {
            format!("#define SINGLE {}\n#define COMPLEX {}\n{SCALARS}", u8::from(single), u8::from(complex))
        });
        let heading = format!("// Krylith {} for {:?}", env!("CARGO_PKG_VERSION"), self.driver.target());
        let program = Program::new(format!("{heading}\n{PRELUDE}{scalars}{text}"));
        // OpenCL's compilers for CPUs take one program at a time, or share their state with running kernels.
        if wanted_later && self.info.is_gpu() {
            self.compilers.start(&program, &self.driver);
        }
        program
    }

    fn program_of(&self, known: &mut Known, source: Source, wanted_later: bool) -> Arc<Program> {
        let new = || self.program(source.text, source.kind, wanted_later);
        known.programs.entry((source.name, source.kind)).or_insert_with(new).clone()
    }

    /// Begins to compile programs that will soon be launched, all at once and without waiting.
    pub(super) fn prepare(&self, sources: &[Source]) {
        let known = &mut *lock(&self.kernels);
        for &source in sources {
            self.program_of(known, source, true);
        }
    }

    /// The same for those that nearly every solve with a matrix needs.
    pub fn prepare_solver(&self, kind: Kind) {
        self.prepare(&[csr::ROWS.of(kind), product::SLICING, sort::SORT, product::PRODUCT.of(kind)]);
        self.prepare(&[program::TOTALS, indexed::MOVES, survey::SURVEY.of(kind), figures::FIGURES, arrange::ARRANGE]);
    }

    /// The same for a multigrid that is stored in this scalar.
    pub fn prepare_multigrid(&self, stored: Kind) {
        let double = Kind { single: false, ..stored };
        self.prepare(&[coarsening::COARSENING.of(double), coarsening::aggregation::AGGREGATION, csr::PATTERNS]);
        self.prepare(&[symbolic::SYMBOLIC, algebra::ALGEBRA.of(double), product::PRODUCT.of(stored)]);
        self.prepare(&[stored, double].map(|kind| wide_rows::WIDE_ROWS.of(kind)));
    }

    /// Waits for all that is being compiled. A compiler must not be at work when the process forks or exits.
    pub fn join_compilers(&self) {
        self.compilers.join();
    }

    fn kernel(&self, source: Source, name: &'static str) -> Arc<Kernel> {
        let known = &mut *lock(&self.kernels);
        if let Some(kernel) = known.kernels.get(&(name, source.kind)) {
            return kernel.clone();
        }
        let kernel = Kernel::new(self.program_of(known, source, scope::records()), name);
        known.kernels.insert((name, source.kind), kernel.clone());
        kernel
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
        unsafe { self.queue(self.kernel(source, name), threads.div_ceil(GROUP), arguments) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch), and the kernel is this driver's.
    pub(super) unsafe fn queue(&self, kernel: Arc<Kernel>, groups: usize, arguments: &[u64]) -> Result<()> {
        self.tally.launches.add(1);
        // SAFETY: the caller's promise.
        let launched = unsafe { self.queue.launch(Launch { kernel, groups, arguments: arguments.into() }) };
        self.queue.tolerate(launched).map(drop)
    }
}

/// Kernels report the first bad row as the greatest complement of one, so that zero means none.
pub(super) fn first_flagged(word: u32) -> Option<usize> {
    (word != 0).then_some(!word as usize)
}
