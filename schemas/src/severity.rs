//! How much a diagnostic matters.

labels! {
    /// How much a diagnostic matters.
    pub enum Severity {
        /// Results may be incomplete or wrong. A warning is printed.
        Warning = "warning",
        /// The event is expected, and is recorded only so that totals reconcile.
        Note = "note",
    }
}
