//! What the caller asks of a least-squares solve.

use crate::auto::options::{LeastSquaresPreconditioner, Options, check_size};
use crate::base::error::{Error, Result};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};

/// How [`lstsq_with`](crate::lstsq_with) solves. The fields are the keys of the TOML form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LeastSquaresOptions {
    /// What is minimised is ‖b − Ax‖² + `damp`² ‖x‖². Default 0.
    pub damp: f64,
    /// The tolerance on each entry of Aᴴr − `damp`² x, over the norms of its column and of b. The iteration goes on
    /// until the estimated error is under 100 times this. By default 1e-8, or 1e-4 in single precision.
    pub rtol: Option<f64>,
    /// The most iterations for each preconditioner and right-hand side. Default 10,000.
    pub max_iters: usize,
    /// The preconditioner. One that is named is never replaced.
    pub pc: LeastSquaresPreconditioner,
    /// The most memory, in MB, for each of the normal equations, their factors and the null vectors. Default 4096.
    pub memory_budget_mb: usize,
}

impl Default for LeastSquaresOptions {
    fn default() -> Self {
        let Options { max_iters, memory_budget_mb, .. } = Options::default();
        LeastSquaresOptions { damp: 0.0, rtol: None, max_iters, pc: LeastSquaresPreconditioner::Auto, memory_budget_mb }
    }
}

impl LeastSquaresOptions {
    /// Parses TOML, in which any key may be left out.
    pub fn from_toml(text: &str) -> Result<Self> {
        let options: Self = toml::from_str(text).map_err(|cause: toml::de::Error| {
            let words = cause.span().and_then(|span| text.get(span));
            words
                .into_iter()
                .fold(Error::custom(cause.message()), |error, words| error.within(format_args!("at `{words}`")))
        })?;
        options.validate().map(|()| options)
    }

    pub(super) fn validate(&self) -> Result<()> {
        check_size("damp", self.damp)?;
        check_size("rtol", self.rtol.unwrap_or(0.0))
    }

    /// Those that square systems have too.
    pub(super) fn common(&self) -> Options {
        Options { rtol: self.rtol, memory_budget_mb: self.memory_budget_mb, ..Options::default() }
    }
}
