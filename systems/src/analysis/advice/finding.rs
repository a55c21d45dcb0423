//! One thing to change, as a kind raises it.

use dynoscope_schemas::Address;

use crate::analysis::source::SourceFrame;

/// One thing to change.
///
/// It is dropped if it is on no line of the user's own, or concerns under 1% of the run.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(super) kind: &'static str,
    pub(super) address: Address,
    pub(super) cost: i64,
    pub(super) saving: f64,
    /// The saving is time that the cost leaves out.
    pub(super) is_hidden: bool,
    pub(super) detail: String,
    pub(super) remedy: String,
    /// Its line, if that is not the innermost own one of its address.
    pub(super) line: Option<SourceFrame>,
    /// It makes all others beside the point, and needs no line.
    pub(super) stands_alone: bool,
}

impl Finding {
    /// A finding at an instruction, with the cost at stake in the profile's unit. Mending it is taken to
    /// save half of that.
    pub fn new(kind: &'static str, address: Address, cost: i64) -> Self {
        Self {
            kind,
            address,
            cost,
            saving: cost as f64 / 2.0,
            is_hidden: false,
            detail: String::new(),
            remedy: String::new(),
            line: None,
            stands_alone: false,
        }
    }

    /// What mending is likely to save, in the profile's unit.
    #[must_use]
    pub fn saving(self, saving: f64) -> Self {
        Self { saving, ..self }
    }

    /// In place of [`Self::saving`], for slow instructions in a profile that counts them: the time that
    /// they take beyond their count, in average instructions. It is added to the run's time too.
    #[must_use]
    pub fn hidden_time(self, instructions: f64) -> Self {
        Self {
            saving: instructions,
            is_hidden: true,
            ..self
        }
    }

    /// What was seen, in figures.
    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { detail, ..self }
    }

    /// What to do, in the program's own language and compiler.
    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        let remedy = remedy.into();
        Self { remedy, ..self }
    }

    /// Puts it on another line than that of its instruction.
    #[must_use]
    pub fn on_line(self, line: &SourceFrame) -> Self {
        let line = Some(line.clone());
        Self { line, ..self }
    }
}
