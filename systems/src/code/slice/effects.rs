//! Remembers the effects of the instructions that a slice visits.

use dynoscope_schemas::Instruction;

use crate::binary::Binary;
use crate::isa::Effect;

/// Finding an effect means decoding the instruction again, and walks revisit the same ones.
pub struct EffectCache<'a> {
    binary: &'a Binary,
    code: &'a [Instruction],
    /// The effect at each position. It is boxed so that an instruction never visited costs little.
    effects: Vec<Option<Box<Effect>>>,
}

impl<'a> EffectCache<'a> {
    pub fn new(binary: &'a Binary, code: &'a [Instruction]) -> Self {
        Self {
            binary,
            code,
            effects: vec![None; code.len()],
        }
    }

    #[inline]
    pub fn get(&mut self, position: usize) -> &Effect {
        self.effects[position]
            .get_or_insert_with(|| Box::new(self.binary.effect(&self.code[position])))
    }
}
