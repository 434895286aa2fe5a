/* A stub's frame has 24 words for the target's stack arguments, and then the StubCall. No hooked
 * routine has more, even with Fortran's hidden string lengths. */
#include "hooks/stubs.h"

#include <stdatomic.h>
#include <stddef.h>

#define SPELLED(number) #number
#define TEXT(number) SPELLED(number)

_Static_assert(!HAS_STUBS ||
                   (192 + offsetof(StubCall, registers) == 320 &&
                    192 + offsetof(StubCall, stack) == 392 &&
                    192 + offsetof(StubCall, target) == 408 && 192 + sizeof(StubCall) == 448),
               "the stubs have these offsets");

static struct {
    const StubHandlers *_Atomic handlers; /* set last, and read first */
    void *hook;
} owners[STUB_COUNT];

#define CALLED_BY_STUBS __attribute__((used, hot, visibility("hidden")))

CALLED_BY_STUBS bool stub_before(StubCall *call) {
    call->handlers = owners[call->number].handlers;
    call->hook = owners[call->number].hook;
    return call->handlers->before(call);
}

CALLED_BY_STUBS void stub_after(StubCall *call) {
    call->handlers->after(call);
}

/* clang-format off */
#if defined(__x86_64__)
__asm__(
    ".macro each_argument move, move_float\n"
    ".irp number, 0, 1, 2, 3, 4, 5, 6, 7\n"
    "\\move_float %xmm\\number, 192+16*\\number\n"
    ".endr\n"
    "\\move %rdi, 320; \\move %rsi, 328; \\move %rdx, 336; \\move %rcx, 344\n"
    "\\move %r8, 352; \\move %r9, 360; \\move %rax, 368\n"
    ".endm\n"
    ".macro save from, offset; mov \\from, \\offset(%rsp); .endm\n"
    ".macro load to, offset; mov \\offset(%rsp), \\to; .endm\n"
    ".macro save_float from, offset; movups \\from, \\offset(%rsp); .endm\n"
    ".macro load_float to, offset; movups \\offset(%rsp), \\to; .endm\n"
    ".pushsection .text.hot, \"ax\"\n"
    ".balign 16; .Lcommon: .cfi_startproc\n"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
    "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
    "sub $448, %rsp; and $-16, %rsp\n"
    "each_argument save, save_float\n"
    "lea 16(%rbp), %rax; save %rax, 392; save %r11, 400\n"
    "lea 192(%rsp), %rdi; call stub_before\n"
    "test %al, %al; jnz .Lcall\n"
    "each_argument load, load_float\n"
    "load %r11, 408\n"
    ".cfi_remember_state; leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp\n"
    "jmp *%r11\n"
    ".Lcall: .cfi_restore_state\n"
    ".irp pair, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
    "mov 16+16*\\pair(%rbp), %rax; save %rax, 16*\\pair\n"
    "mov 24+16*\\pair(%rbp), %rax; save %rax, 8+16*\\pair\n"
    ".endr\n"
    "each_argument load, load_float\n"
    "call *408(%rsp)\n"
    "save %rax, 320; save %rdx, 328; save_float %xmm0, 192; save_float %xmm1, 208\n"
    "lea 192(%rsp), %rdi; call stub_after\n"
    "load %rax, 320; load %rdx, 328; load_float %xmm0, 192; load_float %xmm1, 208\n"
    "leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp\n"
    "ret\n"
    ".balign 16; .hidden stubs; .globl stubs; stubs:\n"
    ".set number, 0\n"
    ".rept " TEXT(STUB_COUNT) "\n"
    "endbr64; mov $number, %r11d; jmp .Lcommon\n"
    ".balign 16; .set number, number+1\n"
    ".endr; .cfi_endproc\n"
    ".popsection\n"
);
#elif defined(__aarch64__)
__asm__(
    ".macro each_argument move_pair, move\n"
    "\\move_pair q0, q1, [sp, 192]; \\move_pair q2, q3, [sp, 224]\n"
    "\\move_pair q4, q5, [sp, 256]; \\move_pair q6, q7, [sp, 288]\n"
    "\\move_pair x0, x1, [sp, 320]; \\move_pair x2, x3, [sp, 336]\n"
    "\\move_pair x4, x5, [sp, 352]; \\move_pair x6, x7, [sp, 368]; \\move x8, [sp, 384]\n"
    ".endm\n"
    ".macro leave_frame\n"
    "mov sp, x29; ldp x29, x30, [sp], 16\n"
    ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30\n"
    ".endm\n"
    ".pushsection .text.hot, \"ax\"\n"
    ".balign 16; .Lcommon: .cfi_startproc\n"
    "stp x29, x30, [sp, -16]!; mov x29, sp\n"
    ".cfi_def_cfa x29, 16; .cfi_offset x29, -16; .cfi_offset x30, -8\n"
    "sub sp, sp, 448\n"
    "each_argument stp, str\n"
    "add x9, x29, 16; stp x9, x17, [sp, 392]\n"
    "add x0, sp, 192; bl stub_before\n"
    "tbnz w0, 0, .Lcall\n"
    "each_argument ldp, ldr\n"
    "ldr x17, [sp, 408]\n"
    ".cfi_remember_state; leave_frame\n"
    "br x17\n"
    ".Lcall: .cfi_restore_state\n"
    ".irp pair, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
    "ldp x9, x10, [x29, 16+16*\\pair]; stp x9, x10, [sp, 16*\\pair]\n"
    ".endr\n"
    "each_argument ldp, ldr\n"
    "ldr x17, [sp, 408]; blr x17\n"
    "each_argument stp, str\n"
    "add x0, sp, 192; bl stub_after\n"
    "each_argument ldp, ldr\n"
    "leave_frame\n"
    "ret\n"
    ".balign 16; .hidden stubs; .globl stubs; stubs:\n"
    ".set number, 0\n"
    ".rept " TEXT(STUB_COUNT) "\n"
    "hint 34; mov x17, number; b .Lcommon\n"
    ".balign 16; .set number, number+1\n"
    ".endr; .cfi_endproc\n"
    ".popsection\n"
);
#else
char stubs[1];
#endif
/* clang-format on */

__attribute__((visibility("hidden"))) extern char stubs[];

void *stub_take(const StubHandlers *handlers, void *hook) {
    static atomic_uint taken;
    unsigned number = taken < STUB_COUNT ? taken++ : STUB_COUNT;
    if (number >= STUB_COUNT)
        return NULL;
    owners[number].hook = hook;
    owners[number].handlers = handlers;
    return stubs + number * STUB_BYTES;
}

bool is_stub(const void *address) {
    return (uintptr_t)address - (uintptr_t)stubs < STUB_COUNT * STUB_BYTES;
}
