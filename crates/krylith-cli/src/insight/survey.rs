//! What there is to say about a matrix.

use super::pattern::Pattern;
use crate::console::{counted, grouped};
use crate::system::MatrixSource;
use krylith::{Inspection, Matrix, Result, Scalar, Symmetry, Triangle, TriangularSolve};
use serde_json::{Value, json};

/// What is known before the matrix is read.
pub struct Origin {
    pub name: String,
    pub comments: String,
    format: String,
    stored_vectors: usize,
    warnings: Vec<String>,
}

impl Origin {
    pub fn of(source: &MatrixSource) -> Self {
        let (name, file) = (source.to_string(), source.file());
        Origin {
            name,
            comments: file.map_or("", |file| file.comments()).into(),
            format: file.map_or("built-in", |file| file.format()).into(),
            stored_vectors: file.map_or(0, |file| file.stored_vector_count()),
            warnings: file.map_or(Vec::new(), |file| file.warnings().into()),
        }
    }
}

pub struct Survey {
    pub origin: Origin,
    pub pattern: Pattern,
    shape: (usize, usize),
    entries: usize,
    complex: bool,
    /// For a square matrix, with the levels of its lower and upper triangle.
    pub square: Option<(Inspection, [usize; 2])>,
}

fn symmetry_name(symmetry: Symmetry, complex: bool) -> &'static str {
    match symmetry {
        Symmetry::Symmetric if complex => "complex symmetric, not Hermitian",
        Symmetry::Symmetric => "symmetric",
        Symmetry::Hermitian => "Hermitian",
        _ => "nonsymmetric",
    }
}

impl Survey {
    /// Collective.
    pub fn new<T: Scalar>(origin: Origin, a: &Matrix<T>) -> Result<Self> {
        let shape = a.shape();
        let levels = |triangle| TriangularSolve::new(a, triangle).map(|solve| solve.levels());
        let square = || Ok((Inspection::new(a)?, [levels(Triangle::UnitLower)?, levels(Triangle::UnitUpper)?]));
        let square: Result<_> = (shape.0 == shape.1 && shape.0 > 0).then(square).transpose();
        Ok(Survey {
            origin,
            pattern: Pattern::new(a)?,
            shape,
            entries: a.entry_count(),
            complex: T::IS_COMPLEX,
            square: square?,
        })
    }

    /// Headings, each with a line of text.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (Origin { format, stored_vectors, .. }, (rows, columns)) = (&self.origin, self.shape);
        let stored = if *stored_vectors > 0 {
            format!(", followed by {}", counted(*stored_vectors, "vector"))
        } else {
            String::new()
        };
        let mut facts = vec![
            ("format", format!("{format}, {}{stored}", if self.complex { "complex" } else { "real" })),
            ("size", format!("{} x {}", grouped(rows), grouped(columns))),
            ("entries", format!("{}, {:.1} a row", grouped(self.entries), self.entries as f64 / rows.max(1) as f64)),
        ];
        facts.extend(self.origin.warnings.iter().map(|warning| ("warning", warning.clone())));
        let Some((found, [lower, upper])) = &self.square else { return facts };
        facts[2].1 += &format!(" and at most {}", grouped(found.longest_row()));
        let symmetry = match (found.symmetry(), found.symmetry_without_fixed_rows()) {
            (whole, rest) if whole == rest => symmetry_name(whole, self.complex).into(),
            (_, rest) => format!("{}, apart from the fixed rows", symmetry_name(rest, self.complex)),
        };
        let diagonal = [
            (found.positive_diagonal_rows(), "positive"),
            (found.negative_diagonal_rows(), "negative"),
            (found.zero_diagonal_rows(), "zero or missing"),
            (found.fixed_rows(), "the only nonzero (fixed)"),
            (found.penalty_rows(), "a huge penalty"),
            (found.dominant_rows(), "dominant"),
        ];
        let share = |(count, what): (usize, &str)| match count {
            0 => None,
            _ if count == rows => Some(format!("{what} in all rows")),
            _ => Some(format!("{what} in {}", counted(count, "row"))),
        };
        let diagonal: Vec<_> = diagonal.into_iter().filter_map(share).collect();
        let (least, greatest) = found.row_scales();
        facts.extend([
            ("symmetry", symmetry),
            ("diagonal", if diagonal.is_empty() { "imaginary".into() } else { diagonal.join("; ") }),
            ("blocks", counted(found.block_size(), "unknown") + " per node"),
            (
                "empty rows",
                if found.empty_rows() > 0 {
                    grouped(found.empty_rows()) + ", so it is singular"
                } else {
                    "none".into()
                },
            ),
            ("scaling", format!("the rows' largest entries range from {least:.1e} to {greatest:.1e}")),
            ("bandwidth", grouped(found.bandwidth())),
            ("levels", format!("{} in the lower triangle, {} in the upper", grouped(*lower), grouped(*upper))),
        ]);
        facts
    }

    pub fn to_json(&self) -> Value {
        let mut object = self.square.as_ref().map_or(json!({}), |(found, [lower, upper])| {
            let mut object = json!(found);
            (object["lower_levels"], object["upper_levels"]) = (json!(lower), json!(upper));
            object
        });
        let general = [
            ("format", json!(self.origin.format)),
            ("stored_vectors", json!(self.origin.stored_vectors)),
            ("warnings", json!(self.origin.warnings)),
            ("rows", json!(self.shape.0)),
            ("columns", json!(self.shape.1)),
            ("entries", json!(self.entries)),
            ("complex", json!(self.complex)),
        ];
        general.into_iter().for_each(|(key, value)| object[key] = value);
        object
    }
}
