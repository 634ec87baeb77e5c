//! Lets a preconditioner's name stand for a table in which nothing else is set.

use super::words::PreconditionerKind;
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer};
use std::marker::PhantomData;

pub(super) trait Table<'de>: Deserialize<'de> + From<PreconditionerKind> {}

impl<'de, V: Deserialize<'de> + From<PreconditionerKind>> Table<'de> for V {}

struct NameOrTable<V>(V);

struct Visitor<V>(PhantomData<V>);

impl<'de, V: Table<'de>> de::Visitor<'de> for Visitor<V> {
    type Value = V;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a preconditioner's name or a table of options")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<V, E> {
        PreconditionerKind::deserialize(name.into_deserializer()).map(V::from)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<V, A::Error> {
        V::deserialize(de::value::MapAccessDeserializer::new(table))
    }
}

impl<'de, V: Table<'de>> Deserialize<'de> for NameOrTable<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        one(deserializer).map(NameOrTable)
    }
}

pub(super) fn one<'de, D: Deserializer<'de>, V: Table<'de>>(deserializer: D) -> Result<V, D::Error> {
    deserializer.deserialize_any(Visitor(PhantomData))
}

pub(super) fn optional<'de, D: Deserializer<'de>, V: Table<'de>>(deserializer: D) -> Result<Option<Box<V>>, D::Error> {
    Ok(Option::<NameOrTable<V>>::deserialize(deserializer)?.map(|given| Box::new(given.0)))
}

pub(super) fn list<'de, D: Deserializer<'de>, V: Table<'de>>(deserializer: D) -> Result<Vec<V>, D::Error> {
    Ok(Vec::<NameOrTable<V>>::deserialize(deserializer)?.into_iter().map(|given| given.0).collect())
}
