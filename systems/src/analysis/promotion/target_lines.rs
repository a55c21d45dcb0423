//! Where the targets of a site are in the source.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Address, Flow};

use super::{Site, SiteKind};
use crate::analysis::source::{SourceFrame, SourceLines, SourceOrigin};
use crate::binary::{Binary, FunctionEntities};
use crate::count::DecodedCode;

#[derive(SystemParam)]
pub struct TargetLines<'w, 's> {
    binary: Res<'w, Binary>,
    entities: Res<'w, FunctionEntities>,
    decoded: DecodedCode<'w, 's>,
    lines: Query<'w, 's, &'static SourceLines>,
    origins: Query<'w, 's, &'static SourceOrigin>,
}

impl TargetLines<'_, '_> {
    /// Where a callee begins, or the first line of a case.
    pub fn of(&self, site: &Site, target: Address) -> Option<&SourceFrame> {
        if site.kind == SiteKind::JumpTable {
            return self.first_line_of_case(site, target);
        }
        let callee = self.binary.function_at(target)?;
        let origin = self.origins.get(self.entities.get(callee.id)).ok()?;
        Some(origin)
    }

    /// A case may begin with instructions that the compiler ties to no line.
    fn first_line_of_case(&self, site: &Site, case: Address) -> Option<&SourceFrame> {
        let lines = self.lines.get(self.entities.get(site.function)).ok()?;
        let code = self.decoded.code_of(site.function);
        for instruction in &code[code.position_of(case)?..] {
            let frame = lines.site(instruction.address());
            if frame.is_some_and(|frame| frame.line().is_some()) {
                return frame;
            }
            if instruction.flow() != Flow::Next {
                break;
            }
        }
        None
    }
}
