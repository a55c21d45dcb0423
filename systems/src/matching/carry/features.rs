//! Describes code by a set of features that tend to last from one build to the next: operations,
//! constants, callees, and places in the source. Registers and stack offsets do not last.

use dynoscope_schemas::{Address, Flow, FunctionId, Instruction};

use super::shape::{hash_of, is_padding};
use crate::binary::Binary;
use crate::code::Code;
use crate::isa::Operand;
use crate::matching::names::LastingName;

const STACK_REGISTERS: [&str; 4] = ["rsp", "rbp", "sp", "x29"];
/// How much of a string that code refers to is a feature.
const STRING_PREFIX: usize = 24;

/// Sorted hashes, each once.
pub type Features = Vec<u64>;

/// Whether it says anything but where the compiler put the blocks.
pub fn is_telling(instruction: &Instruction, code: &Code) -> bool {
    let stays = instruction
        .target()
        .is_some_and(|at| code.position_of(at).is_some());
    let is_inner_jump = instruction.flow() == Flow::Jump && stays;
    !is_padding(instruction) && !is_inner_jump
}

/// The operation alone, and then with its constants.
pub fn instruction_features(binary: &Binary, instruction: &Instruction) -> [u64; 2] {
    // A condition is inverted when its blocks swap places.
    let mnemonic = match instruction.flow() {
        Flow::Conditional => "",
        _ => binary.mnemonic(instruction),
    };
    let operation = (mnemonic, instruction.is_load(), instruction.is_store());
    let is_address = |value: i64| binary.image().section_at(Address(value as u64)).is_some();
    let is_fixed = !binary.image().is_position_independent;
    let constant_of = |operand: &Operand| match operand {
        Operand::Immediate(value) => Some(*value),
        Operand::Memory {
            base: Some(base),
            displacement,
            ..
        } if !STACK_REGISTERS.contains(&base.as_str()) => Some(*displacement),
        _ => None,
    };
    let operands = binary.operands(instruction);
    let constants = operands.iter().filter_map(constant_of);
    let constants: Vec<i64> = constants
        .filter(|value| !(is_fixed && is_address(*value)))
        .collect();
    [hash_of(operation), hash_of((operation, constants))]
}

pub fn name_of_data(binary: &Binary, address: Address) -> Option<u64> {
    if let Some(symbol) = binary.symbols().data_at(address) {
        return Some(hash_of(binary.symbols().name(symbol)));
    }
    let bytes = binary.bytes_at(address).iter().take(STRING_PREFIX);
    let text: Vec<&u8> = bytes.take_while(|byte| **byte != 0).collect();
    (!text.is_empty() && text.iter().all(|byte| byte.is_ascii())).then(|| hash_of(text))
}

/// For telling functions apart before any is paired.
pub fn function_features(binary: &Binary, id: FunctionId) -> Features {
    let code = Code::decode(binary, id);
    let mut features = Vec::new();
    let mut previous = 0;
    for instruction in code.iter().filter(|one| is_telling(one, &code)) {
        let [operation, with_constants] = instruction_features(binary, instruction);
        features.extend([with_constants, hash_of((previous, operation))]);
        previous = operation;

        let Some(address) = instruction.target().or(instruction.reference()) else {
            continue;
        };
        features.extend(match binary.function_at(address) {
            Some(callee) if callee.owner == id => None,
            Some(callee) => LastingName::of(binary, callee.id).map(|name| hash_of(name.stem)),
            None => name_of_data(binary, address),
        });
    }
    numbered(features)
}

/// Makes a set of a list, in which the second of two equal features differs from the first.
pub fn numbered(mut features: Vec<u64>) -> Features {
    features.sort_unstable();
    let repeats = features.chunk_by(|one, next| one == next);
    let mut set: Features = repeats
        .flat_map(|equal| equal.iter().enumerate().map(hash_of))
        .collect();
    set.sort_unstable();
    set
}

/// The features that both have.
pub fn shared<'a>(left: &'a [u64], mut right: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
    left.iter().copied().filter(move |feature| {
        let smaller = right.iter().take_while(|other| *other < feature).count();
        right = &right[smaller..];
        right.first() == Some(feature)
    })
}

/// The share of their features that two sets have in common, 0 to 1.
pub fn likeness(left: &[u64], right: &[u64]) -> f64 {
    2.0 * shared(left, right).count() as f64 / (left.len() + right.len()).max(1) as f64
}
