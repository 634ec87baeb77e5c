//! A plan: one solver to try, with all that `auto` decides for it.

use super::cost::Effort;
use super::options::{Method, Options, PreconditionerKind, Symmetry};
use std::fmt;

/// The iterations after which a rate can be told.
pub(super) const LEAST_TRIAL: f64 = 5.0;
/// A doubtful plan is tried only where the next costs so many times its trial, which bounds the share that is wasted.
pub(super) const ODDS: f64 = 3.0;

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
    pub standardises: bool,
    pub has_border: bool,
    pub rounds_factors: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub scheme: Scheme,
    pub origin: Origin,
    /// The iterations in which the residual must fall tenfold, or the next plan takes over.
    pub patience: Option<usize>,
    /// A direct solve is passed over if it would take more.
    pub most_flops: f64,
    pub effort: Effort,
    pub standing: Standing,
    /// The iterations by which a plateau should have ended.
    pub plateau: f64,
}

/// How far a plan's expected effort can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Too little is at stake to compare it with others.
    First,
    /// It is known from a trial or an analysis.
    Measured,
    Likely,
    Doubtful,
    LastResort,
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
            standardises: options.pc.standardise,
            has_border: options.pc.border,
            rounds_factors: options.pc.ilu.single_precision,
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
        options.pc.standardise = self.standardises;
        options.pc.border = self.has_border;
        options.pc.ilu.single_precision = self.rounds_factors;
        options
    }

    pub fn is_automatic(self) -> bool {
        self.method == Method::Auto && self.pc == PreconditionerKind::Auto
    }

    pub fn is_direct(self) -> bool {
        self.method == Method::Direct
    }
}

impl Plan {
    pub fn new(scheme: Scheme, origin: Origin) -> Self {
        Plan {
            scheme,
            origin,
            patience: None,
            most_flops: f64::INFINITY,
            effort: Effort::default(),
            standing: Standing::Measured,
            plateau: f64::INFINITY,
        }
    }

    /// The least that it costs to see it fail.
    pub fn trial(&self) -> f64 {
        self.effort.setup + LEAST_TRIAL * self.effort.iteration
    }

    /// What it is ranked by.
    pub fn price(&self) -> f64 {
        let effort = self.effort;
        match self.standing {
            Standing::First => 0.0,
            Standing::Measured | Standing::Likely => effort.total(),
            Standing::Doubtful => effort.total().max(ODDS * self.trial()),
            Standing::LastResort => f64::INFINITY,
        }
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
