//! Which kinds of branch a profile records at all.

use dynoscope_schemas::{Basis, BranchRecord};

use crate::binary::Binary;
use crate::resolve::attachment::{Attachment, BranchRole};

/// The branch kinds that the profiles without runs record. A missing record means zero only for
/// these.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordedKinds {
    pub calls: bool,
    pub returns: bool,
    /// Returns from other binaries, which perf2bolt records and instrumentation does not. A profile
    /// that has them leaves out no function's branches.
    pub outside_returns: bool,
    /// BOLT's YAML holds only the edges of BOLT's graph, which has none for a computed goto.
    pub lacks_some_jumps: bool,
}

impl RecordedKinds {
    /// Notes the kind of an attached record.
    pub fn add(&mut self, binary: &Binary, record: &BranchRecord, attachment: &Attachment) {
        if record.basis != Basis::Flow {
            return;
        }
        self.calls |= attachment.role == BranchRole::Call;
        self.returns |= attachment.role == BranchRole::Return;
        if !self.outside_returns {
            self.outside_returns = is_outside_return(binary, record, attachment);
        }
    }
}

/// Whether a branch from outside the binary lands inside a function, where no symbol offers entry.
fn is_outside_return(binary: &Binary, record: &BranchRecord, attachment: &Attachment) -> bool {
    let has_no_symbol = |address| binary.symbols().at(address).is_empty();
    attachment.from.is_none()
        && attachment.to.is_some_and(|target| target.instruction > 0)
        && record.to.here().is_some_and(has_no_symbol)
}
