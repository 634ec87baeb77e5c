//! LSQR and LSMR, with the stopping rules and the estimates that their authors gave them.

pub(crate) mod lsmr;
pub(crate) mod lsqr;
mod process;
pub(crate) mod stopping;

#[cfg(test)]
mod tests;
