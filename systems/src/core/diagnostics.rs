//! Where systems say what they skipped or doubt, since they never print and never exit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bevy_ecs::resource::Resource;
pub use dynoscope_schemas::Severity;

use super::Error;

/// A row of the `diagnostics` table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub severity: Severity,
    /// A short name for the kind of event, for queries to match on.
    pub code: &'static str,
    pub message: String,
    /// How many records or functions are concerned.
    pub records: Option<i64>,
    /// The sum of their counts.
    pub weight: Option<i64>,
}

impl Diagnostic {
    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            code,
            message: message.into(),
            records: None,
            weight: None,
        }
    }

    pub fn note(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::warning(code, message)
        }
    }

    /// Says how many records or functions it concerns, and the sum of their counts.
    pub fn about(self, records: usize, weight: Option<i64>) -> Self {
        Self {
            records: Some(records as i64),
            weight,
            ..self
        }
    }
}

/// Collects warnings and failures. Any system may report through `Res<Diagnostics>`, in parallel.
#[derive(Resource, Clone, Default)]
pub struct Diagnostics(Arc<Mutex<Reports>>);

#[derive(Default)]
struct Reports {
    diagnostics: Vec<Diagnostic>,
    failures: Vec<Error>,
}

impl Diagnostics {
    /// Adds a warning, which is printed and goes in the `diagnostics` table.
    pub fn warn(&self, code: &'static str, message: impl Into<String>) {
        self.add(Diagnostic::warning(code, message));
    }

    /// Ends the run after the current stage. Nothing is written.
    pub fn fail(&self, error: Error) {
        lock(&self.0).failures.push(error);
    }

    #[doc(hidden)]
    pub fn add(&self, diagnostic: Diagnostic) {
        lock(&self.0).diagnostics.push(diagnostic);
    }

    /// The distinct diagnostics, in an order that does not depend on which thread came first.
    #[doc(hidden)]
    pub fn sorted(&self) -> Vec<Diagnostic> {
        let mut diagnostics = lock(&self.0).diagnostics.clone();
        diagnostics.sort();
        diagnostics.dedup();
        diagnostics
    }

    /// One of the failures, chosen by its message so that the order of threads does not matter.
    pub(crate) fn failure(&self) -> Option<Error> {
        lock(&self.0)
            .failures
            .iter()
            .min_by_key(|error| error.to_string())
            .cloned()
    }
}

/// Locks a mutex even if it is poisoned, since the panic that poisoned it already ends the run.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lists the first few names and counts the rest: "a, b, c, d, e and 4 more".
pub fn some_of<T: AsRef<str>>(names: impl ExactSizeIterator<Item = T>) -> String {
    const MAX_SHOWN: usize = 5;

    let hidden_count = names.len().saturating_sub(MAX_SHOWN);
    let shown: Vec<String> = names
        .take(MAX_SHOWN)
        .map(|name| name.as_ref().to_owned())
        .collect();
    let list = shown.join(", ");
    if hidden_count == 0 {
        list
    } else {
        format!("{list} and {hidden_count} more")
    }
}

/// Such as "12.5%". A whole of 0 counts as 1.
pub fn percent(part: i64, whole: i64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Writes a count with its noun: "1 record", "2 records".
pub fn plural(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
