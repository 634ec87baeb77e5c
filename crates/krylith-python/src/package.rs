//! The way to Python's modules, and to this package's own.

/// An attribute of a module, which is imported once. It returns from the calling function if that fails.
macro_rules! python {
    ($py:expr, $module:literal, $name:literal) => {{
        static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
        let module = MODULE.get_or_try_init($py, || $py.import($module).map(Bound::unbind))?;
        module.bind($py).getattr(pyo3::intern!($py, $name))?
    }};
}
pub(crate) use python;

/// Lengths as Python prints a tuple of them.
pub fn tuple(sides: &[usize]) -> String {
    match sides {
        [only] => format!("({only},)"),
        _ => format!("({})", sides.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}
