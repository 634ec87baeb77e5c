//! Tells a file's format by its first bytes, and reads its header.

use super::boeing::{self, BoeingFile};
use super::header::Header;
use super::matlab::{self, MatlabFile};
use super::numpy::NumpyFile;
use super::petsc::scalar::PetscScalar;
use super::petsc::{self, PetscFile};
use super::source::Source;
use super::text::{self, Text, hypre};
use super::{archive, naming};
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use std::path::Path;

/// What a rank reads from.
pub(super) enum Body {
    Text(Text),
    Petsc(PetscFile),
    Numpy(NumpyFile),
    Boeing(Box<BoeingFile>),
    Matlab(MatlabFile),
}

pub(super) struct Opened {
    pub header: Header,
    pub body: Body,
    /// That of [`Header::companion`].
    pub companion: Option<Body>,
}

/// Forms in which matrices often come, but which are not read: how they start, and the remedy.
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"BZh", "compressed by bzip2: unpack it, or use gzip"),
    (b"\xfd7zXZ", "compressed by xz: unpack it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed by zstd: unpack it, or use gzip"),
    (b"\x89HDF", "an HDF5 file: save the matrix in Matrix Market form"),
    (b"Octave-1-", "Octave's binary format: save it with `-v7`"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Petsc {
        index_bytes: u64,
    },
    Npz,
    Npy,
    Tar,
    Matlab,
    MatrixMarket,
    Boeing,
    Hypre,
    /// Columns of numbers, or nothing that is known.
    Unmarked,
}

impl Format {
    pub fn of(start: &[u8], path: Option<&Path>) -> Self {
        let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
        if let Some(index_bytes) = petsc::index_bytes(start) {
            Format::Petsc { index_bytes }
        } else if start.starts_with(b"PK\x03\x04") {
            Format::Npz
        } else if start.starts_with(b"\x93NUMPY") {
            Format::Npy
        } else if archive::starts(start) {
            Format::Tar
        } else if matlab::starts(start) {
            Format::Matlab
        } else if boeing::starts(start) {
            Format::Boeing
        } else if first_line.windows(12).any(|word| word.eq_ignore_ascii_case(b"MatrixMarket")) {
            Format::MatrixMarket
        } else if hypre::starts(start, path) {
            Format::Hypre
        } else {
            Format::Unmarked
        }
    }
}

/// What is known of a file besides its bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Request<'a> {
    /// None for an archive's member.
    pub path: Option<&'a Path>,
    pub variable: Option<&'a str>,
    pub petsc_scalar: Option<PetscScalar>,
    pub on_several_ranks: bool,
}

pub(super) fn open(path: &Path, petsc_scalar: Option<PetscScalar>, ranks: usize) -> Result<Opened> {
    let (file, member) = naming::resolve(path);
    let source = Source::open(&file)?;
    let format = Format::of(&source.start, Some(&file));
    if file != path && member.is_none() && format != Format::Hypre {
        let cause = format_args!("there is no such file, and {} is not a part in hypre's IJ format", file.display());
        return Err(Error::new(ErrorKind::Io, format!("cannot open: {cause}")));
    }
    if format == Format::Tar {
        return archive::open(source, member, petsc_scalar);
    }
    if member.is_some() && format != Format::Matlab {
        let cause = "there is no such file, and only a MATLAB file or a tar archive has members to name after a colon";
        return Err(Error::new(ErrorKind::Io, format!("cannot open: {cause}")));
    }
    let request = Request { path: Some(&file), variable: member, petsc_scalar, on_several_ranks: ranks > 1 };
    let (header, body) = open_source(source, request)?;
    Ok(Opened { header, body, companion: None })
}

/// Opens anything but a tar archive.
pub(super) fn open_source(source: Source, request: Request) -> Result<(Header, Body)> {
    let format = Format::of(&source.start, request.path);
    match format {
        Format::Petsc { index_bytes } => {
            let may_be_shared = request.on_several_ranks && source.is_plain();
            let (header, file) = PetscFile::open(source.into_contents(&[])?, index_bytes, request.petsc_scalar)?;
            let outline = may_be_shared.then(|| file.outline()).flatten();
            Ok((Header { outline, ..header }, Body::Petsc(file)))
        }
        Format::Npz | Format::Npy => NumpyFile::open(source.into_contents(&[])?, format == Format::Npz)
            .map(|(header, file)| (header, Body::Numpy(file))),
        Format::Tar => Err(invalid!("this is a tar archive within another: unpack the outer one")),
        Format::Matlab => MatlabFile::open(source, request.variable).map(|(header, file)| (header, Body::Matlab(file))),
        Format::Boeing => BoeingFile::open(source).map(|(header, file)| (header, Body::Boeing(Box::new(file)))),
        Format::Hypre => {
            hypre::open(source, request.path).map(|(header, files)| (header, Body::Text(Text::Hypre(files))))
        }
        Format::MatrixMarket | Format::Unmarked => {
            for (mark, remedy) in OTHER_FORMATS {
                ensure!(!source.start.starts_with(mark), "this is {remedy}");
            }
            ensure!(
                !hypre::is_binary(request.path),
                "this is a binary file of hypre's: write it as text, with HYPRE_IJMatrixPrint or HYPRE_IJVectorPrint"
            );
            text::open(source).map(|(header, text)| (header, Body::Text(text)))
        }
    }
}
