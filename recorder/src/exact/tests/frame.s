# What every generated program has around its functions. Each round starts from the same state.
#
# With an argument it runs ROUNDS rounds while a timer interrupts it, and without one a single round.
# It writes `data`, the registers after the last round, and those that each alarm found.

.intel_syntax noprefix
.globl _start

.set SIGALRM, 14
.set SIGUSR1, 10
# SA_SIGINFO, SA_RESTORER, SA_ONSTACK, SA_RESTART, and SA_NODEFER, which a stepped handler needs.
.set ACTION_FLAGS, 0x5c000004
# Offsets in a signal's context, and in its siginfo.
.set REGISTERS, 40
.set R11_SLOT, REGISTERS + 3 * 8
.set RIP_SLOT, REGISTERS + 16 * 8
.set FLAGS_SLOT, REGISTERS + 17 * 8
.set FAULT_ADDRESS, 16

.macro system_call number, first=0, second=0, third=0
    mov edi, offset \first
    mov esi, offset \second
    mov edx, offset \third
    mov r10d, 8
    mov eax, \number
    syscall
.endm

.data
rounds:        .quad 1
alarm_stack:   .quad handlers_stack, 0, 65536
on_fault:      .quad fault_handler, ACTION_FLAGS, return_from_handler, 1 << (SIGALRM - 1)
on_user:       .quad user_handler, ACTION_FLAGS, return_from_handler, 1 << (SIGALRM - 1)
on_alarm:      .quad alarm_handler, ACTION_FLAGS, return_from_alarm, 1 << (SIGALRM - 1)
user_signal:   .quad 1 << (SIGUSR1 - 1)
timer_on:      .quad 0, 170, 0, 170
timer_off:     .quad 0, 0, 0, 0

.bss
.balign 64
data:           .skip DATA_BYTES
final_state:    .skip 16 * 8
alarm_count:    .skip 8
alarms:         .skip MOST_ALARMS * 18 * 8
.set OUTPUT_BYTES, . - data
resume:         .skip 8
.balign 64
handlers_stack: .skip 65536
                .skip 65536
stack_top:
.balign 4096
# Nothing is mapped after it.
last_page:      .skip 4096
end_of_memory:

.text
first_page:
    .ascii "start of code"
_start:
    mov rbx, [rsp]
    mov esp, offset stack_top
    system_call 10, first_page, CODE_BYTES, CODE_ACCESS
    system_call 131, alarm_stack
    .irp signal, 4, 5, 8, 11
    system_call 13, \signal, on_fault
    .endr
    system_call 13, SIGUSR1, on_user
    system_call 13, SIGALRM, on_alarm
    cmp ebx, 1
    je round
    mov qword ptr [rounds], ROUNDS
    system_call 38, 0, timer_on
round:
    mov esi, offset first_data
    mov edi, offset data
    mov ecx, DATA_BYTES
    rep movsb
    .set slot, 0
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    mov \register, [data + slot]
    .set slot, slot + 8
    .endr
    cmp rax, rbx
    call function0
    pushfq
    pop [final_state]
    and qword ptr [final_state], STATUS_FLAGS
    .set slot, 8
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    mov [final_state + slot], \register
    .set slot, slot + 8
    .endr
    dec qword ptr [rounds]
    jnz round
    system_call 38, 0, timer_off
    system_call 1, 1, data, OUTPUT_BYTES
    system_call 231

.balign 4096
alarm_handler:
    imul rdi, [alarm_count], 18 * 8
    add rdi, offset alarms
    lea rsi, [rdx + REGISTERS]
    mov ecx, 18
    rep movsq
    inc qword ptr [alarm_count]
    # One more may be pending already.
    cmp qword ptr [alarm_count], MOST_ALARMS - 1
    jb 1f
    system_call 38, 0, timer_off
1:  ret
return_from_alarm:
    system_call 15

.balign 4096
fault_handler:
    mov rax, [rsi + FAULT_ADDRESS]
    add [data + 8], rax
    call mix_context_into_data
    mov rax, [resume]
    mov [rdx + RIP_SLOT], rax
    ret
user_handler:
    call mix_context_into_data
    inc qword ptr [rdx + R11_SLOT]
    ret
mix_context_into_data:
    mov rax, [rdx + FLAGS_SLOT]
    and eax, STATUS_FLAGS
    add rax, [data]
    mov ecx, 17
1:  imul rax, rax, 1000003
    add rax, [rdx + REGISTERS - 8 + rcx * 8]
    loop 1b
    mov [data], rax
    ret
return_from_handler:
    system_call 15

# The signal is blocked while a register holds the process's id, which differs between runs.
raise_user_signal:
    system_call 14, 0, user_signal
    system_call 39
    mov edi, eax
    mov esi, SIGUSR1
    mov eax, 62
    syscall
    system_call 14, 1, user_signal
    ret
