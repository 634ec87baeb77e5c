//! The self-contained web page of `--report`. It has no scripts, and loads nothing.

use super::chart;
use super::survey::Survey;
use crate::console::{counted, grouped};
use indicatif::DecimalBytes;
use krylith::{Counters, Error, Report};

/// Markup, which text can only enter escaped.
#[derive(Default)]
pub struct Page(String);

fn escaped(text: &str) -> String {
    let markup = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    markup.into_iter().fold(text.into(), |text: String, (character, entity)| text.replace(character, entity))
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>\n", escaped(text))
}

fn definitions(facts: &[(&str, String)]) -> String {
    format!(
        "<dl>{}</dl>\n",
        facts.iter().map(|(name, text)| element("dt", name) + &element("dd", text)).collect::<String>()
    )
}

/// Each row ends in a bar, whose length is its weight beside the others'.
fn table(headings: &[&str], rows: Vec<(Vec<String>, f64)>) -> String {
    let most = rows.iter().map(|row| row.1).fold(f64::MIN_POSITIVE, f64::max);
    let row = |(cells, weight): &(Vec<String>, f64)| {
        let cells: String = cells.iter().map(|cell| element("td", cell)).collect();
        format!(r#"<tr>{cells}<td class="bar"><div style="width:{:.1}%"></div></td></tr>"#, 100.0 * weight / most)
    };
    let headings: String = headings.iter().map(|heading| element("th", heading)).collect();
    format!(r#"<div class="wide"><table><tr>{headings}</tr>{}</table></div>"#, rows.iter().map(row).collect::<String>())
}

fn stage_row(name: &str, seconds: f64, work: &Counters) -> (Vec<String>, f64) {
    let traffic =
        |count, bytes| if count == 0 { "0".into() } else { format!("{} ({})", grouped(count), DecimalBytes(bytes)) };
    let cells = vec![
        name.into(),
        format!("{:.2e}", work.flops() as f64).replace("0.00e0", "0"),
        DecimalBytes(work.bytes()).to_string(),
        traffic(work.messages(), work.message_bytes()),
        traffic(work.collectives(), work.collective_bytes()),
        traffic(work.transfers(), work.transfer_bytes()),
        format!("{seconds:.4}"),
    ];
    (cells, seconds)
}

impl Page {
    fn section(&mut self, heading: &str, markup: &str) {
        self.0 += &format!("<section>{}{markup}</section>\n", element("h2", heading));
    }

    /// How a solve ended, and how it got there. `reading` is the time and work before it.
    pub fn solve(&mut self, solved: &Result<Report, Error>, rhs_origin: &str, rtol: f64, reading: (f64, Counters)) {
        let (class, verdict) = match solved {
            Ok(report) if report.converged() => {
                ("good", format!("Solved in {}", counted(report.iterations(), "iteration")))
            }
            Ok(_) => ("fair", "Solved to the limit of precision".into()),
            Err(fault) => ("bad", format!("Not solved: {fault}")),
        };
        self.0 += &format!(r#"<p class="verdict {class}">{}</p>"#, escaped(&verdict));
        self.0 += &element("p", &format!("The right-hand side is {rhs_origin}."));
        let Some(report) = solved.as_ref().map_or_else(Error::report, Some) else { return };
        let scaled =
            report.scaled_residual().map_or(String::new(), |scaled| format!(", {scaled:.2e} with scaled rows"));
        let (ranks, threads) = (counted(report.ranks(), "rank"), counted(report.threads(), "thread"));
        let mut facts = vec![
            ("residual", format!("{:.2e} relative{scaled}", report.relative_residual())),
            ("method", report.method().into()),
            ("preconditioner", report.preconditioner().into()),
            ("ran on", format!("{}, {ranks} of {threads}", report.device())),
        ];
        if let Some(estimate) = report.error_estimate() {
            facts.insert(1, ("error", format!("{estimate:.1e} relative, estimated")));
        }
        facts.extend(report.notes().iter().map(|note| ("note", note.clone())));
        facts.push(("--config", report.options().trim().into()));
        self.section("Solver", &definitions(&facts));
        if !report.history().is_empty() {
            let caption =
                element("p", "The line is the method's own estimate. The dot is the residual recomputed at the end.");
            self.section(
                "Residual history",
                &(chart::history(report.history(), rtol, report.relative_residual()) + &caption),
            );
        }
        self.levels(report);
        let stages = report.stages().iter().map(|stage| stage_row(stage.name(), stage.seconds(), stage.counters()));
        let rows = [stage_row("read", reading.0, &reading.1)].into_iter().chain(stages).collect();
        let headings = ["stage", "flops", "bytes moved", "messages", "collectives", "device transfers", "seconds"];
        self.section(if report.ranks() > 1 { "Stages on rank 0" } else { "Stages" }, &table(&headings, rows));
    }

    fn levels(&mut self, report: &Report) {
        let Some(finest) = report.hierarchy().first() else { return };
        let rows = (1..).zip(report.hierarchy()).map(|(number, level): (usize, _)| {
            let per_row = format!("{:.1}", level.entries() as f64 / level.rows().max(1) as f64);
            (vec![number.to_string(), grouped(level.rows()), per_row, grouped(level.entries())], level.entries() as f64)
        });
        let all: usize = report.hierarchy().iter().map(|level| level.entries()).sum();
        let total = format!(
            "All levels hold {:.2} times the entries of the first.",
            all as f64 / finest.entries().max(1) as f64
        );
        let levels = table(&["level", "rows", "entries a row", "entries"], rows.collect());
        self.section("Multigrid levels", &(levels + &element("p", &total)));
    }

    /// The whole page, which ends with the matrix and any further `facts` about it.
    pub fn finish(mut self, survey: &Survey, facts: &[(&str, String)]) -> String {
        let facts = definitions(&[&survey.facts()[..], facts].concat());
        self.section("Matrix", &format!(r#"<div class="pair">{}{facts}</div>"#, survey.pattern.to_svg()));
        if !survey.origin.comments.trim().is_empty() {
            self.section("Comments in the file", &element("pre", &survey.origin.comments));
        }
        format!(
            r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{}<style>{}</style></head>
<body>{}{}<footer>Krylith {}</footer></body></html>
"#,
            element("title", &survey.origin.name),
            include_str!("page.css"),
            element("h1", &survey.origin.name),
            self.0,
            env!("CARGO_PKG_VERSION")
        )
    }
}
