//! Many fields and operators in one collective.

use super::field::{Field, Input};
use super::record::Record;
use super::reducer::{Erased, Reducer, erase};
use super::statistic::{Statistic, Value};
use crate::backend::cpu::memory;
use crate::base::element::Element;
use crate::base::error::{Result, ensure};
use crate::comm::collectives::widest;
use crate::comm::communicator::Communicator;
use std::ops::Range;

enum Operator<'a> {
    BuiltIn(Statistic),
    /// With its number among those of its field.
    Custom(Box<dyn Erased + 'a>, usize),
}

/// Reductions of any fields, of any types, with one pass over each field and one collective.
///
/// Every rank asks for the same operators in the same order, and the results come in that order.
/// An operator on an [element-wise](Field::elementwise) field gives a result for each point; a small
/// collective before the main one then checks that the ranks have equally many.
///
/// ```
/// use krylith::Context;
/// use krylith::grid::{Batch, Field, Statistic::*};
///
/// let context = Context::default();
/// let (speeds, hits) = (Field::array(&context, &[3e200, -3e200]), Field::array(&context, &[200u8, 100]));
/// let results = Batch::new().statistics(&speeds, &[Norm2, Minimum]).statistics(&hits, &[Sum]).run()?;
/// assert_eq!((results[0].to::<f64>()?, results[2].to::<u16>()?), (3e200, 300));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Batch<'a> {
    inputs: Vec<&'a Input<'a>>,
    /// Each with the number of its input.
    operators: Vec<(usize, Operator<'a>)>,
}

/// A field's records, and their bytes of the message. The first byte says that a rank has failed.
type Section<'a> = (Record<'a>, Range<usize>);

impl<'a> Batch<'a> {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn number_of(&mut self, input: &'a Input<'a>) -> usize {
        self.inputs.iter().position(|&known| std::ptr::eq(known, input)).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        })
    }

    /// Adds built-in operators on a field.
    pub fn statistics<T>(mut self, field: &'a Field<'a, T>, statistics: &[Statistic]) -> Self {
        let input = self.number_of(&field.input);
        self.operators.extend(statistics.iter().map(|&statistic| (input, Operator::BuiltIn(statistic))));
        self
    }

    /// Adds an operator of the caller's own on a field.
    pub fn custom<T: Element>(mut self, field: &'a Field<'a, T>, reducer: &'a impl Reducer<T>) -> Self {
        let input = self.number_of(&field.input);
        let earlier = self.operators.iter().filter(|known| matches!(known, (of, Operator::Custom(..)) if *of == input));
        self.operators.push((input, Operator::Custom(erase(reducer), earlier.count())));
        self
    }

    /// Gives the results to every rank. Collective.
    pub fn run(&self) -> Result<Vec<Value>> {
        Ok(self.run_for(None)?.unwrap_or_default())
    }

    /// Gives the results to `root` alone; a failure still reaches every rank. Collective.
    pub fn run_to(&self, root: usize) -> Result<Option<Vec<Value>>> {
        self.run_for(Some(root))
    }

    fn run_for(&self, root: Option<usize>) -> Result<Option<Vec<Value>>> {
        let Some(context) = self.inputs.first().map(|input| input.context) else { return Ok(Some(Vec::new())) };
        let communicator = context.communicator();
        root.map_or(Ok(()), |root| communicator.check_rank(root))?;
        for input in &self.inputs {
            input.context.check_sound()?;
            ensure!(
                input.context.communicator().same_as(communicator),
                "the fields of a batch must share one communicator"
            );
        }

        let sections = self.sections()?;
        let prepared = self.message(&sections).map_err(|fault| match communicator.size() {
            1 => fault,
            _ => fault.within(format_args!("rank {}", communicator.rank())),
        });
        let merge = |earlier: &[u8], later: &mut [u8]| {
            later[0] |= earlier[0];
            for (record, at) in sections.iter().take(if later[0] == 0 { usize::MAX } else { 0 }) {
                let pairs = earlier[at.clone()].chunks(record.bytes).zip(later[at.clone()].chunks_mut(record.bytes));
                pairs.for_each(|(earlier, later)| record.merge(earlier, later));
            }
        };
        let is_elementwise = self.inputs.iter().any(|input| input.elementwise);
        let message = if is_elementwise {
            let mut message = agree_on_lengths(communicator, &sections, prepared)?;
            communicator.merge(&mut message, root, &merge)?;
            message
        } else {
            // The message is short, and goes to all so that all learn of a failure.
            let failed = || vec![1; sections[sections.len() - 1].1.end];
            let (mut message, outcome) = prepared.map_or_else(|fault| (failed(), Err(fault)), |made| (made, Ok(())));
            communicator.merge(&mut message, None, &merge)?;
            if message[0] != 0 {
                communicator.agree(outcome)?;
            }
            message
        };
        let results = root.is_none_or(|root| root == communicator.rank()).then(|| self.results(&sections, &message));
        // Only the results of element-wise fields are many enough for one rank to lack the memory.
        if is_elementwise { communicator.agree(results.transpose()) } else { results.transpose() }
    }

    fn sections(&self) -> Result<Vec<Section<'_>>> {
        let (mut sections, mut end) = (Vec::new(), 1);
        for (number, input) in self.inputs.iter().enumerate() {
            let (mut terms, mut reducers) = (Vec::new(), Vec::new());
            for (_, operator) in self.operators.iter().filter(|(of, _)| *of == number) {
                match operator {
                    Operator::BuiltIn(statistic) => {
                        let orders = matches!(statistic, Statistic::Minimum | Statistic::Maximum);
                        ensure!(!(orders && input.kind.is_complex()), "a complex field has no {statistic}");
                        terms.extend(statistic.terms(input.kind));
                    }
                    Operator::Custom(reducer, _) => reducers.push(&**reducer as &dyn Erased),
                }
            }
            let record = Record::new(input, terms, reducers);
            let count = if input.elementwise { input.points().map_or(0, |points| points.values.1.len()) } else { 1 };
            let start = end;
            end += count * record.bytes;
            sections.push((record, start..end));
        }
        Ok(sections)
    }

    fn message(&self, sections: &[Section]) -> Result<Vec<u8>> {
        let len = sections[sections.len() - 1].1.end;
        ensure!(len <= i32::MAX as usize, "the reductions need a message of {len} bytes, past the limit of 2 GiB");
        let mut message = memory::zeroed(len)?;
        for (number, (input, (record, at))) in self.inputs.iter().zip(sections).enumerate() {
            record.fill(input, &mut message[at.clone()]).map_err(|fault| match self.inputs.len() {
                1 => fault,
                _ => fault.within(format_args!("field {}", number + 1)),
            })?;
        }
        Ok(message)
    }

    fn results(&self, sections: &[Section], message: &[u8]) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        for (input, operator) in &self.operators {
            let ((record, at), kind) = (&sections[*input], self.inputs[*input].kind);
            memory::reserve(&mut results, at.len() / record.bytes)?;
            for bytes in message[at.clone()].chunks(record.bytes) {
                match operator {
                    Operator::BuiltIn(statistic) => results.push(statistic.of(&record.summary(bytes), kind)),
                    Operator::Custom(reducer, number) => results.extend(reducer.finish(record.state(*number, bytes))),
                }
            }
        }
        Ok(results)
    }
}

/// Fails on every rank unless all have made a message, with the same sections. Collective.
fn agree_on_lengths(communicator: &Communicator, sections: &[Section], message: Result<Vec<u8>>) -> Result<Vec<u8>> {
    let counts = sections.iter().map(|(record, at)| at.len() / record.bytes);
    let mut spans: Vec<_> = counts.chain([usize::from(message.is_err())]).map(|count| [count; 2]).collect();
    communicator.fold_each(&mut spans, None, widest)?;
    if spans.pop() != Some([0; 2]) {
        return communicator.agree(message);
    }
    for [least, most] in spans {
        ensure!(least == most, "an element-wise field has {least} points on one rank and {most} on another");
    }
    message
}

impl std::fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Batch({} operators on {} fields)", self.operators.len(), self.inputs.len())
    }
}
