//! A rank's matrix entries in CSR, on the host, the device or both.

use super::array::Array;
use super::block_entries::BlockEntries;
use super::cpu;
use super::cpu::sparse::bsr::{Bsr, Tile};
use super::cpu::sparse::values;
use super::cpu::team::Team;
use super::excerpt::Excerpt;
use super::executor::Executor;
use super::foreign::DeviceMemory;
use super::gpu::Gpu;
use super::gpu::bsr::DeviceBsr;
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
    /// Whether a product may sum a row in an order that depends on the whole matrix.
    allows_any_order: bool,
}

/// Some rows, rising, and their entries in CSR.
pub(crate) struct SomeRows<T> {
    pub rows: Vec<u32>,
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Scalar> Entries<T> {
    pub fn new(executor: &Arc<Executor>, host: Csr<T>) -> Self {
        let patterns = Arc::new(Patterns { host: host.pattern().clone().into(), ..Patterns::default() });
        Self::from_sides(executor, patterns, host.into(), Replica::default())
    }

    fn from_sides(
        executor: &Arc<Executor>,
        patterns: Arc<Patterns>,
        host: Replica<Csr<T>>,
        device_values: Replica<Arc<Buffer>>,
    ) -> Self {
        Entries { executor: executor.clone(), patterns, host, device_values, allows_any_order: false }
    }

    pub(super) fn made_on_device(
        executor: &Arc<Executor>,
        pattern: impl Into<Arc<DevicePattern>>,
        values: impl Into<Arc<Buffer>>,
    ) -> Self {
        let patterns =
            Arc::new(Patterns { device: pattern.into().into(), made_on_device: true, ..Patterns::default() });
        Self::from_sides(executor, patterns, Replica::default(), values.into().into())
    }

    pub(super) fn from_rows_on_device(rows: DeviceBsr) -> Self {
        assert_eq!((rows.kind, rows.tile), (Kind::of::<T>(), Tile::SCALAR));
        Self::made_on_device(&rows.executor, rows.pattern.without_merger(), rows.values)
    }

    pub(super) fn in_any_order(self) -> Self {
        Entries { allows_any_order: true, ..self }
    }

    pub(super) fn allows_any_order(&self) -> bool {
        self.allows_any_order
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
        Ok((Self::made_on_device(executor, pattern, values), ghosts))
    }

    /// Other values, in the stored order.
    pub fn with_values<U: Scalar>(&self, values: Vec<U>) -> Result<Entries<U>> {
        let host = Csr::on(self.host_pattern()?.clone(), values).into();
        Ok(Entries::from_sides(&self.executor, self.patterns.clone(), host, Replica::default()))
    }

    /// The same on the device, which has the pattern.
    pub(super) fn with_device_values<U: Scalar>(&self, values: impl Into<Arc<Buffer>>) -> Entries<U> {
        assert!(self.patterns.device.current().is_some());
        Entries::from_sides(&self.executor, self.patterns.clone(), Replica::default(), values.into().into())
    }

    /// The same from an array, on the side where that is.
    pub fn with_array(&self, values: Array<T>) -> Result<Self> {
        let Some(gpu) = self.executor.gpu.as_ref().filter(|_| !values.is_on_host()) else {
            return self.with_values(values.into_vec()?);
        };
        assert_eq!(values.len(), self.device_pattern(gpu)?.entries());
        Ok(self.with_device_values(values.into_device(gpu)?))
    }

    /// Its values times a factor, in any scalar, on the device if there is one.
    pub fn converted<S: Scalar>(&self, factor: f64) -> Result<Entries<S>> {
        match self.on_executor()? {
            BlockEntries::Host(host) => self.with_values(values::times(self.team(), &host.values, factor)?),
            BlockEntries::Device(device) => {
                Ok(self.with_device_values(device.converted(Kind::of::<S>(), factor)?.values))
            }
        }
    }

    /// Other values, in the order given to [`from_device`](Self::from_device), or else the stored one.
    /// They are checked; an error carries the local row.
    pub fn with_given_values(&self, given: &Array<T>) -> Result<Self> {
        let gpu = self.executor.needed_gpu()?;
        Ok(self.with_device_values(self.device_pattern(gpu)?.adopt_values(gpu, Kind::of::<T>(), given.device(gpu)?)?))
    }

    pub(super) fn team(&self) -> &Team {
        &self.executor.team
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
    pub fn device_only(&self) -> Option<&Arc<Gpu>> {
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

    pub fn on_device(&self) -> Result<DeviceBsr> {
        let gpu = self.executor.needed_gpu()?;
        Ok(DeviceBsr {
            executor: self.executor.clone(),
            kind: Kind::of::<T>(),
            pattern: self.device_pattern(gpu)?.clone(),
            tile: Tile::SCALAR,
            values: self.device_values(gpu)?.clone(),
        })
    }

    /// On the device if there is one.
    pub fn on_executor(&self) -> Result<BlockEntries<'_, T>> {
        match self.executor.gpu {
            Some(_) => self.on_device().map(BlockEntries::Device),
            None => self.in_place(),
        }
    }

    /// On the host if they are there.
    pub fn in_place(&self) -> Result<BlockEntries<'_, T>> {
        match self.host.current() {
            Some(host) => Ok(BlockEntries::Host(Bsr::scalar(host))),
            None => self.on_device().map(BlockEntries::Device),
        }
    }

    /// With these rows.
    pub fn excerpt(&self, rows: impl IntoIterator<Item = usize>) -> Result<Excerpt<'_, T>> {
        let mut excerpt = Excerpt::new(self.in_place()?);
        excerpt.fetch(rows)?;
        Ok(excerpt)
    }

    /// With these runs of `size` rows, and the runs that they reach, unless the first row is longer than `longest`.
    pub fn excerpt_around(
        &self,
        runs: impl IntoIterator<Item = usize>,
        size: usize,
        longest: usize,
    ) -> Result<Excerpt<'_, T>> {
        let mut excerpt = Excerpt::new(self.in_place()?);
        excerpt.fetch_around(runs, size, longest)?;
        Ok(excerpt)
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
            return Ok(Self::made_on_device(&self.executor, pattern, values));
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
}
