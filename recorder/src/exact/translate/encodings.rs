//! The instructions that the translation adds. Where one ends in a number, that follows it.

pub const CALL: &[u8] = &[0xe8];
pub const JMP: &[u8] = &[0xe9];
pub const JMP_SHORT: &[u8] = &[0xeb];
pub const JRCXZ: &[u8] = &[0xe3];
pub const RET: &[u8] = &[0xc3];
pub const SYSCALL: &[u8] = &[0x0f, 0x05];
pub const UD2: &[u8] = &[0x0f, 0x0b];
pub const NOPS: [&[u8]; 4] = [&[], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x00]];

/// `lea r11, [r11 + BYTE]`
pub const ADVANCE_LOG: &[u8] = &[0x4d, 0x8d, 0x5b];
/// `mov dword [r11], NUMBER`
pub const LOG_NUMBER: &[u8] = &[0x41, 0xc7, 0x03];
/// `mov [r11 + 4], esp`
pub const LOG_ESP: &[u8] = &[0x41, 0x89, 0x63, 0x04];
/// `lea r10, [rsp + 8]`, `mov [r11 + 4], r10d`
pub const LOG_ESP_AFTER_POP: &[u8] = &[0x4c, 0x8d, 0x54, 0x24, 0x08, 0x45, 0x89, 0x53, 0x04];
/// `mov [r11 + BYTE], rcx`
pub const LOG_RCX: &[u8] = &[0x49, 0x89, 0x4b];
/// `prefetchw [r11 + 2048]`. Another core has read that line, and a store would wait for it.
pub const PREFETCH_LOG: &[u8] = &[0x41, 0x0f, 0x0d, 0x8b, 0x00, 0x08, 0x00, 0x00];
/// `mov ecx, r11d`, `movzx ecx, ch`
pub const RCX_ZERO_IF_LOG_FULL: &[u8] = &[0x44, 0x89, 0xd9, 0x0f, 0xb6, 0xcd];

/// `movzx ecx, r11w`, `lea ecx, [rcx - 0x8000]`
pub const RCX_SELDOM_ZERO: &[u8] = &[0x41, 0x0f, 0xb7, 0xcb, 0x8d, 0x89, 0x00, 0x80, 0xff, 0xff];

pub const MOV_R10_RCX: &[u8] = &[0x49, 0x89, 0xca];
pub const MOV_RCX_R10: &[u8] = &[0x4c, 0x89, 0xd1];
pub const MOV_CX_R10W: &[u8] = &[0x66, 0x44, 0x89, 0xd1];
pub const MOV_EDI_EAX: &[u8] = &[0x89, 0xc7];
pub const POP_R10: &[u8] = &[0x41, 0x5a];
/// `mov [rsp], r10`
pub const R10_TO_TOP_OF_STACK: &[u8] = &[0x4c, 0x89, 0x14, 0x24];
/// `mov [rsp], rcx`
pub const RCX_TO_TOP_OF_STACK: &[u8] = &[0x48, 0x89, 0x0c, 0x24];
/// `mov [rsp - 8], r10`
pub const R10_BELOW_STACK: &[u8] = &[0x4c, 0x89, 0x54, 0x24, 0xf8];
/// `mov r10, [rsp]`
pub const TOP_OF_STACK_TO_R10: &[u8] = &[0x4c, 0x8b, 0x14, 0x24];
/// `lea rsp, [rsp + NUMBER]`
pub const ADD_TO_RSP: &[u8] = &[0x48, 0x8d, 0xa4, 0x24];

/// `push [rcx * 8]`
pub const PUSH_FROM_TABLE: &[u8] = &[0xff, 0x34, 0xcd, 0, 0, 0, 0];
/// `jmp [rcx * 8]`
pub const JUMP_BY_TABLE: &[u8] = &[0xff, 0x24, 0xcd, 0, 0, 0, 0];
/// `lea rcx, [rcx + r10]`
pub const ADD_R10_TO_RCX: &[u8] = &[0x4a, 0x8d, 0x0c, 0x11];
/// `lea rcx, [r10 + NUMBER]`
pub const RCX_FROM_R10_PLUS: &[u8] = &[0x49, 0x8d, 0x8a];
/// `lea ecx, [rcx + NUMBER]`
pub const ADD_TO_ECX: &[u8] = &[0x8d, 0x89];
/// `lea rcx, [rip + NUMBER]`
pub const ADDRESS_TO_RCX: &[u8] = &[0x48, 0x8d, 0x0d];
/// `lea rdi, [rip + NUMBER]`
pub const ADDRESS_TO_RDI: &[u8] = &[0x48, 0x8d, 0x3d];
/// `lea rsi, [rip + NUMBER]`
pub const ADDRESS_TO_RSI: &[u8] = &[0x48, 0x8d, 0x35];
/// `movzx ecx, ax`, `movzx ecx, byte [r10 + rcx]`
pub const BYTE_FOR_SYSTEM_CALL: &[u8] = &[0x0f, 0xb7, 0xc8, 0x41, 0x0f, 0xb6, 0x0c, 0x0a];

/// `crc32 rcx, [r10 + NUMBER]`, by the size of the operand.
pub const CHECKSUMS: [(usize, &[u8]); 4] = [
    (8, &[0xf2, 0x49, 0x0f, 0x38, 0xf1, 0x8a]),
    (4, &[0xf2, 0x41, 0x0f, 0x38, 0xf1, 0x8a]),
    (2, &[0x66, 0xf2, 0x41, 0x0f, 0x38, 0xf1, 0x8a]),
    (1, &[0xf2, 0x41, 0x0f, 0x38, 0xf0, 0x8a]),
];

/// `mov [rcx + BYTE], r11`
pub const R11_TO_DESCRIPTOR: &[u8] = &[0x4c, 0x89, 0x59];
/// `mov r11, [rcx + BYTE]`
pub const DESCRIPTOR_TO_R11: &[u8] = &[0x4c, 0x8b, 0x59];
/// `mov rcx, [rcx + BYTE]`
pub const DESCRIPTOR_TO_RCX: &[u8] = &[0x48, 0x8b, 0x49];
/// `jmp gs:[NUMBER]`
pub const JUMP_BY_SLOT: &[u8] = &[0x65, 0xff, 0x24, 0x25];
/// `mov dword gs:[NUMBER], NUMBER`
pub const NUMBER_TO_SLOT: &[u8] = &[0x65, 0xc7, 0x04, 0x25];
