// Turns a return address into a frame of the ledger and a rule for unwinding, and remembers the answer.
#pragma once

#include "agent/loader/objects.h"
#include "arch/arch.h"
#include "ledger/ledger.h"
#include "stack/cfi.h"

union ht_code_site {
    struct {
        uint32_t frame; // 0 within the agent itself.
        union ht_rule rule;
    };
    uint64_t word;
};

// The frame of a trace that has a stale line, once there has been one.
extern HT_HIDDEN uint32_t ht_python_jit_frame;

bool ht_modules_start(void);

// Sites that were found in another generation may belong to a library that has gone.
HT_INLINE uint64_t ht_modules_generation(void) {
    if (ht_unlikely(ht_load(ht_objects.closing)))
        ht_cache_drop_all(&ht_objects.sites);
    return ht_acquire(ht_objects.sites.generation); // With the addition in ht_cache_drop_all.
}

union ht_code_site ht_code_site_learn(uint64_t generation, uintptr_t return_address, uintptr_t sp, uintptr_t fp);

// `registers` are those of a call on the calling thread's stack.
HT_INLINE union ht_code_site ht_code_site(uint64_t generation, struct ht_registers registers) {
    union ht_code_site site;
    if (ht_likely(ht_cache_get(&ht_objects.sites, generation, registers.pc, &site.word)))
        return site;
    return ht_code_site_learn(generation, registers.pc, registers.sp, registers.fp);
}

// Where a native frame is in memory, or 0 if its module may have gone. Needs the lock.
uintptr_t ht_frame_address(const struct ht_ledger_frame *frame);

// Whether the code is an extension's or its libraries'. The interpreter cannot work without libc and the allocator, so
// those are not foreign to it. Signals: safe.
bool ht_is_foreign_code(uintptr_t address);
