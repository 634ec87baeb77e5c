//! Options as TOML.

use super::words::unknown;
use super::{InnerOptions, Options};
use crate::base::error::{Error, Result, invalid};

/// Serde lists the known words in its message, between backticks and after the unknown one.
fn explain(message: &str) -> Error {
    let words: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match words.split_first() {
        Some((word, known)) if message.starts_with("unknown field") => unknown("option", word, known),
        Some((word, known)) if message.starts_with("unknown variant") => unknown("name", word, known),
        _ => invalid!("{}", message.trim_end()),
    }
}

/// For a deserialiser of [`Options`] from another form than TOML: an unknown word is named with the nearest known one.
impl serde::de::Error for Error {
    fn custom<M: std::fmt::Display>(message: M) -> Self {
        explain(&message.to_string())
    }
}

fn remove_inner_defaults(inner: &mut toml::Table) {
    remove_defaults(inner, &toml::Table::try_from(InnerOptions::default()).unwrap_or_default());
}

fn remove_defaults(table: &mut toml::Table, defaults: &toml::Table) {
    table.retain(|key, value| match (value, defaults.get(key)) {
        (toml::Value::Table(inner), Some(toml::Value::Table(default))) => {
            remove_defaults(inner, default);
            !inner.is_empty()
        }
        // An inner solver is absent by default, so it stays even if all of it is left out.
        (toml::Value::Table(inner), None) => {
            remove_inner_defaults(inner);
            true
        }
        (toml::Value::Array(items), default) => {
            items.iter_mut().filter_map(toml::Value::as_table_mut).for_each(remove_inner_defaults);
            Some(&*items) != default.and_then(toml::Value::as_array)
        }
        (value, default) => Some(&*value) != default,
    });
}

/// A table is merged key by key, and anything else is replaced.
fn merge(table: &mut toml::Table, changes: toml::Table) {
    for (key, change) in changes {
        match (table.get_mut(&key), change) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(changes)) => merge(inner, changes),
            (_, change) => drop(table.insert(key, change)),
        }
    }
}

fn in_line(text: &str, cause: toml::de::Error) -> Error {
    let line = cause.span().map(|span| 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
    line.into_iter().fold(explain(cause.message()), |error, line| error.within(format!("line {line}")))
}

/// A document, or what stands between the braces of an inline table.
fn table(text: &str) -> Result<toml::Table> {
    text.parse().or_else(|cause| match format!("{{{}}}", text.trim()).parse() {
        Ok(toml::Value::Table(table)) => Ok(table),
        _ => Err(in_line(text, cause)),
    })
}

impl Options {
    /// Parses TOML, in which any key may be left out. An unknown key is an error that names its
    /// line and the nearest known one.
    pub fn from_toml(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let options: Options = toml::from_str(text).map_err(|cause| in_line(text, cause))?;
        options.validate().map(|()| options)
    }

    /// These options, but for the keys that the TOML sets. Commas may stand for its line breaks, as suits an
    /// environment variable. `pc = 'amg'` replaces the whole table, and `pc.kind = 'amg'` only that key.
    ///
    /// ```
    /// use krylith::Options;
    ///
    /// let own = Options::from_toml("rtol = 1e-6\npc.kind = 'ilu0'\npc.overlap = 1")?;
    /// let changed = own.overridden("method = 'gmres', pc.kind = 'ilut'")?;
    /// assert_eq!(changed, Options::from_toml("method = 'gmres'\nrtol = 1e-6\npc = {kind = 'ilut', overlap = 1}")?);
    /// # Ok::<(), krylith::Error>(())
    /// ```
    pub fn overridden(&self, text: &str) -> Result<Self> {
        let mut all = table(&self.to_toml())?;
        merge(&mut all, table(text.trim_start_matches('\u{feff}'))?);
        let options: Options = all.try_into().map_err(|cause: toml::de::Error| explain(cause.message()))?;
        options.validate().map(|()| options)
    }

    /// The options that differ from the defaults, as TOML.
    pub fn to_toml(&self) -> String {
        let table = |options: &Options| {
            // TOML's integers are signed.
            let most = |count: usize| count.min(i64::MAX as usize);
            let Options { max_iters, restart, memory_budget_mb, .. } = *options;
            let options = Options {
                max_iters: most(max_iters),
                restart: most(restart),
                memory_budget_mb: most(memory_budget_mb),
                ..options.clone()
            };
            toml::Table::try_from(options).unwrap_or_default()
        };
        let mut own = table(self);
        remove_defaults(&mut own, &table(&Options::default()));
        own.to_string()
    }
}
