/*
 * The entry points of thunk.h. Each puts the address of its slot into a scratch register, and jumps
 * to the slot's target. hws_thunk_pass_slot is the target that makes it the second argument.
 */
#include "plugin/thunk.h"

    .text
    .globl hws_thunk_code, hws_thunk_pass_slot
    .hidden hws_thunk_code, hws_thunk_pass_slot, hws_thunk_slots
    .balign HWS_THUNK_CODE_SIZE
hws_thunk_code:
    .set offset, 0
    .rept HWS_THUNK_COUNT
#if defined(__x86_64__)
    endbr64
    lea hws_thunk_slots + offset(%rip), %r11
    jmp *(%r11)
#else
    hint 34 /* bti c */
    adrp x17, hws_thunk_slots + offset
    add x17, x17, :lo12:hws_thunk_slots + offset
    ldr x16, [x17]
    br x16
#endif
    .balign HWS_THUNK_CODE_SIZE
    .set offset, offset + HWS_THUNK_SLOT_SIZE
    .endr

hws_thunk_pass_slot:
#if defined(__x86_64__)
    endbr64
    mov %r11, %rsi
    jmp *8(%r11)
#else
    hint 34 /* bti c */
    mov x1, x17
    ldr x16, [x17, 8]
    br x16
#endif

    .section .note.GNU-stack, "", %progbits
