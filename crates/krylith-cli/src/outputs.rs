//! Guards against an output that would destroy an input, or that could not hold the result.

use crate::outcome::Failure;
use crate::system::Input;
use clap::builder::{PathBufValueParser, TypedValueParser};
use krylith::{Context, OutputFile, Scalar};
use std::path::{Path, PathBuf};

pub fn has_extension(path: &Path, extension: &str) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).ends_with(extension)
}

/// Keeps a slip such as `--report b.mtx` from turning data into a page.
pub fn page_name() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        let is_page =
            path.extension().is_none_or(|end| ["html", "htm"].iter().any(|page| end.eq_ignore_ascii_case(page)));
        is_page.then_some(path).ok_or("the report is a web page, so its name should end in .html")
    })
}

/// Refuses a file that would replace any that is to be `kept`, be it an input or another output. Collective.
pub fn apart<'a>(file: OutputFile, kept: impl IntoIterator<Item = &'a PathBuf>) -> krylith::Result<OutputFile> {
    kept.into_iter().try_for_each(|other| file.check_apart(other))?;
    Ok(file)
}

/// The file for a report, if one is asked for. Collective.
pub fn page_file<'a>(
    context: &Context,
    path: &Option<PathBuf>,
    kept: impl IntoIterator<Item = &'a PathBuf>,
) -> krylith::Result<Option<OutputFile>> {
    path.as_ref().map(|path| apart(OutputFile::create_text(context, path)?, kept)).transpose()
}

/// The file for a solution, made before any time is spent on solving. It may replace `vectors` that have a file to
/// themselves. Collective.
pub fn solution_file<'a, T: Scalar>(
    context: &Context,
    path: &Path,
    kept: impl IntoIterator<Item = &'a PathBuf>,
    vectors: impl IntoIterator<Item = &'a Option<Input>>,
) -> Result<OutputFile, Failure> {
    if T::IS_COMPLEX && has_extension(path, ".txt") {
        let message = format!("{}: plain columns hold only real vectors: use .mtx, .petsc or .npy", path.display());
        return Err(Failure::bad_input(message));
    }
    let holders = vectors.into_iter().flatten().filter(|input| input.file.is_part_of_more()).map(|input| &input.path);
    Ok(apart(OutputFile::create(context, path)?, kept.into_iter().chain(holders))?)
}
