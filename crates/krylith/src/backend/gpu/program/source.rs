//! Writes the kernel for the shape of a pass, from the pieces in `kernels/pass.h`.

use super::shape::{Action, LIST, Shape};
use crate::backend::reduction::Reduction;
use crate::backend::step::Slot;

const PIECES: &str =
    concat!(include_str!("../kernels/nodes.h"), include_str!("../kernels/random.h"), include_str!("../kernels/pass.h"));

struct Writer {
    complex: bool,
    parameters: Vec<String>,
    lines: Vec<String>,
    /// Whether each part is a peak.
    parts: Vec<bool>,
}

fn entry(register: Slot) -> String {
    format!("r{}.at[j]", register.0)
}

impl Writer {
    /// Declares the next parameter, and returns its name.
    fn parameter(&mut self, kind: &str) -> String {
        let name = format!("p{}", self.parameters.len());
        self.parameters.push(format!("{kind} {name}"));
        name
    }

    fn scalar(&mut self) -> String {
        let re = self.parameter("double");
        format!("from_parts({re}, {})", if self.complex { self.parameter("double") } else { "0.0".into() })
    }

    fn assign(&mut self, out: Slot, value: String) {
        self.lines.push(format!("EACH {} = {value};", entry(out)));
    }

    fn part(&mut self, is_peak: bool, term: String) {
        self.lines.push(format!("REDUCE(parts[{}], {is_peak}, {term})", self.parts.len()));
        self.parts.push(is_peak);
    }

    /// The terms of a dot product's parts.
    fn dot_terms(&self, a: &str, b: &str, conjugate: bool) -> Vec<String> {
        let parts = &["dot_re", "dot_im"][..1 + usize::from(self.complex)];
        parts.iter().map(|part| format!("{part}({a}, {b}, {})", if conjugate { "-1.0" } else { "1.0" })).collect()
    }

    fn reduce(&mut self, reduction: Reduction) {
        let of = |function: &str, a: Slot| format!("{function}({})", entry(a));
        let (is_peak, terms) = match reduction {
            Reduction::Dot { a, b, conjugate } => (false, self.dot_terms(&entry(a), &entry(b), conjugate)),
            Reduction::Sum(a) => {
                (false, std::iter::once(of("re", a)).chain(self.complex.then(|| of("im", a))).collect())
            }
            Reduction::Norm1(a) => (false, vec![of("modulus", a)]),
            Reduction::Norm2(a) => (false, (0..3).map(|range| format!("square_in({range}, {})", entry(a))).collect()),
            Reduction::NormInf(a) => (true, vec![of("modulus", a)]),
            Reduction::Maximum(a) => (true, vec![of("re", a)]),
            Reduction::Minimum(a) => (true, vec![of("-re", a)]),
        };
        terms.into_iter().for_each(|term| self.part(is_peak, term));
    }

    /// Opens a loop over a list, with the present vector in `member`. Returns the name of the count.
    /// A list is never empty, and saying so spares PoCL most of its time on the barriers in the loop.
    fn open_list(&mut self, has_factors: bool) -> String {
        let count = self.parameter("u64");
        self.lines.push("{ u32 k = 0; do {".into());
        self.lines.push("GLOBAL const scalar *memory = 0; scalar factor = ZERO;\nswitch (k) {".into());
        for k in 0..LIST {
            let memory = self.parameter("GLOBAL const scalar *");
            let factor = if has_factors { format!(" factor = {};", self.scalar()) } else { String::new() };
            self.lines.push(format!("case {k}: memory = {memory};{factor} break;"));
        }
        self.lines.push("}\nrun member = load_run(memory, mine);".into());
        count
    }

    fn action(&mut self, action: Action) {
        match action {
            Action::Term { out, x, adds, on_device } => {
                let factor = match on_device {
                    true => format!("from_parts({0}[0], {0}[1])", self.parameter("IN(double)")),
                    false => self.scalar(),
                };
                let term = format!("times({factor}, {})", entry(x));
                self.assign(out, if adds { format!("plus({}, {term})", entry(out)) } else { term });
            }
            Action::Terms { out } => {
                let count = self.open_list(true);
                self.assign(out, format!("plus({}, times(factor, member.at[j]))", entry(out)));
                self.lines.push(format!("}} while (++k < {count}); }}"));
            }
            Action::Fill { out } => {
                let value = self.scalar();
                self.assign(out, value);
            }
            Action::Random { out } => {
                let seed = self.parameter("u64");
                self.assign(out, format!("random_entry({seed}, first + mine.index + j)"));
            }
            Action::Copy { out, from, conjugate: false } => self.assign(out, entry(from)),
            Action::Copy { out, from, conjugate: true } => self.assign(out, format!("conjugate({})", entry(from))),
            Action::Multiply { out, a, b } => self.assign(out, format!("times({}, {})", entry(a), entry(b))),
            Action::Divide { out, a, b } => self.assign(out, format!("over({}, {})", entry(a), entry(b))),
            Action::Reduce(reduction) => self.reduce(reduction),
            Action::Dots { with, list_first, conjugate } => {
                let count = self.open_list(false);
                let with = entry(with);
                let member = "member.at[j]";
                let (a, b) = if list_first { (member, &*with) } else { (&*with, member) };
                let terms = self.dot_terms(a, b, conjugate);
                for (k, term) in terms.iter().enumerate() {
                    let joined = format!("joined + (PARTS + {} * k + {k}) * LANE_SETS", terms.len());
                    self.lines.push(format!("REDUCE(listed, false, {term}) deposit(listed, false, {joined}, room);"));
                }
                self.lines.push(format!("}} while (++k < {count}); }}\npart_count += {} * (u32){count};", terms.len()));
            }
        }
    }
}

/// The kernel `vector_pass`. Its parameters are the range, the buffer for the pieces' values, the
/// memory of each register that has any, and those of the actions.
pub(super) fn write(shape: &Shape) -> String {
    let mut writer =
        Writer { complex: shape.kind.complex, parameters: Vec::new(), lines: Vec::new(), parts: Vec::new() };
    let mut stores = String::new();
    for (k, register) in shape.registers.iter().enumerate() {
        let memory =
            if register.loaded || register.stored { writer.parameter("GLOBAL scalar *") } else { String::new() };
        writer.lines.push(if register.repeated {
            format!("run r{k} = load_repeated({memory}, mine, columns);")
        } else if register.loaded {
            format!("run r{k} = load_run({memory}, mine);")
        } else {
            format!("run r{k};")
        });
        if register.stored {
            stores += &format!("store_run({memory}, mine, r{k});\n");
        }
    }
    shape.actions.iter().for_each(|&action| writer.action(action));

    let has_list = shape.actions.iter().any(|action| matches!(action, Action::Dots { .. }));
    let parts = writer.parts.len();
    let listed = if has_list { LIST << usize::from(writer.complex) } else { 0 };
    let peaks = writer.parts.iter().rfold(0u64, |bits, &is_peak| bits << 1 | u64::from(is_peak));
    let reduces = parts + listed > 0;
    let (opening, closing) = if reduces { ("OPEN_REDUCTIONS", "CLOSE_REDUCTIONS") } else { ("", "") };
    format!(
        "{PIECES}#define PARTS {parts}\n#define LISTED_PARTS {listed}\n#define PEAKS (u64){peaks}\n\
         KERNEL vector_pass(u64 first, u64 len, u64 columns, u64 heads, u64 head_len, u64 tiles, u64 pieces,\n\
         OUT(double) partials,\n{}) {{\n\
         place mine = locate(first, len, heads, head_len, tiles, {reduces});\n{opening}\n{}\n{stores}{closing}\n}}\n",
        writer.parameters.join(", "),
        writer.lines.join("\n"),
    )
}
