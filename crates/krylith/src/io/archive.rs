//! Tar archives as the SuiteSparse collection has them: `NAME/NAME.mtx` or `NAME/NAME.rb`, and perhaps `NAME_b`.

use super::limits::{LISTING_BYTES, past_limit};
use super::naming::{any_listed, listed, only, printable};
use super::opening::{Format, Opened, Request, open_source};
use super::petsc::scalar::PetscScalar;
use super::source::{Contents, Reader, Source};
use crate::base::error::{Result, invalid};
use std::io::{self, Read, Seek};

pub(super) fn starts(start: &[u8]) -> bool {
    // A comment may hold the mark's word by chance, but text has no zero bytes.
    start.get(257..262) == Some(b"ustar") && start.contains(&0)
}

struct Member {
    path: String,
    contents: Contents,
}

impl Member {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The path without its extension.
    fn stem(&self) -> &str {
        let name = self.name().strip_suffix(".gz").unwrap_or(self.name());
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        &self.path[..self.path.len() - self.name().len() + stem.len()]
    }

    fn is_named_like_its_folder(&self) -> bool {
        let mut names = self.stem().rsplit('/');
        names.next() == names.next()
    }

    /// Whether the other is called `NAME_b` or the like after this one.
    fn owns(&self, other: &Member) -> bool {
        other.stem().strip_prefix(self.stem()).is_some_and(|rest| rest.starts_with('_'))
    }
}

/// Reads only so much, while seeking is free. The library keeps a long name in memory, whatever its size.
struct Rationed {
    reader: Reader,
    left: u64,
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.left = self.left.checked_sub(count as u64).ok_or(io::ErrorKind::QuotaExceeded)?;
        Ok(count)
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}

/// The regular files. Nothing is ever unpacked under its name.
fn members(contents: &Contents) -> Result<Vec<Member>> {
    let unreadable = |cause: io::Error| match cause.kind() {
        io::ErrorKind::QuotaExceeded => {
            past_limit(format!("the tar archive's headers are past the limit of {} MiB", LISTING_BYTES >> 20))
        }
        _ => invalid!("the tar archive is truncated or damaged: {}", printable(cause.to_string().as_bytes())),
    };
    let mut archive = tar::Archive::new(Rationed { reader: contents.reader(0), left: LISTING_BYTES });
    let mut members = Vec::new();
    for entry in archive.entries_with_seek().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if entry.header().entry_type().is_file() {
            let path = printable(&entry.path_bytes());
            let contents = contents
                .slice(entry.raw_file_position(), entry.size())
                .ok_or_else(|| invalid!("the tar archive ends within `{path}`: it is truncated"))?;
            members.push(Member { path, contents });
        }
    }
    Ok(members)
}

fn paths<'a>(members: impl IntoIterator<Item = &'a Member>) -> String {
    listed(members.into_iter().map(|member| &member.path))
}

/// The member that holds the matrix. Notes, and whatever else has no format's mark, are passed over.
fn choose(members: &[Member], packed_size: Option<u64>) -> Result<&Member> {
    let is_marked = |member: &&Member| {
        let source = Source::of_member(member.contents.clone(), packed_size);
        source.is_ok_and(|source| Format::of(&source.start, None) != Format::Unmarked)
    };
    let marked: Vec<_> = members.iter().filter(is_marked).collect();
    let Some(&shortest) = marked.iter().min_by_key(|member| member.stem().len()) else {
        return only(members).ok_or_else(|| invalid!("the tar archive holds no matrix, but {}", paths(members)));
    };
    let owns_the_rest = only(marked.iter().filter(|other| !shortest.owns(other))).is_some();
    only(marked.iter().copied().filter(|member| member.is_named_like_its_folder()))
        .or(owns_the_rest.then_some(shortest))
        .ok_or_else(|| {
            let example = shortest.name();
            invalid!("the tar archive holds {}: name one after a colon, as in `FILE:{example}`", paths(marked))
        })
}

fn find<'a>(members: &'a [Member], name: &str) -> Result<&'a Member> {
    let by_path = members.iter().rfind(|member| member.path == name);
    by_path
        .or_else(|| only(members.iter().filter(|member| member.name() == name)))
        .ok_or_else(|| invalid!("the tar archive has no single member `{name}`; it holds {}", paths(members)))
}

pub(super) fn open(source: Source, name: Option<&str>, petsc_scalar: Option<PetscScalar>) -> Result<Opened> {
    let packed_size = source.packed_size;
    let members = members(&source.into_contents(&[])?)?;
    let open = |member: &Member| -> Result<_> {
        let source = Source::of_member(member.contents.clone(), packed_size)?;
        let (mut header, body) = open_source(source, Request { petsc_scalar, ..Request::default() })?;
        header.member = Some(member.path.clone());
        Ok((header, body))
    };
    let main = match name {
        Some(name) => find(&members, name)?,
        None => choose(&members, packed_size)?,
    };
    let (mut header, body) = open(main).map_err(|fault| fault.within(&main.path))?;
    header.unread = Some("the rest of the archive".into());
    let mut companion = None;
    let b = members.iter().rfind(|member| member.stem().strip_suffix("_b") == Some(main.stem()));
    let is_left_out = |path: &&String| name.is_none() && **path != main.path && b.is_none_or(|b| **path != b.path);
    header.left_out.extend(any_listed(members.iter().map(|member| &member.path).filter(is_left_out)));
    if let Some(b) = b {
        let opened = open(b);
        let warnings = opened.iter().flat_map(|(header, _)| &header.warnings);
        header.warnings.extend(warnings.map(|warning| format!("{}: {warning}", b.path)));
        header.other_member = Some(b.name().into());
        header.store_vectors(&b.path, opened.as_ref().map(|(header, _)| header).map_err(ToString::to_string));
        (header.companion, companion) = opened.ok().map(|(header, body)| (Box::new(header), body)).unzip();
    }
    Ok(Opened { header, body, companion })
}
