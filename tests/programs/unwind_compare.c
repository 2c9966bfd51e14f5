// A library to preload. At every malloc it unwinds with our unwinder and with libgcc's, and at exit it prints how many
// stacks and frames it compared and how many stacks differed.
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unwind.h>

#include "stack/unwind.h"

enum { MAX_FRAMES = 512, MAX_COMPLAINTS = 5 };

struct trace {
    uintptr_t addresses[MAX_FRAMES];
    size_t count;
};

struct table_search {
    uintptr_t address;
    const uint8_t *eh_frame_hdr;
};

void *glibc_malloc(size_t size) __asm__("__libc_malloc");

static size_t stack_count, frame_count, difference_count;
static __thread __attribute__((tls_model("initial-exec"))) bool is_comparing;

bool ht_stack_window_move(struct ht_stack_window *window, uintptr_t address) {
    uintptr_t page = address & ~(ht_page_size() - 1);
    *window = (struct ht_stack_window){page, page + ht_page_size()};
    return ht_syscall6(SYS_msync, (long)page, (long)ht_page_size(), MS_ASYNC, 0, 0, 0) == 0;
}

static int search_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct table_search *search = context;
    const uint8_t *eh_frame_hdr = NULL;
    bool holds_address = false;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        holds_address |= segment->p_type == PT_LOAD && search->address - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME)
            eh_frame_hdr = (const uint8_t *)start;
    }
    if (holds_address)
        search->eh_frame_hdr = eh_frame_hdr;
    return holds_address;
}

static void unwind_with_ours(struct trace *trace, struct ht_registers registers) {
    struct ht_stack_window window = {registers.sp, registers.sp};
    while (trace->count < MAX_FRAMES) {
        struct table_search search = {.address = registers.pc - 1};
        trace->addresses[trace->count++] = search.address;
        dl_iterate_phdr(search_module, &search);
        // libgcc stops at a stub without tables, as the PLT's are on aarch64.
        union ht_rule rule = ht_module_rule(search.eh_frame_hdr, search.address);
        bool is_stub = rule.kind == HT_RULE_LEAF && ht_cfi_rule(search.eh_frame_hdr, search.address).kind != rule.kind;
        if (is_stub || !ht_unwind_step(&registers, rule, &window))
            return;
    }
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context) {
    struct trace *trace = context;
    int is_interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(frame, &is_interrupted);
    if (!pc || trace->count == MAX_FRAMES)
        return _URC_END_OF_STACK;
    trace->addresses[trace->count++] = is_interrupted ? pc : pc - 1;
    return _URC_NO_REASON;
}

static void complain(uintptr_t last_agreed) {
    Dl_info info = {0};
    dladdr((const void *)last_agreed, &info);
    fprintf(stderr, "the callers of %s+%#lx differ\n", info.dli_fname, last_agreed - (uintptr_t)info.dli_fbase);
}

static HT_NOINLINE void compare_unwinders(void) {
    struct trace ours = {0}, theirs = {0};
    unwind_with_ours(&ours, ht_registers_of_caller(HT_CALLER()));
    _Unwind_Backtrace(note_frame, &theirs);
    // libgcc starts one frame further in. Both traces have zeros after their ends.
    size_t agreed = 0;
    while (agreed < MAX_FRAMES - 1 && ours.addresses[agreed] == theirs.addresses[agreed + 1])
        agreed++;
    ht_add(stack_count, 1);
    ht_add(frame_count, ours.count);
    if (agreed < MAX_FRAMES - 1 && ht_add(difference_count, 1) <= MAX_COMPLAINTS)
        complain(ours.addresses[agreed ? agreed - 1 : 0]);
}

void *malloc(size_t size) {
    if (!is_comparing) {
        is_comparing = true;
        compare_unwinders();
        is_comparing = false;
    }
    return glibc_malloc(size);
}

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "%zu stacks, %zu frames, %zu differences\n", stack_count, frame_count, difference_count);
}
