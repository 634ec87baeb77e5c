//! `krylith info`

use crate::arguments::{MATRIX_HELP, Reading, Running};
use crate::console::Console;
use crate::insight::page::Page;
use crate::insight::survey::{Origin, Survey};
use crate::outcome::{Failure, Status};
use crate::outputs::{page_file, page_name};
use crate::system::MatrixSource;
use krylith::{Choice, Complex, Context, Method, Scalar, Solver};
use serde_json::json;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  krylith info a.mtx
  krylith info elasticity:20 --report matrix.html";

/// Describe a matrix, draw its pattern, and say how it would be solved
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Info {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,
    /// The unknowns per node [default: what the pattern suggests]
    #[arg(long, value_name = "B")]
    block_size: Option<usize>,
    /// Write the same as a web page too
    #[arg(long, value_name = "FILE.html", value_parser = page_name())]
    report: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    running: Running,
}

fn survey<T: Scalar>(
    arguments: &Info,
    console: &Console,
    context: &Context,
    source: MatrixSource,
) -> krylith::Result<(Survey, Vec<Choice>)> {
    let origin = Origin::of(&source);
    let a = source.load::<T>(context, console, arguments.block_size)?;
    let _progress = console.progress("inspecting".into());
    let survey = Survey::new(origin, &a)?;
    let choices = survey.square.is_some().then(|| Solver::builder(&a).choices()).transpose()?;
    Ok((survey, choices.unwrap_or_default()))
}

fn name(choice: &Choice) -> String {
    match choice.method() {
        Method::Direct => "direct".into(),
        method => format!("{method} + {}", choice.preconditioner()),
    }
}

pub fn run(arguments: &Info, console: &Console) -> Result<Status, Failure> {
    let context = arguments.running.context(console.world())?;
    let source = MatrixSource::open(&arguments.reading.opener(&context, console), &arguments.matrix)?;
    let page = page_file(&context, &arguments.report, [&arguments.matrix])?;
    let survey = if source.is_complex() { survey::<Complex<f64>> } else { survey::<f64> };
    let (survey, choices) = survey(arguments, console, &context, source)?;
    let fallbacks: Vec<_> = choices.iter().skip(1).map(name).collect();
    let plan: Vec<_> = (choices.first().into_iter())
        .flat_map(|first| [("solver", name(first)), ("because", first.reason().into())])
        .chain((!fallbacks.is_empty()).then(|| ("fallbacks", fallbacks.join(", then "))))
        .collect();
    page.map_or(Ok(()), |file| file.write_text(&Page::default().finish(&survey, &plan)))?;
    if arguments.running.json {
        let choice = |choice: &Choice| json!({"method": choice.method(), "preconditioner": choice.preconditioner(), "reason": choice.reason()});
        let mut object = survey.to_json();
        object["choices"] = choices.iter().map(choice).collect();
        console.print(object)?;
    } else {
        let facts: String =
            survey.facts().iter().chain(&plan).map(|(name, text)| format!("  {name:12}{text}\n")).collect();
        console.print(format_args!("{}\n{facts}{}", survey.origin.name, survey.pattern.to_terminal()))?;
    }
    Ok(Status::Done)
}
