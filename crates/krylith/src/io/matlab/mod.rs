//! MAT-files of version 5, which MATLAB's `save -v6` and `-v7`, Octave and SciPy write.
//!
//! The crates for this format load every variable into memory, or lack sparse matrices and structs.

mod choice;
mod elements;
mod read;
mod variable;

pub(super) use read::{MatlabFile, starts};
