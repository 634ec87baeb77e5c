//! Cuts a vector program into passes, and parts each into a shape, which decides its kernel, and the
//! arguments for that kernel.
//!
//! Terms and dot products over many vectors become lists, whose length is an argument. So a growing
//! Krylov basis needs no new kernels.

use crate::backend::gpu::launch::Kind;
use crate::backend::program::Code;
use crate::backend::reduction::Reduction;
use crate::backend::step::{Coefficient, Slot, Step, Term};
use num_complex::Complex64;

/// The most vectors in one list.
pub(super) const LIST: usize = 16;
/// A pass ends when it has this many arguments, or parts. With its last action it stays within the 128
/// arguments that OpenCL promises, and the 64 bits that mark peaks.
const FULL_ARGUMENTS: usize = 64;
const FULL_PARTS: usize = 40;

/// What a kernel does to each entry. Its slots are registers. The comments name the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    /// `out = factor * x`, or `out += factor * x`: the factor's parts, or a pointer to them.
    Term {
        out: Slot,
        x: Slot,
        adds: bool,
        on_device: bool,
    },
    /// `out += Σ factor * x`: the count, then [`LIST`] times a pointer and a factor's parts.
    Terms {
        out: Slot,
    },
    /// The value's parts.
    Fill {
        out: Slot,
    },
    /// The seed.
    Random {
        out: Slot,
    },
    Copy {
        out: Slot,
        from: Slot,
        conjugate: bool,
    },
    Multiply {
        out: Slot,
        a: Slot,
        b: Slot,
    },
    Divide {
        out: Slot,
        a: Slot,
        b: Slot,
    },
    Reduce(Reduction),
    /// Dot products of `with` and a list: the count, then [`LIST`] pointers.
    Dots {
        with: Slot,
        list_first: bool,
        conjugate: bool,
    },
}

/// How a program uses an operand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// No step writes it, so its memory can be in a list.
    Constant(u64),
    /// No step writes it, and its one column serves all.
    Repeated,
    Variable,
}

impl Access {
    fn listed(self) -> Option<u64> {
        if let Access::Constant(memory) = self { Some(memory) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Register {
    pub repeated: bool,
    pub loaded: bool,
    pub stored: bool,
}

/// All that a kernel's source depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub kind: Kind,
    pub registers: Vec<Register>,
    pub actions: Vec<Action>,
}

/// A sum or a peak, by its place among all that the program has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub number: usize,
    pub is_peak: bool,
}

/// One launch.
pub(super) struct Pass {
    pub shape: Shape,
    /// The operand in each register.
    pub operands: Vec<usize>,
    pub arguments: Vec<u64>,
    /// The parts of its reductions, and those of its list of dot products, which follow them.
    pub parts: Vec<Part>,
    pub listed_parts: Vec<Part>,
    has_terms: bool,
}

impl Pass {
    fn register(&mut self, operand: Slot, loaded: bool) -> Slot {
        Slot(self.operands.iter().position(|&known| known == operand.0).unwrap_or_else(|| {
            self.operands.push(operand.0);
            self.shape.registers.push(Register { repeated: false, loaded, stored: false });
            self.operands.len() - 1
        }))
    }

    fn read(&mut self, operand: Slot) -> Slot {
        self.register(operand, true)
    }

    /// An action's inputs must have been noted first.
    fn write(&mut self, operand: Slot) -> Slot {
        let register = self.register(operand, false);
        self.shape.registers[register.0].stored = true;
        register
    }

    fn push_scalar(&mut self, value: Complex64) {
        self.arguments.push(value.re.to_bits());
        self.arguments.extend(self.shape.kind.complex.then_some(value.im.to_bits()));
    }
}

struct Cutter<'a> {
    kind: Kind,
    accesses: &'a [Access],
    terms: &'a [Term],
    passes: Vec<Pass>,
    parts: usize,
}

impl Cutter<'_> {
    /// The present pass, or a new one if that is full or `taken`.
    fn pass(&mut self, taken: impl Fn(&Pass) -> bool) -> &mut Pass {
        let is_full = |pass: &Pass| {
            pass.arguments.len() + pass.operands.len() >= FULL_ARGUMENTS
                || pass.parts.len() + pass.listed_parts.len() >= FULL_PARTS
        };
        if self.passes.last().is_none_or(|pass| is_full(pass) || taken(pass)) {
            self.passes.push(Pass {
                shape: Shape { kind: self.kind, registers: Vec::new(), actions: Vec::new() },
                operands: Vec::new(),
                arguments: Vec::new(),
                parts: Vec::new(),
                listed_parts: Vec::new(),
                has_terms: false,
            });
        }
        self.passes.last_mut().expect("there is one now")
    }

    fn add(&mut self, action: impl FnOnce(&mut Pass) -> Action) {
        let pass = self.pass(|_| false);
        let action = action(pass);
        pass.shape.actions.push(action);
    }

    fn new_parts(&mut self, count: usize, is_peak: bool) -> impl Iterator<Item = Part> + use<> {
        self.parts += count;
        (self.parts - count..self.parts).map(move |number| Part { number, is_peak })
    }

    fn combine(&mut self, out: Slot, terms: &[Term]) {
        let listed = |term: &Term| match term.factor {
            Coefficient::Value(factor) => Some((self.accesses[term.slot.0].listed()?, factor)),
            Coefficient::OnDevice(_) => None,
        };
        let mut list: Vec<_> = terms[1..].iter().rev().map_while(listed).collect();
        list.reverse();
        if list.len() < 2 {
            list.clear();
        }
        for (k, Term { factor, slot: x }) in terms[..terms.len() - list.len()].iter().enumerate() {
            self.add(|pass| {
                match factor {
                    Coefficient::Value(value) => pass.push_scalar(*value),
                    Coefficient::OnDevice(quotient) => pass.arguments.push(quotient.handle()),
                }
                let x = pass.read(*x);
                pass.register(out, k > 0);
                Action::Term {
                    out: pass.write(out),
                    x,
                    adds: k > 0,
                    on_device: matches!(factor, Coefficient::OnDevice(_)),
                }
            });
        }
        for members in list.chunks(LIST) {
            let pass = self.pass(|pass| pass.has_terms);
            pass.has_terms = true;
            pass.arguments.push(members.len() as u64);
            for (memory, factor) in members.iter().copied().chain(std::iter::repeat(Default::default())).take(LIST) {
                pass.arguments.push(memory);
                pass.push_scalar(factor);
            }
            pass.read(out);
            let out = pass.write(out);
            pass.shape.actions.push(Action::Terms { out });
        }
    }

    /// Lists the dot products that open `steps` and share a vector, if there are several. Returns how many.
    fn dots(&mut self, steps: &[Step]) -> usize {
        let Step::Reduce(Reduction::Dot { a, b, conjugate }) = steps[0] else { return 0 };
        let run = |list_first: bool| {
            let member = |step: &Step| match *step {
                Step::Reduce(Reduction::Dot { a: x, b: y, conjugate: also }) if also == conjugate => match list_first {
                    true => self.accesses[x.0].listed().filter(|_| y == b),
                    false => self.accesses[y.0].listed().filter(|_| x == a),
                },
                _ => None,
            };
            (list_first, steps.iter().map_while(member).collect::<Vec<_>>())
        };
        let Some((list_first, list)) = [run(true), run(false)].into_iter().find(|run| run.1.len() > 1) else {
            return 0;
        };
        for members in list.chunks(LIST) {
            let parts = self.new_parts(members.len() << usize::from(self.kind.complex), false);
            // Parts beyond 64 would have no bit to mark peaks.
            let pass = self.pass(|pass| !pass.listed_parts.is_empty() || pass.parts.len() > 2 * LIST);
            pass.listed_parts.extend(parts);
            pass.arguments.push(members.len() as u64);
            pass.arguments.extend(members.iter().copied().chain(std::iter::repeat(0)).take(LIST));
            let with = pass.read(if list_first { b } else { a });
            pass.shape.actions.push(Action::Dots { with, list_first, conjugate });
        }
        list.len()
    }

    fn reduce(&mut self, reduction: Reduction) {
        let count = reduction.parts(self.kind.complex);
        let parts = self.new_parts(count.total(), count.peaks > 0);
        self.add(|pass| {
            pass.parts.extend(parts);
            Action::Reduce(match reduction {
                Reduction::Dot { a, b, conjugate } => Reduction::Dot { a: pass.read(a), b: pass.read(b), conjugate },
                Reduction::Sum(a) => Reduction::Sum(pass.read(a)),
                Reduction::Norm1(a) => Reduction::Norm1(pass.read(a)),
                Reduction::Norm2(a) => Reduction::Norm2(pass.read(a)),
                Reduction::NormInf(a) => Reduction::NormInf(pass.read(a)),
                Reduction::Maximum(a) => Reduction::Maximum(pass.read(a)),
                Reduction::Minimum(a) => Reduction::Minimum(pass.read(a)),
            })
        });
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Combine { out, ref terms } => self.combine(out, &self.terms[terms.clone()]),
            Step::Fill { out, value } => self.add(|pass| {
                pass.push_scalar(value);
                Action::Fill { out: pass.write(out) }
            }),
            Step::Random { out, seed } => self.add(|pass| {
                pass.arguments.push(seed);
                Action::Random { out: pass.write(out) }
            }),
            Step::Copy { out, from, conjugate } => {
                self.add(|pass| Action::Copy { from: pass.read(from), out: pass.write(out), conjugate })
            }
            Step::Multiply { out, a, b } => {
                self.add(|pass| Action::Multiply { a: pass.read(a), b: pass.read(b), out: pass.write(out) })
            }
            Step::Divide { out, a, b } => {
                self.add(|pass| Action::Divide { a: pass.read(a), b: pass.read(b), out: pass.write(out) })
            }
            Step::Reduce(reduction) => self.reduce(reduction),
        }
    }
}

/// Every register that a pass writes is marked as stored, temporaries too.
pub(super) fn cut(kind: Kind, accesses: &[Access], code: &Code) -> Vec<Pass> {
    let mut steps = &code.steps[..];
    let mut cutter = Cutter { kind, accesses, terms: &code.terms, passes: Vec::new(), parts: 0 };
    while let Some(step) = steps.first() {
        let listed = cutter.dots(steps);
        if listed == 0 {
            cutter.step(step);
        }
        steps = &steps[listed.max(1)..];
    }
    for pass in &mut cutter.passes {
        for (register, &operand) in pass.shape.registers.iter_mut().zip(&pass.operands) {
            register.repeated = accesses[operand] == Access::Repeated;
        }
    }
    cutter.passes
}
