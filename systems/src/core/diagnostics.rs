//! Where systems say what they skipped or doubt, since they never print and never exit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bevy_ecs::resource::Resource;

use super::Error;

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Results may be incomplete or wrong. Printed.
    Warning,
    /// Expected, and recorded so that totals reconcile.
    Note,
}

/// A row of the `diagnostics` table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub records: Option<i64>,
    pub weight: Option<i64>,
}

impl Severity {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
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

    /// In an order that does not depend on which thread came first.
    #[doc(hidden)]
    pub fn sorted(&self) -> Vec<Diagnostic> {
        let mut diagnostics = lock(&self.0).diagnostics.clone();
        diagnostics.sort();
        diagnostics.dedup();
        diagnostics
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        lock(&self.0)
            .failures
            .iter()
            .min_by_key(|error| error.to_string())
            .cloned()
    }
}

/// A panic elsewhere already ends the run, so poisoning adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// "a, b, c and 4 more".
pub fn some_of<T: AsRef<str>>(names: impl ExactSizeIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let hidden = names.len().saturating_sub(SHOWN);
    let shown = names
        .take(SHOWN)
        .map(|name| name.as_ref().to_owned())
        .collect::<Vec<_>>()
        .join(", ");
    if hidden == 0 {
        shown
    } else {
        format!("{shown} and {hidden} more")
    }
}

/// "1 record", "2 records".
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
