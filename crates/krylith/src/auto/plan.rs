//! A plan: one solver to try, with all that `auto` decides for it.

use super::options::{Method, Options, PreconditionerKind, Symmetry};
use std::fmt;

/// The options that `auto` may set, with nothing left on `auto` that matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scheme {
    pub method: Method,
    pub pc: PreconditionerKind,
    pub symmetry: Symmetry,
    pub block_size: Option<usize>,
    pub decouples: bool,
    pub restart: usize,
    pub damping: f64,
    pub fill_limit: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub scheme: Scheme,
    pub origin: Origin,
    /// The iterations in which the residual must fall tenfold, or the next plan takes over.
    pub patience: Option<usize>,
    /// A direct solve is passed over if it would take more.
    pub most_flops: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Named,
    Chosen(Why),
}

/// It prints as a sentence.
#[derive(Clone, Copy, Debug)]
pub(super) struct Why {
    pub matrix: Option<Traits>,
    pub reason: &'static str,
}

/// What is said of a matrix before any reason.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traits {
    pub symmetry: &'static str,
    /// The rows that the symmetry leaves out, if it needs to.
    pub fixed_rows: Option<usize>,
    pub block_size: usize,
}

impl Scheme {
    pub fn as_asked(options: &Options) -> Self {
        Scheme {
            method: options.method,
            pc: options.pc.kind,
            symmetry: options.symmetry,
            block_size: options.block_size,
            decouples: options.decouple_fixed_rows,
            restart: options.restart,
            damping: options.pc.damping,
            fill_limit: options.pc.ilut.fill_limit,
        }
    }

    /// The options that name it.
    pub fn written_into(self, asked: &Options) -> Options {
        let mut options = asked.clone();
        options.method = self.method;
        options.pc.kind = self.pc;
        options.symmetry = self.symmetry;
        options.block_size = self.block_size;
        options.decouple_fixed_rows = self.decouples;
        options.restart = self.restart;
        options.pc.damping = self.damping;
        options.pc.ilut.fill_limit = self.fill_limit;
        options
    }

    pub fn is_direct(self) -> bool {
        self.method == Method::Direct
    }
}

impl Plan {
    pub fn new(scheme: Scheme, origin: Origin) -> Self {
        Plan { scheme, origin, patience: None, most_flops: f64::INFINITY }
    }

    pub fn is_named(&self) -> bool {
        matches!(self.origin, Origin::Named)
    }
}

/// Its name.
impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_direct() { f.write_str("direct") } else { write!(f, "{} + {}", self.method, self.pc) }
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Traits { symmetry, fixed_rows, block_size }) = self.matrix {
            write!(f, "the matrix is {symmetry}")?;
            if let Some(count) = fixed_rows {
                write!(f, " apart from {count} fixed rows")?;
            }
            if block_size > 1 {
                write!(f, " with {block_size} unknowns per node")?;
            }
            f.write_str(", and ")?;
        }
        f.write_str(self.reason)
    }
}
