//! Rutherford-Boeing files, and the older Harwell-Boeing ones: a few lines of heading, and then sections of pointers,
//! indices and values in Fortran's formats.

mod cards;
mod fortran;
mod heading;
mod read;

pub(super) use heading::starts;
pub(super) use read::BoeingFile;
