//! Python's keywords as the library's options.

use crate::errors::{invalid, refusal};
use crate::package::python;
use krylith::{Error, Options};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use std::fmt;

/// A key and its value, which is not `None`.
pub type Entry<'py> = (Bound<'py, PyString>, Bound<'py, PyAny>);

/// From the keywords, and the entries of `table` that they do not replace.
pub fn options<'py>(table: Option<&Bound<'py, PyAny>>, mut keywords: Vec<Entry<'py>>) -> PyResult<Options> {
    if let Some(given) = table {
        let mut table = entries(&python!(given.py(), "krylith._options", "as_table").call1((given,))?.cast_into()?)?;
        table.retain(|(key, _)| !keywords.iter().any(|(keyword, _)| keyword.to_str().ok() == key.to_str().ok()));
        keywords.splice(..0, table);
    }
    Options::deserialize(MapAccessDeserializer::new(Table::new(keywords))).map_err(|fault| refusal!("{fault}"))
}

pub fn entries<'py>(table: &Bound<'py, PyDict>) -> PyResult<Vec<Entry<'py>>> {
    table.iter().filter(|(_, value)| !value.is_none()).map(|(key, value)| Ok((key.str()?, value))).collect()
}

/// What is wrong, and the keys that lead there.
#[derive(Debug)]
struct Fault {
    path: String,
    cause: Cause,
}

#[derive(Debug)]
enum Cause {
    Value(Error),
    /// The name of a type that no option has.
    Type(String),
}

impl Fault {
    fn new(cause: Cause) -> Self {
        Fault { path: String::new(), cause }
    }

    fn under(self, step: impl fmt::Display) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Fault { path: format!("{step}{dot}{}", self.path), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = &self.path;
        match &self.cause {
            Cause::Value(error) if path.is_empty() => write!(f, "{error}"),
            Cause::Value(error) => write!(f, "{path}: {error}"),
            Cause::Type(name) => {
                let hint = if path == "pc" { "; give a preconditioner of your own as M" } else { "" };
                write!(f, "option {path} cannot be of type {name}{hint}")
            }
        }
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<M: fmt::Display>(message: M) -> Self {
        Fault::new(Cause::Value(Error::custom(message)))
    }
}

impl From<PyErr> for Fault {
    fn from(raised: PyErr) -> Self {
        Fault::new(Cause::Value(invalid(raised.to_string())))
    }
}

/// An option's value, in the forms that TOML has.
enum Value<'py> {
    Flag(bool),
    Integer(i64),
    Float(f64),
    Text(Bound<'py, PyString>),
    List(Vec<Bound<'py, PyAny>>),
    Table(Vec<Entry<'py>>),
}

impl<'py> Value<'py> {
    fn new(given: &Bound<'py, PyAny>) -> Result<Self, Fault> {
        let value = Self::read(&Self::plain(given)?)?;
        value.ok_or_else(|| {
            given.get_type().name().map_or_else(Fault::from, |name| Fault::new(Cause::Type(name.to_string())))
        })
    }

    /// Python's own form of a scalar of NumPy, or of a mapping.
    fn plain(given: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = given.py();
        if given.is_instance_of::<PyString>()
            || given.is_instance_of::<PyInt>()
            || given.is_instance_of::<PyFloat>()
            || given.is_instance_of::<PyDict>()
        {
            return Ok(given.clone());
        }
        if given.is_instance_of::<PyMapping>() {
            return py.get_type::<PyDict>().call1((given,));
        }
        let is_numpys = given.is_instance(&python!(py, "numpy", "generic"))?
            || given.is_instance(&python!(py, "numpy", "ndarray"))?;
        if is_numpys && given.getattr("ndim")?.eq(0)? { given.call_method0("item") } else { Ok(given.clone()) }
    }

    fn read(given: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(text) = given.cast::<PyString>() {
            Value::Text(text.clone())
        } else if let Ok(flag) = given.cast::<PyBool>() {
            Value::Flag(flag.is_true())
        } else if given.is_instance_of::<PyInt>() {
            given.extract().map(Value::Integer).or_else(|_| given.extract().map(Value::Float))?
        } else if let Ok(number) = given.cast::<PyFloat>() {
            // 1e4 is a fair way to write a count, and an integer serves where a float is needed.
            let number = number.value();
            let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
            if is_whole { Value::Integer(number as i64) } else { Value::Float(number) }
        } else if let Ok(table) = given.cast::<PyDict>() {
            Value::Table(entries(table)?)
        } else if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
            Value::List(given.extract()?)
        } else {
            return Ok(None);
        }))
    }
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self {
            Value::Flag(flag) => visitor.visit_bool(flag),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Text(text) => visitor.visit_str(text.to_str()?),
            Value::List(items) => visitor.visit_seq(List(items.into_iter().enumerate())),
            Value::Table(entries) => visitor.visit_map(Table::new(entries)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self {
            Value::Text(name) => visitor.visit_enum(name.to_str()?.into_deserializer()),
            Value::Table(entries) => visitor.visit_enum(MapAccessDeserializer::new(Table::new(entries))),
            other => other.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

struct Table<'py> {
    entries: std::vec::IntoIter<Entry<'py>>,
    /// The one whose key was read last.
    current: Option<Entry<'py>>,
}

impl<'py> Table<'py> {
    fn new(entries: Vec<Entry<'py>>) -> Self {
        Table { entries: entries.into_iter(), current: None }
    }
}

impl<'de> de::MapAccess<'de> for Table<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.current = self.entries.next();
        let Some((key, _)) = &self.current else { return Ok(None) };
        seed.deserialize(Value::Text(key.clone())).map(Some).map_err(|fault| fault.under(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let (key, value) = self.current.take().expect("a key is read before its value");
        descend(&value, seed).map_err(|fault| fault.under(key))
    }
}

struct List<'py>(std::iter::Enumerate<std::vec::IntoIter<Bound<'py, PyAny>>>);

impl<'de> de::SeqAccess<'de> for List<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some((place, item)) = self.0.next() else { return Ok(None) };
        descend(&item, seed).map(Some).map_err(|fault| fault.under(format_args!("[{place}]")))
    }
}

/// Reads a value one level further in. The options nest without end, and so could a dict that holds itself.
fn descend<'de, S: DeserializeSeed<'de>>(value: &Bound<PyAny>, seed: S) -> Result<S::Value, Fault> {
    const DEEPEST: usize = 64;
    thread_local!(static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    let depth = DEPTH.get();
    if depth == DEEPEST {
        return Err(de::Error::custom("the options are nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let outcome = Value::new(value).and_then(|value| seed.deserialize(value));
    DEPTH.set(depth);
    outcome
}
