//! Block CSR on the device, laid out as [`Bsr`] is, and the operations that only move its values.

use super::Gpu;
use super::arrange::ARRANGE;
use super::csr::DevicePattern;
use super::launch::{Kind, arguments};
use super::memory::Buffer;
use crate::backend::array::Array;
use crate::backend::cpu::sparse::bsr::{Bsr, Tile};
use crate::backend::executor::Executor;
use crate::backend::renumbering::Renumbering;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use bytemuck::Pod;
use std::sync::Arc;

/// It has a block of values for each entry of its pattern.
#[derive(Clone)]
pub(crate) struct DeviceBsr {
    pub executor: Arc<Executor>,
    pub kind: Kind,
    pub pattern: Arc<DevicePattern>,
    pub tile: Tile,
    pub values: Arc<Buffer>,
}

impl DeviceBsr {
    pub fn upload<T: Scalar>(executor: &Arc<Executor>, host: &Bsr<T>) -> Result<Self> {
        let gpu = executor.needed_gpu()?;
        Ok(DeviceBsr {
            executor: executor.clone(),
            kind: Kind::of::<T>(),
            pattern: DevicePattern::upload(gpu, host)?.into(),
            tile: host.tile,
            values: gpu.uploaded(&host.values)?.into(),
        })
    }

    pub fn download<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        assert_eq!(self.kind, Kind::of::<T>());
        let values = self.gpu().downloaded(&self.values, 0..self.len())?;
        Ok(Bsr { pattern: self.pattern.download(self.gpu())?.into(), tile: self.tile, values: values.into() })
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        self.executor.gpu.as_ref().expect("its values are on a device")
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.pattern.entries() * self.tile.area()
    }

    pub(super) fn scalars(&self, len: usize) -> Result<Buffer> {
        self.gpu().allocate::<u8>(len * self.kind.bytes())
    }

    /// An array's copy on its device, which must have at least `len` items.
    pub(super) fn input<'a, T: Pod + Send + Sync>(&self, array: &'a Array<T>, len: usize) -> Result<&'a Buffer> {
        Ok(array.device(self.gpu())?.holding::<T>(len))
    }

    pub(super) fn optional<'a, T: Pod + Send + Sync>(
        &self,
        array: Option<&'a Array<T>>,
        len: usize,
    ) -> Result<Option<&'a Buffer>> {
        array.map(|array| self.input(array, len)).transpose()
    }

    pub(super) fn output<T: Pod + Send + Sync>(&self, buffer: Buffer) -> Array<T> {
        Array::on_device(&self.executor, buffer)
    }

    /// Another matrix on the same device, in the same scalar.
    pub(super) fn like(
        &self,
        pattern: impl Into<Arc<DevicePattern>>,
        tile: Tile,
        values: impl Into<Arc<Buffer>>,
    ) -> Self {
        let like = DeviceBsr { pattern: pattern.into(), tile, values: values.into(), ..self.clone() };
        like.pattern.fitting(self.kind, &like.values).holding::<u8>(like.len() * self.kind.bytes());
        like
    }

    /// Times a factor, in any scalar.
    pub fn converted(&self, kind: Kind, factor: f64) -> Result<Self> {
        if kind == self.kind && factor == 1.0 {
            return Ok(self.clone());
        }
        let values = self.gpu().allocate::<u8>(self.len() * kind.bytes())?;
        self.gpu().convert((self.kind, &self.values), None, factor, self.len(), 1, (kind, &values))?;
        Ok(DeviceBsr { kind, values: values.into(), ..self.clone() })
    }

    /// By scalar rows.
    pub fn spelled_out(&self) -> Result<Self> {
        let Tile { height, width } = self.tile;
        if self.tile == Tile::SCALAR {
            return Ok(self.clone());
        }
        let nodes = &self.pattern;
        let starts = self.gpu().allocate::<u64>(nodes.rows * height + 1)?;
        let columns = self.gpu().allocate::<u32>(self.len())?;
        let arguments =
            arguments![nodes.entries(), nodes.rows, height, width, nodes.starts, nodes.columns, starts, columns];
        // SAFETY: there is an offset for each line, and a column for each value.
        unsafe {
            self.gpu().launch(ARRANGE, "spell_out_blocks", nodes.entries().max(nodes.rows) * height + 1, &arguments)
        }?;
        Ok(self.like(DevicePattern::new(nodes.width * width, starts, columns), Tile::SCALAR, self.values.clone()))
    }

    /// The blocks stay in their places.
    pub fn renumbered(&self, map: &Renumbering) -> Result<Self> {
        Ok(self.like(self.pattern.renumbered(self.gpu(), map)?, self.tile, self.values.clone()))
    }

    /// Its rows, and then the other's.
    pub fn stacked(&self, other: &Self) -> Result<Self> {
        assert_eq!((self.kind, self.tile), (other.kind, other.tile));
        if other.pattern.rows == 0 {
            return Ok(self.clone());
        }
        assert_eq!(self.values.bytes(), self.len() * self.kind.bytes());
        let values = self.gpu().joined(&self.values, &other.values)?;
        Ok(self.like(self.pattern.stacked(self.gpu(), &other.pattern)?, self.tile, values))
    }

    /// The matrix on `pattern` whose blocks are those at the `u64` `sources`, or their adjoints.
    ///
    /// # Safety
    /// The sources are positions of its blocks.
    unsafe fn moved(&self, pattern: DevicePattern, sources: &Buffer, is_adjoint: bool) -> Result<Self> {
        let sources = sources.holding::<u64>(pattern.entries());
        let Tile { height, width } = self.tile;
        let tile = if is_adjoint { Tile { height: width, width: height } } else { self.tile };
        if tile == Tile::SCALAR {
            // SAFETY: the caller's promise.
            let values = unsafe { self.gpu().permuted(self.kind, &self.values, sources, is_adjoint) }?;
            return Ok(self.like(pattern, tile, values));
        }
        let len = pattern.entries() * tile.area();
        let values = self.scalars(len)?;
        let flip = usize::from(is_adjoint && self.kind.complex) << 31;
        let target = arguments![pattern.entries(), pattern.rows, tile.height, tile.width, pattern.starts];
        let source = arguments![self.pattern.rows, self.pattern.starts, sources, is_adjoint];
        let items = arguments![self.kind.bytes() / 4, flip, self.values, values];
        // SAFETY: the caller's promise.
        unsafe { self.gpu().launch(ARRANGE, "move_blocks", len, &[&target[..], &source, &items].concat()) }?;
        Ok(self.like(pattern, tile, values))
    }

    /// These rows, or else all, without their dropped columns. If it `sorts`, the columns then rise.
    pub fn selected(&self, rows: Option<&[u32]>, sorts: bool) -> Result<Self> {
        let (mut pattern, mut sources) = self.pattern.selected(self.gpu(), rows)?;
        if sorts {
            let sorted = pattern.sorted(self.gpu(), Some(&sources))?;
            pattern = sorted.0;
            sources = sorted.1.expect("origins were given");
        }
        // SAFETY: a selection lists positions of its blocks.
        unsafe { self.moved(pattern, &sources, false) }
    }

    pub fn adjoint(&self) -> Result<Self> {
        let (pattern, sources) = self.pattern.flipped(self.gpu())?;
        // SAFETY: those permute its blocks.
        unsafe { self.moved(pattern, &sources, true) }
    }
}
