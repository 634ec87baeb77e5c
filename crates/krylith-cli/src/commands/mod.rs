//! A module for each subcommand.

pub mod bench;
pub mod convert;
pub mod devices;
pub mod info;
pub mod lstsq;
pub mod selftest;
pub mod solve;
pub mod trisolve;
