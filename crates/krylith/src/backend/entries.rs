//! A rank's matrix entries in CSR, and the kernels that read them row by row.

use super::array::Array;
use super::cpu;
use super::executor::Executor;
use super::foreign::DeviceMemory;
use super::gpu::Gpu;
use super::gpu::csr::DevicePattern;
use super::gpu::launch::Kind;
use super::gpu::memory::Buffer;
use super::replica::Replica;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::ops::Range;
use std::sync::Arc;

/// The copies of a pattern, which all values on it share. At least one exists.
#[derive(Default)]
struct Patterns {
    host: Replica<Arc<Pattern>>,
    device: Replica<Arc<DevicePattern>>,
    made_on_device: bool,
}

/// CSR on an executor. Asking for one side's view brings it there.
pub(crate) struct Entries<T> {
    executor: Arc<Executor>,
    patterns: Arc<Patterns>,
    host: Replica<Csr<T>>,
    device_values: Replica<Arc<Buffer>>,
}

/// Some rows, rising, and their entries in CSR.
pub(crate) struct SomeRows<T> {
    pub rows: Vec<u32>,
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

/// One value for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowSummary {
    /// The entry in the row's own column, or zero.
    Diagonal,
    /// The reciprocal of the largest modulus, at most the type's largest number; 1 for a row of zeros.
    InverseLargest,
    /// How many of the diagonal's two sides lack a [strong](STRONG) entry; but 3 if the diagonal is not stored,
    /// or no other entry is nonzero.
    Detachment,
}

/// An entry of at least this share of its row's largest can tie two unknowns together. `rows.c` has it too.
pub(crate) const STRONG: f64 = 1e-4;

impl<T: Scalar> Entries<T> {
    pub fn new(executor: &Arc<Executor>, host: Csr<T>) -> Self {
        let patterns = Arc::new(Patterns { host: host.pattern().clone().into(), ..Patterns::default() });
        Entries { executor: executor.clone(), patterns, host: host.into(), device_values: Replica::default() }
    }

    fn on_device(executor: &Arc<Executor>, pattern: DevicePattern, values: Buffer) -> Self {
        let patterns =
            Arc::new(Patterns { device: Arc::new(pattern).into(), made_on_device: true, ..Patterns::default() });
        Entries {
            executor: executor.clone(),
            patterns,
            host: Replica::default(),
            device_values: Arc::new(values).into(),
        }
    }

    /// Checks and copies a caller's CSR, as [`DevicePattern::adopt`] takes it. The `owned` columns are
    /// numbered first, and then the others that occur, which are returned. An error carries the local row.
    pub fn from_device<S, I>(
        executor: &Arc<Executor>,
        (width, owned): (usize, Range<usize>),
        (starts, columns, values): (&DeviceMemory<S>, &DeviceMemory<I>, &DeviceMemory<T>),
    ) -> Result<(Self, Vec<usize>)> {
        let gpu = executor.needed_gpu()?;
        let mut pattern = starts.visit(gpu, |starts| {
            columns.visit(gpu, |columns| {
                DevicePattern::adopt(gpu, width, (starts, size_of::<S>()), (columns, size_of::<I>()))
            })
        })?;
        let values = values.visit(gpu, |given| pattern.adopt_values(gpu, Kind::of::<T>(), given))?;
        let ghosts = pattern.localise::<T>(gpu, &values, owned)?;
        Ok((Self::on_device(executor, pattern, values), ghosts))
    }

    /// Other values, in the stored order.
    pub fn with_values<U: Scalar>(&self, values: Vec<U>) -> Result<Entries<U>> {
        let (executor, patterns) = (self.executor.clone(), self.patterns.clone());
        let host = Csr::on(self.host_pattern()?.clone(), values).into();
        Ok(Entries { executor, patterns, host, device_values: Replica::default() })
    }

    /// Other values, in the order given to [`from_device`](Self::from_device), or else the stored one.
    /// They are checked; an error carries the local row.
    pub fn with_given_values(&self, given: &Array<T>) -> Result<Self> {
        let (gpu, executor, patterns) = (self.executor.needed_gpu()?, self.executor.clone(), self.patterns.clone());
        let values = self.device_pattern(gpu)?.adopt_values(gpu, Kind::of::<T>(), given.device(gpu)?)?;
        Ok(Entries { executor, patterns, host: Replica::default(), device_values: Arc::new(values).into() })
    }

    pub fn executor(&self) -> &Arc<Executor> {
        &self.executor
    }

    /// The numbers of stored entries, and of those that [`with_given_values`](Self::with_given_values) takes.
    pub fn counts(&self) -> (usize, usize) {
        match (self.patterns.device.current(), self.patterns.host.current()) {
            (Some(pattern), _) => (pattern.entries(), pattern.given_entries()),
            (None, pattern) => [pattern.expect("one side has it").entries(); 2].into(),
        }
    }

    pub fn was_made_on_device(&self) -> bool {
        self.patterns.made_on_device
    }

    /// The device, if the entries are there and have not been to the host.
    fn device_only(&self) -> Option<&Arc<Gpu>> {
        self.executor.gpu.as_ref().filter(|_| self.host.current().is_none())
    }

    fn host_pattern(&self) -> Result<&Arc<Pattern>> {
        self.patterns.host.or_made(|| {
            let pattern = self.patterns.device.current().expect("one side has it");
            pattern.download(self.executor.needed_gpu()?).map(Arc::new)
        })
    }

    pub fn host(&self) -> Result<&Csr<T>> {
        self.host.or_made(|| {
            let (pattern, values) = (self.host_pattern()?, self.device_values.current().expect("one side has them"));
            Ok(Csr::on(pattern.clone(), self.executor.needed_gpu()?.downloaded(values, 0..pattern.entries())?))
        })
    }

    pub fn device_pattern(&self, gpu: &Arc<Gpu>) -> Result<&Arc<DevicePattern>> {
        gpu.check_holds(self.executor.gpu.as_ref())?;
        self.patterns.device.or_made(|| DevicePattern::upload(gpu, self.host_pattern()?).map(Arc::new))
    }

    pub fn device_values(&self, gpu: &Arc<Gpu>) -> Result<&Arc<Buffer>> {
        gpu.check_holds(self.executor.gpu.as_ref())?;
        self.device_values.or_made(|| gpu.uploaded(self.host()?.values()).map(Arc::new))
    }

    pub fn same_pattern(&self, other: &Self) -> Result<bool> {
        match self.device_only().or(other.device_only()) {
            Some(gpu) => self.device_pattern(gpu)?.equals(gpu, other.device_pattern(gpu)?),
            None => Ok(self.host_pattern()? == other.host_pattern()?),
        }
    }

    /// The transpose, or the adjoint if `conjugate`, with sorted rows.
    pub fn transposed(&self, conjugate: bool) -> Result<Self> {
        if let Some(gpu) = self.device_only() {
            let (pattern, values) =
                self.device_pattern(gpu)?.transposed(gpu, Kind::of::<T>(), self.device_values(gpu)?, conjugate)?;
            return Ok(Self::on_device(&self.executor, pattern, values));
        }
        let flipped = cpu::sparse::transpose::transpose(&self.executor.team, self.host()?, conjugate)?;
        Ok(Self::new(&self.executor, flipped))
    }

    /// The rows with a column from `owned` on. Those lie below or above the others, so at a row's ends.
    pub fn boundary_rows(&self, owned: usize) -> Result<SomeRows<T>> {
        if let Some(gpu) = self.device_only() {
            return self.device_pattern(gpu)?.rows_outside(gpu, self.device_values(gpu)?, 0..owned);
        }
        let local = self.host()?;
        let is_ghost = |column: Option<&u32>| column.is_some_and(|&column| column as usize >= owned);
        let mut found = SomeRows { rows: Vec::new(), starts: vec![0], columns: Vec::new(), values: Vec::new() };
        for row in 0..local.rows() {
            let (columns, values) = local.row(row);
            if is_ghost(columns.first()) || is_ghost(columns.last()) {
                found.rows.push(row as u32);
                found.columns.extend_from_slice(columns);
                found.values.extend_from_slice(values);
                found.starts.push(found.columns.len());
            }
        }
        Ok(found)
    }

    pub fn summarise(&self, summary: RowSummary, out: &mut Array<T>) -> Result<()> {
        if let Some(gpu) = &self.executor.gpu {
            let (pattern, values) = (self.device_pattern(gpu)?, self.device_values(gpu)?);
            return pattern.summarise(gpu, Kind::of::<T>(), values, summary, out.device_output(gpu, pattern.rows)?);
        }
        cpu::rows::summarise(&self.executor.team, self.host()?, summary, out.host_mut()?);
        Ok(())
    }

    /// `out = |A| |x|`, each row summed in an order of its own. Columns from `owned` on are entries of `ghosts`.
    pub fn magnitude_product(&self, x: &Array<T>, owned: usize, ghosts: &Array<T>, out: &mut Array<T>) -> Result<()> {
        if let Some(gpu) = &self.executor.gpu {
            let (pattern, inputs) = (self.device_pattern(gpu)?, (x.device(gpu)?, owned, ghosts.device(gpu)?));
            let (values, out) = (self.device_values(gpu)?, out.device_output(gpu, pattern.rows)?);
            return pattern.magnitude_product(gpu, Kind::of::<T>(), values, inputs, out);
        }
        let (team, x) = (&self.executor.team, &x.host()?[..owned]);
        cpu::rows::magnitude_product(team, self.host()?, x, ghosts.host()?, out.host_mut()?);
        Ok(())
    }
}
