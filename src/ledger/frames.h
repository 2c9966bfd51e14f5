// The kinds of frame that only a ledger has: coroutines, and code that was generated at run time and lies in no module.
#pragma once

#include "ledger/ledger.h"

enum {
    HT_LEDGER_FRAME_COROUTINE = HT_FRAME_KIND_COUNT, // In all else a Python frame.
    // The recorder makes native frames of these two, or the marker if it finds no name.
    HT_LEDGER_FRAME_SYMBOL,  // `name` is the function's symbol.
    HT_LEDGER_FRAME_ADDRESS, // `file` and `position` are the halves of the call's address.
};

static inline uint32_t ht_python_frame_kind(bool is_coroutine) {
    return is_coroutine ? (uint32_t)HT_LEDGER_FRAME_COROUTINE : (uint32_t)HT_FRAME_PYTHON;
}

// `symbol` is a text, or 0.
static inline struct ht_ledger_frame ht_generated_frame(uint32_t symbol, uint64_t address) {
    if (symbol)
        return (struct ht_ledger_frame){HT_LEDGER_FRAME_SYMBOL, symbol};
    return (struct ht_ledger_frame){HT_LEDGER_FRAME_ADDRESS, 0, (uint32_t)(address >> 32), (uint32_t)address};
}

static inline uint64_t ht_generated_frame_address(const struct ht_ledger_frame *frame) {
    return (uint64_t)frame->file << 32 | frame->position;
}
