// The machine code of another process: for a return address, its rule for unwinding and its frame of the capture.
// Modules get the names that the agent gives them, so that the frames are those of the agent's stacks.
// All but ht_remote_code_frame and ht_remote_code_forget work inside ht_remote_try.
#pragma once

#include "arch/arch.h"
#include "names/interner.h"
#include "stack/cfi.h"
#include "symbols/elf_file.h"

typedef HT_VECTOR(struct ht_remote_module) ht_remote_modules;

struct ht_remote_site {
    uintptr_t return_address;
    union ht_rule rule;
    uint32_t frame; // 0 until it is asked for.
};

struct ht_remote_code {
    struct ht_interner *interner;
    int pid;
    int tid;             // Any living thread.
    uintptr_t link_maps; // See ledger/waits.h for these two.
    uintptr_t agent_code;
    bool may_refresh; // The list of modules has not been read for this stack yet.

    ht_remote_modules modules; // In order of address.
    HT_VECTOR(struct ht_remote_site) sites;
    struct ht_map site_ids; // From return addresses to indexes plus 1.
};

// Frees all that it has learned. It can be used again.
void ht_remote_code_forget(struct ht_remote_code *code);

// An index into `sites`.
uint32_t ht_remote_code_site(struct ht_remote_code *code, uintptr_t return_address);

// 0 within the agent itself.
uint32_t ht_remote_code_frame(struct ht_remote_code *code, uint32_t site);

// Searches the stack for the return address of the function at `registers`, and returns the frame pointer that goes
// with it, or 0. That is below the stack pointer for code without tables that has no frame at all, such as glibc's
// clone. Works inside ht_remote_try.
uintptr_t ht_find_frame_pointer(struct ht_remote_code *code, struct ht_registers registers);

// The kernel does not tell a blocked thread's link register either. For a thread in a function with HT_RULE_LEAF, this
// moves `registers` on to the caller, by the first frame on the stack. Where the code does not tell which call that
// made, the caller is left out.
bool ht_find_frame_beyond_leaf(struct ht_remote_code *code, struct ht_registers *registers, union ht_rule rule);
