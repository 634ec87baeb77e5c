//! Ranks: the communicator, who owns which rows, and who sends what to whom.

pub(crate) mod collectives;
pub(crate) mod communicator;
pub(crate) mod halo;
mod installation;
pub(crate) mod launcher;
pub(crate) mod layout;
mod mailbox;
pub(crate) mod messages;
mod movement;
mod mpi;
mod node;
pub(crate) mod numbering;
pub(crate) mod request;
mod seal;
mod transport;
pub(crate) mod typed;

#[cfg(test)]
mod tests;
