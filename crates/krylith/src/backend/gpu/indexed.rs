//! Gathers, scatters and conversions.

use super::Gpu;
use super::columns::Strip;
use super::launch::{ABSENT, Kind, Source, arguments, source};
use super::memory::Buffer;
use crate::backend::columns::GROUP;
use crate::backend::product::Finish;
use crate::base::error::Result;

pub(super) const MOVES: Source = source!("reals.h", "columns.h", "moves.c");
const SCATTER: Source = source!("columns.h", "finish.h", "scatter.c");

/// The arguments `how`, `x`, `b`, `weights` and `y` of a kernel that finishes rows.
pub(super) fn finish_arguments(finish: Finish<&Buffer>, x: &Buffer, y: &Buffer) -> [u64; 5] {
    let (how, b, weights): (usize, _, _) = match finish {
        Finish::Store => (0, None, None),
        Finish::Add => (1, None, None),
        Finish::Residual { b } => (2, Some(b), None),
        Finish::Relax { b, weights } => (3, Some(b), Some(weights)),
    };
    arguments![how, x, b, weights, y]
}

impl Gpu {
    /// `out[k] = from[indices[k]]` for `u32` indices of rows.
    ///
    /// # Safety
    /// The indices lie within `from`.
    pub unsafe fn gather(
        &self,
        kind: Kind,
        from: &Buffer,
        indices: &Buffer,
        columns: usize,
        out: &Buffer,
    ) -> Result<()> {
        let len = indices.bytes() / 4;
        let words = kind.bytes() / 4;
        let threads = len * columns * words;
        let arguments = arguments![len, columns, words, 0, from, indices, ABSENT, out.holding::<u32>(threads)];
        // SAFETY: the caller's promise.
        unsafe { self.launch(MOVES, "gather_words", threads, &arguments) }
    }

    /// `out[k] = from[k * size + component]` for `len` blocks.
    pub fn component(&self, kind: Kind, from: &Buffer, [component, size, len]: [usize; 3], out: &Buffer) -> Result<()> {
        let words = kind.bytes() / 4;
        let from = from.holding::<u32>(len * size * words);
        let arguments = arguments![len, words, component, size, from, out.holding::<u32>(len * words)];
        // SAFETY: the lengths were just checked, and the caller's component is within a block.
        unsafe { self.launch(MOVES, "gather_strided", len * words, &arguments) }
    }

    /// The values at `u64` positions, conjugated if asked.
    ///
    /// # Safety
    /// The positions lie within `from`.
    pub(super) unsafe fn permuted(
        &self,
        kind: Kind,
        from: &Buffer,
        positions: &Buffer,
        conjugate: bool,
    ) -> Result<Buffer> {
        let (len, words, flip) =
            (positions.bytes() / 8, kind.bytes() / 4, usize::from(conjugate && kind.complex) << 31);
        let out = self.allocate::<u32>(len * words)?;
        // SAFETY: the caller's promise.
        unsafe {
            self.launch(
                MOVES,
                "gather_words",
                len * words,
                &arguments![len, 1, words, flip, from, ABSENT, positions, out],
            )
        }?;
        Ok(out)
    }

    /// # Safety
    /// The rows lie within `x`, `y` and the buffers of `finish`.
    #[allow(clippy::too_many_arguments)]
    pub unsafe fn scatter(
        &self,
        kind: Kind,
        columns: usize,
        sums: &Buffer,
        rows: &Buffer,
        finish: Finish<&Buffer>,
        x: &Buffer,
        y: &Buffer,
    ) -> Result<()> {
        let len = rows.bytes() / 4;
        let inputs = arguments![len, columns, sums.holding::<u8>(len * columns * kind.bytes()), rows];
        let arguments = [&inputs[..], &finish_arguments(finish, x, y)].concat();
        // SAFETY: the caller's promise.
        unsafe { self.launch(SCATTER.of(kind), "scatter_sums", len * columns, &arguments) }
    }

    pub fn convert(
        &self,
        (from_kind, from): (Kind, &Buffer),
        weights: Option<&Buffer>,
        factor: f64,
        rows: usize,
        columns: usize,
        (out_kind, out): (Kind, &Buffer),
    ) -> Result<()> {
        let len = rows * columns;
        let arguments = arguments![
            len,
            columns,
            from.holding::<u8>(len * from_kind.bytes()),
            from_kind.single,
            from_kind.complex,
            weights.map(|weights| weights.holding::<f64>(rows)),
            factor,
            out.holding::<u8>(len * out_kind.bytes()),
            out_kind.single,
            out_kind.complex,
        ];
        // SAFETY: the lengths were just checked.
        unsafe { self.launch(MOVES, "convert_scalars", len, &arguments) }
    }

    /// Converts a strip, each column times its one of the array's `factors`.
    pub fn convert_columns(&self, from: Strip, factors: &[f64], out_kind: Kind, out: &Buffer) -> Result<()> {
        let mut own = [0; GROUP];
        own.iter_mut().zip(&factors[from.own.clone()]).for_each(|(word, factor)| *word = factor.to_bits());
        let out = out.holding::<u8>(from.rows * from.columns * out_kind.bytes());
        let kinds = arguments![from.kind.single, from.kind.complex, out, out_kind.single, out_kind.complex];
        // SAFETY: making the arguments checks the lengths.
        unsafe {
            self.launch(MOVES, "convert_columns", from.threads(), &[&from.arguments()[..], &kinds, &own].concat())
        }
    }
}
