//! Makes the manual's Rust examples into documentation tests.

macro_rules! pages {
    ($($page:ident)*) => {
        $(#[doc = include_str!(concat!("../../../docs/", stringify!($page), ".md"))] mod $page {})*
    };
}

#[doc = include_str!("../../../README.md")]
mod readme {}

pages!(assembly choosing composing formats gpus grids matrices mpi options rust triangular);
