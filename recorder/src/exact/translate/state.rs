//! How the program's own state follows from the registers, at each instruction of the copy.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct State: u16 {
        /// These are the program's instructions, so its address moves on with the copy's.
        const COPIED = 1;
        /// It has made an indirect transfer, to the address in `r10`.
        const TARGET_IN_R10 = 1 << 1;
        /// The last word of the log names the label of a run that is under way.
        const IN_RUN = 1 << 2;
        /// The word after that holds what `rcx` was before a `rep` instruction.
        const REPEATING = 1 << 3;
        const OWN_R10 = 1 << 4;
        const OWN_R11 = 1 << 5;
        const RCX_BORROWED = 1 << 6;
        const RSI_BORROWED = 1 << 7;
        const RDI_BORROWED = 1 << 8;
        const RCX_IN_R10 = 1 << 9;
        /// A system call has left the copy's address in `rcx`.
        const RCX_IS_ADDRESS = 1 << 10;
        /// The stack holds one word more than the program's.
        const PUSHED = 1 << 11;
        /// The top of the stack must get `r10`, the return address.
        const RETURN_UNWRITTEN = 1 << 12;
        /// So must the word below the stack, where it was.
        const RETURN_OVERWRITTEN = 1 << 13;
    }
}

/// It holds from its offset up to the next mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// Of the program's next instruction.
    pub address: u64,
    pub offset: u32,
    pub state: State,
    /// How many words from the log's pointer on are final.
    pub final_words: u8,
}
