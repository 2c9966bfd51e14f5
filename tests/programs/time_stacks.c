// Code that is hard to unwind from.
#include <alloca.h>
#include <limits.h>
#include <ucontext.h>

#include "ticks.h"

// As OpenSSL writes it: the old stack pointer is kept in a register, and then in the realigned frame.
void by_expression(void);
void without_tables(void);

#ifdef __x86_64__
__asm__(".pushsection .text\n .type by_expression, @function\n by_expression: .cfi_startproc\n"
        "mov %rsp, %rax\n .cfi_def_cfa_register %rax\n sub $200, %rsp\n and $-64, %rsp\n mov %rax, 16(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n xor %eax, %eax\n mov 16(%rsp), %rsp\n .cfi_def_cfa %rsp, 8\n"
        "ret\n .cfi_endproc\n .size by_expression, . - by_expression\n .popsection");

__asm__(".pushsection .text\n .type without_tables, @function\n without_tables:\n"
        "push %rbp\n mov %rsp, %rbp\n push $0\n push $0\n leave\n ret\n"
        ".size without_tables, . - without_tables\n .popsection");

// push %rbp; movabs $0x7000dead0000, %rbp; push %rbp (three times); mov $1000000, %ecx; loop .; pop %rbp (four); ret
static const char garbage[] = "\x55\x48\xbd\x00\x00\xad\xde\x00\x70\x00\x00\x55\x55\x55\xb9\x40\x42\x0f\x00\xe2\xfe"
                              "\x5d\x5d\x5d\x5d\xc3";
#else
__asm__(".pushsection .text\n .type by_expression, %function\n by_expression: .cfi_startproc\n"
        "mov x9, sp\n .cfi_def_cfa_register x9\n sub x10, sp, #200\n and sp, x10, #-64\n str x9, [sp, #16]\n"
        ".cfi_escape 0x0f, 3, 0x8f, 16, 0x06\n mov x9, #0\n ldr x9, [sp, #16]\n mov sp, x9\n .cfi_def_cfa sp, 0\n"
        "ret\n .cfi_endproc\n .size by_expression, . - by_expression\n .popsection");

__asm__(".pushsection .text\n .type without_tables, %function\n without_tables:\n"
        "stp x29, x30, [sp, #-16]!\n mov x29, sp\n stp xzr, xzr, [sp, #-16]!\n mov sp, x29\n ldp x29, x30, [sp], #16\n "
        "ret\n"
        ".size without_tables, . - without_tables\n .popsection");

// stp x29, x30, [sp, #-16]!; mov x29, #0x700000000000; mov x30, x29; mov x9, #0x100000; 1: subs x9, x9, #1; b.ne 1b;
// ldp x29, x30, [sp], #16; ret
static const uint32_t garbage[] = {0xa9bf7bfd, 0xd2ce001d, 0xaa1d03fe, 0xd2a00209,
                                   0xf1000529, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

STEP void realigned(size_t size) {
    _Alignas(64) char block[64];
    keep(block);
    keep(alloca(size));
}

STEP void through_the_plt(void) {
    CHECK(strlen(keep("four")) == 4);
}

STEP void in_the_vdso(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
}

STEP void in_a_hook(void) {
    free(keep(malloc(MIB)));
}

STEP void handler(__attribute__((unused)) int number) {
    set_trap_flag(true);
    through_the_plt();
    keep(NULL);
}

STEP void stepped(void) {
    sample_each_instruction(true);
    by_expression();
    without_tables();
    realigned(amount + 100);
    through_the_plt();
    in_the_vdso();
    in_a_hook();
    CHECK(kill(getpid(), SIGUSR1) == 0);
    sample_each_instruction(false);
}

STEP void every_instruction(void) {
    signal(SIGUSR1, handler);
    in_a_hook();
    stepped();
    printf("%ld\n", steps);
}

STEP void *burner(void *unused) {
    burn_and_tell(200);
    return unused;
}

STEP void burn_in_handler(__attribute__((unused)) int number) {
    keep(burner(NULL));
}

// Returns the lowest address that may be used, which has a guard page below it.
static char *guarded_stack(size_t size) {
    char *start = map_anonymous(PAGE + size);
    CHECK(mprotect(start, PAGE, PROT_NONE) == 0);
    return start + PAGE;
}

STEP void on_a_signal_stack(void) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = guarded_stack(32 * KIB), .ss_size = 32 * KIB}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = burn_in_handler, .sa_flags = SA_ONSTACK}, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0);
}

STEP void on_the_smallest_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN));
    CHECK(pthread_create(&thread, &attributes, burner, NULL) == 0);
    join_thread(thread);
}

// As in Go: the stack has no room for a signal, and so the thread has another for those.
STEP void on_a_tiny_coroutine(void) {
    static ucontext_t outside, inside;
    bind_calls();
    CHECK(sigaltstack(&(stack_t){.ss_sp = guarded_stack(16 * KIB), .ss_size = 16 * KIB}, NULL) == 0);
    CHECK(getcontext(&inside) == 0);
    inside.uc_stack = (stack_t){.ss_sp = guarded_stack(PAGE), .ss_size = 512};
    inside.uc_link = &outside;
    makecontext(&inside, (void (*)(void))burn_in_handler, 0);
    CHECK(swapcontext(&outside, &inside) == 0);
}

STEP void descend(size_t depth) {
    if (depth)
        descend(depth - 1);
    else
        burner(NULL);
    keep(NULL);
}

STEP void deep(void) {
    descend(amount);
}

// Code with neither tables nor a frame pointer, whose stack and registers hold addresses that cannot be read.
STEP void in_garbage(void) {
    void *page = memcpy(map_anonymous(PAGE), garbage, sizeof garbage);
    __builtin___clear_cache(page, (char *)page + sizeof garbage);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    long start_ms = thread_ms();
    FOR_MS_OF(TICK_CLOCK, 200)((void (*)(void))page)();
    tell_ms_since(start_ms);
}

static volatile unsigned long choices = 1;

STEP void branch(unsigned depth);

STEP void left(unsigned depth) {
    branch(depth);
    keep(NULL);
}

STEP void right(unsigned depth) {
    branch(depth);
    keep(&depth);
}

STEP void branch(unsigned depth) {
    if (!depth)
        spin_briefly();
    else
        (choices >> depth & 1 ? left : right)(depth - 1);
    keep(NULL);
}

STEP void in_ever_new_stacks(void) {
    for (int half = 0; half < 2; half++) {
        long start_ms = thread_ms();
        FOR_MS_OF(TICK_CLOCK, 200) {
            choices = choices * 6364136223846793005U + 1;
            branch(60);
        }
        tell_ms_since(start_ms);
    }
}

MAIN(SCENARIO(every_instruction), SCENARIO(on_a_signal_stack), SCENARIO(on_the_smallest_thread),
     SCENARIO(on_a_tiny_coroutine), SCENARIO(deep), SCENARIO(in_garbage), SCENARIO(in_ever_new_stacks))
