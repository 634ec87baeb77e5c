//! The report of a solver's last solve, by the keys of its JSON form.

use crate::arguments::{invalid, not_null, required, text};
use crate::solver::{KrylithSolver, with_solver};
use crate::status::{KrylithStatus, c_string};
use krylith::{Report, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ffi::{CString, c_char};

/// A report, and the strings that have been lent from it.
pub struct Kept {
    report: Report,
    texts: BTreeMap<String, CString>,
}

impl Kept {
    pub fn new(report: Report) -> Self {
        Kept { report, texts: BTreeMap::new() }
    }

    /// Programs read these after every solve, so they do not go through JSON.
    fn number(&self, key: &str) -> Result<f64> {
        let report = &self.report;
        let number = match key {
            "converged" => report.converged().into(),
            "iterations" => report.iterations() as f64,
            "relative_residual" => report.relative_residual(),
            "scaled_residual" => report.scaled_residual().unwrap_or(f64::NAN),
            "error_estimate" => report.error_estimate().unwrap_or(f64::NAN),
            "setup_seconds" => report.setup_seconds(),
            "solve_seconds" => report.solve_seconds(),
            _ => self.value(key)?.as_f64().ok_or_else(|| invalid(format!("the report's `{key}` is not a number")))?,
        };
        Ok(if number.is_finite() { number } else { f64::NAN })
    }

    fn text(&mut self, key: &str) -> Result<&CString> {
        if !self.texts.contains_key(key) {
            let value = self.value(key)?;
            self.texts.insert(key.into(), value.as_str().map_or_else(|| c_string(&value.to_string()), c_string));
        }
        Ok(&self.texts[key])
    }

    fn value(&self, key: &str) -> Result<Value> {
        let mut all = json!(self.report);
        all["json"] = all.to_string().into();
        all["summary"] = self.report.to_string().into();
        all.get_mut(key).map(Value::take).ok_or_else(|| {
            let known: Vec<_> = all.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect();
            invalid(format!("the report has no `{key}` (known: {})", known.join(", ")))
        })
    }
}

/// Stores what `read` takes from the report.
///
/// # Safety
/// `out` is null or writable.
unsafe fn store<T>(
    solver: *const KrylithSolver,
    out: *mut T,
    read: impl FnOnce(&mut Kept) -> Result<T>,
) -> KrylithStatus {
    with_solver(solver, |state| {
        not_null(out, "out")?;
        let value =
            read(state.report.as_mut().ok_or_else(|| invalid("there is no report, as no solve has run".into()))?)?;
        // SAFETY: the caller's promise.
        unsafe { out.write(value) };
        Ok(())
    })
}

/// A number from the report of the last solve or failed set-up, such as "converged" (0 or 1), "iterations",
/// "relative_residual", "error_estimate" or "solve_seconds". It is NaN if it does not apply or is not finite.
/// Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_report_number(
    solver: *const KrylithSolver,
    key: *const c_char,
    out: *mut f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { store(solver, out, |kept| kept.number(required(text(key, "key")?, "key")?)) }
}

/// Text from that report, such as "reason", "method", "preconditioner" or "options"; what is not text comes as JSON.
/// "summary" is a few lines for people, and "json" the whole report. The solver owns the text, until it next solves,
/// sets up or is updated. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_report_text(
    solver: *const KrylithSolver,
    key: *const c_char,
    out: *mut *const c_char,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { store(solver, out, |kept| Ok(kept.text(required(text(key, "key")?, "key")?)?.as_ptr())) }
}

/// The method's own estimates of the relative residual, at the start and after each iteration: `count` of them, which
/// the solver owns as it does the text. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_report_history(
    solver: *const KrylithSolver,
    count: *mut i64,
    out: *mut *const f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        store(solver, out, |kept| {
            not_null(count, "count")?;
            count.write(kept.report.history().len() as i64);
            Ok(kept.report.history().as_ptr())
        })
    }
}
