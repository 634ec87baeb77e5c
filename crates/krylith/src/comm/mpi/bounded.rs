//! Receives a message whose length only the caller vouches for.
//!
//! Open MPI copies all of a long message into a contiguous buffer before it notices that the buffer
//! is too short. A buffer with a gap takes its careful path instead.

use super::session::{byte, call, count, enter};
use super::{Cargo, Flight, Mpi};
use crate::base::error::{Result, ensure};
use crate::comm::transport::{Parcel, Transfer};
use std::ffi::c_int;

/// The first byte goes to place 0, and the others follow from this place.
const REST: usize = 2;

struct Gapped {
    flight: Box<dyn Transfer>,
    parcel: Box<dyn Parcel>,
}

pub(super) fn receive(mpi: &Mpi, from: usize, tag: u16, mut parcel: Box<dyn Parcel>) -> Result<Box<dyn Transfer>> {
    let rest = parcel.bytes().len().max(1);
    let lengths = [1, count(rest)?];
    let places = [0, REST as c_int];
    let mut room = vec![0u8; REST + rest];
    let _guard = enter()?;
    // SAFETY: the type lies within `room`, which the flight keeps; MPI keeps a freed type while it is in use.
    let request = unsafe {
        let mut gapped = call!(MPI_Type_indexed(2, lengths.as_ptr(), places.as_ptr(), byte(); out))?;
        call!(MPI_Type_commit(&mut gapped))?;
        let request = call!(MPI_Irecv(room.as_mut_ptr().cast(), 1, gapped, from as c_int, tag.into(), mpi.handle; out));
        call!(MPI_Type_free(&mut gapped)).ok();
        request?
    };
    let flight = Flight::boxed(request, Cargo { parcel: Box::new(room), merge: None }, true);
    Ok(Box::new(Gapped { flight, parcel }))
}

impl Transfer for Gapped {
    fn wait(self: Box<Self>) -> Result<(Box<dyn Parcel>, usize)> {
        let Gapped { flight, mut parcel } = *self;
        let (mut room, len) = flight.wait()?;
        let (room, buffer) = (room.bytes(), parcel.bytes());
        ensure!(len <= buffer.len(), "a message is longer than the buffer that receives it, or has another type");
        room[REST - 1] = room[0];
        buffer[..len].copy_from_slice(&room[REST - 1..][..len]);
        Ok((parcel, len))
    }
}
