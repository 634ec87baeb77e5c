//! Runs a vector program as one generated kernel, or as a few if it has many operands.
//!
//! Its reductions follow [`tree_sum`](crate::base::tree_sum), so their bits hold for any partition. They
//! start for the host at once, and one wait serves all that were begun before.

mod shape;
mod source;

use super::drivers::Handle;
use super::launch::{Kind, Source, arguments, source};
use super::memory::Buffer;
use super::programs::Kernel;
use super::staging::Arrival;
use super::{GROUP, Gpu, scope};
use crate::backend::program::{Code, Extent, Operand, Program};
use crate::backend::reduction::Partials;
use crate::backend::step::{Derivation, Slot};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Scalar, larger};
use crate::base::tree_sum::{TreeSum, nodes};
use num_complex::Complex64;
use shape::{Access, Part, Pass, Shape};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub(super) const TOTALS: Source = source!("nodes.h", "totals.c").of(Kind { single: false, complex: true });

/// What a device keeps from one program to the next.
#[derive(Default)]
pub(super) struct Passes {
    kernels: HashMap<Shape, Arc<Kernel>>,
    spare: Vec<Buffer>,
}

/// A small buffer that the device reuses. Its next user's commands come later in the queue.
pub(crate) struct Scratch {
    gpu: Arc<Gpu>,
    buffer: Option<Buffer>,
}

impl Scratch {
    pub(super) fn new(gpu: &Arc<Gpu>, doubles: usize) -> Result<Self> {
        let doubles = doubles.next_power_of_two().max(512);
        let spare = &mut lock(&gpu.passes).spare;
        let buffer = match spare.iter().position(|buffer| buffer.bytes() == 8 * doubles) {
            Some(fitting) => spare.swap_remove(fitting),
            None => gpu.allocate_in_passing::<f64>(doubles)?,
        };
        Ok(Scratch { gpu: gpu.clone(), buffer: Some(buffer) })
    }
}

impl std::ops::Deref for Scratch {
    type Target = Buffer;
    fn deref(&self) -> &Buffer {
        self.buffer.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        lock(&self.gpu.passes).spare.extend(self.buffer.take());
    }
}

impl std::fmt::Debug for Scratch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Scratch")
    }
}

/// Reductions on their way from the device.
pub(crate) struct Queued {
    indices: Range<usize>,
    /// A row for each part, with the value of each node.
    results: Scratch,
    rows: Vec<Part>,
    arrival: Arrival,
}

impl Queued {
    fn row_of(&self, part: usize) -> usize {
        self.rows.iter().position(|row| row.number == part).expect("a row for each part")
    }

    pub fn wait(self) -> Result<Partials> {
        let values = self.arrival.wait::<f64>()?;
        let width = nodes(self.indices.clone()).count();
        let mut rows: Vec<_> = self.rows.iter().zip(values.chunks(width)).collect();
        rows.sort_unstable_by_key(|(part, _)| part.number);
        let mut partials = Partials { sums: Vec::new(), peaks: Vec::new() };
        for (part, values) in rows {
            if part.is_peak {
                partials.peaks.push(values.iter().copied().fold(f64::NEG_INFINITY, larger));
            } else {
                let mut sum = TreeSum::at(self.indices.start);
                sum.extend(self.indices.len(), values);
                partials.sums.push(sum);
            }
        }
        Ok(partials)
    }

    /// Queues the factor that follows from the sum in this part, whose imaginary part is the next
    /// if it is `complex`. The result is two doubles.
    pub fn derive(&self, part: usize, complex: bool, how: Derivation) -> Result<Scratch> {
        let gpu = &self.results.gpu;
        let width = nodes(self.indices.clone()).count();
        let factor = Scratch::new(gpu, 2)?;
        let row = self.row_of(part);
        assert!(!complex || self.row_of(part + 1) == row + 1);
        let (divides, top) = match how {
            Derivation::Quotient(numerator) => (true, numerator),
            Derivation::Negative => (false, Complex64::ZERO),
        };
        let arguments = arguments![divides, top.re, top.im, self.results, row * width, width, complex, factor];
        // SAFETY: the rows are among the results.
        unsafe { gpu.launch(TOTALS, "derive_factor", 1, &arguments) }?;
        Ok(factor)
    }
}

/// How a range is shared among groups; see `locate` in `kernels/pass.h`.
#[derive(Default)]
struct Pieces {
    heads: usize,
    head_len: usize,
    tiles: usize,
    count: usize,
}

impl Pieces {
    fn for_reductions(indices: Range<usize>, tile: usize) -> Self {
        let mut pieces = Pieces::default();
        for node in nodes(indices) {
            pieces.tiles += node.len() / tile;
            pieces.count += node.len().div_ceil(tile);
            if pieces.tiles == 0 {
                pieces.heads += 1;
                pieces.head_len += node.len();
            }
        }
        pieces
    }
}

/// An operand's memory, which a temporary lacks, and how it is used.
struct Place<'a> {
    buffer: Option<&'a Buffer>,
    access: Access,
}

impl Gpu {
    fn pass_kernel(&self, shape: &Shape) -> Arc<Kernel> {
        let kernels = &mut lock(&self.passes).kernels;
        if let Some(kernel) = kernels.get(shape) {
            return kernel.clone();
        }
        let program = self.program(&source::write(shape), Some(shape.kind), scope::records());
        let kernel = Kernel::new(program, "vector_pass");
        kernels.insert(shape.clone(), kernel.clone());
        kernel
    }

    /// Queues a pass whose operands hold the range. Its rows of `results` start at `first_row`.
    fn start_pass(
        self: &Arc<Self>,
        pass: &Pass,
        memory: &[Handle],
        Extent { indices, columns }: Extent,
        (results, first_row): (Option<&Buffer>, usize),
    ) -> Result<()> {
        let first = indices.start;
        let len = indices.len();
        let parts = pass.parts.len() + pass.listed_parts.len();
        let tile = GROUP * if pass.shape.kind.bytes() == 16 { 2 } else { 4 };
        let Pieces { heads, head_len, tiles, count } = match parts {
            0 => Pieces { count: len.div_ceil(tile), ..Pieces::default() },
            _ => Pieces::for_reductions(indices.clone(), tile),
        };
        let partials = (parts > 0).then(|| Scratch::new(self, parts * count)).transpose()?;
        let mut arguments =
            arguments![first, len, columns, heads, head_len, tiles, count, partials.as_deref()].to_vec();
        let in_memory =
            pass.shape.registers.iter().zip(&pass.operands).filter(|(register, _)| register.loaded || register.stored);
        arguments.extend(in_memory.map(|(_, &operand)| memory[operand]).chain(pass.arguments.iter().copied()));
        // SAFETY: the kernel was written for these arguments, and stays within the range.
        unsafe { self.queue(self.pass_kernel(&pass.shape), count, &arguments) }?;
        let width = nodes(indices).count();
        let partials = partials.as_deref();
        let peaks = pass.parts.iter().rfold(0usize, |bits, part| bits << 1 | usize::from(part.is_peak));
        let arguments = arguments![first, len, tile, count, width, peaks, partials, results, first_row * width];
        // SAFETY: the pass leaves a value for each part and piece, and the results have a row for each part.
        unsafe { self.launch(TOTALS, "join_pieces", parts * width * GROUP, &arguments) }
    }

    fn start_steps(
        self: &Arc<Self>,
        kind: Kind,
        extent: Extent,
        places: &[Place],
        code: &Code,
    ) -> Result<Option<Queued>> {
        let indices = extent.indices.clone();
        let bytes = indices.len() * kind.bytes();
        let handle = |place: &Place| {
            let needed = if place.access == Access::Repeated { bytes / extent.columns } else { bytes };
            place.buffer.map_or(0, |buffer| buffer.holding::<u8>(needed).handle())
        };
        let mut memory: Vec<_> = places.iter().map(handle).collect();
        let accesses: Vec<_> = places.iter().map(|place| place.access).collect();
        let mut passes = shape::cut(kind, &accesses, code);

        // A temporary needs memory only if it passes from one launch to another.
        let mut spilled = Vec::new();
        for temporary in (0..places.len()).filter(|&operand| places[operand].buffer.is_none()) {
            let uses = passes.iter_mut().flat_map(|pass| pass.operands.iter().zip(&mut pass.shape.registers));
            let uses: Vec<_> =
                uses.filter(|(operand, _)| **operand == temporary).map(|(_, register)| register).collect();
            if uses.iter().any(|register| register.loaded) {
                let room = Scratch::new(self, bytes.div_ceil(8))?;
                memory[temporary] = room.handle();
                spilled.push(room);
            } else {
                uses.into_iter().for_each(|register| register.stored = false);
            }
        }

        let rows: Vec<Part> =
            passes.iter().flat_map(|pass| pass.parts.iter().chain(&pass.listed_parts)).copied().collect();
        let doubles = rows.len() * nodes(indices.clone()).count();
        let mut first_row = 0;
        let results = (doubles > 0).then(|| Scratch::new(self, doubles)).transpose()?;
        for pass in &passes {
            self.start_pass(pass, &memory, extent.clone(), (results.as_deref(), first_row))?;
            first_row += pass.parts.len() + pass.listed_parts.len();
        }
        let Some(results) = results else { return Ok(None) };
        Ok(Some(Queued { arrival: self.begin_fetch(&results, 8 * doubles)?, indices, results, rows }))
    }
}

/// For an extent that is not empty. Returns nothing to wait for if there are no reductions.
pub(crate) fn start<T: Scalar>(gpu: &Arc<Gpu>, program: &mut Program<T>, extent: Extent) -> Result<Option<Queued>> {
    let (code, operands) = program.open();
    let mut places = Vec::new();
    for (k, (operand, is_input)) in operands.enumerate() {
        places.push(match operand {
            Operand::Read(array) => {
                let buffer = array.device(gpu)?;
                let is_repeated = array.columns() < extent.columns;
                let access = if is_repeated { Access::Repeated } else { Access::Constant(buffer.handle()) };
                Place { buffer: Some(buffer), access }
            }
            Operand::Write(array) => {
                let is_overwritten = !is_input && code.steps.iter().any(|step| step.output() == Some(Slot(k)));
                let overwritten = if is_overwritten { extent.indices.len() } else { 0 };
                Place { buffer: Some(array.device_output(gpu, overwritten)?), access: Access::Variable }
            }
            Operand::Temporary => Place { buffer: None, access: Access::Variable },
        });
    }
    gpu.start_steps(Kind::of::<T>(), extent, &places, code)
}
