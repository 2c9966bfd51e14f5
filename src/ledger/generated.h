// The frames of code that was generated at run time, and so lies in no module.
#pragma once

#include "ledger/ledger.h"

// Kinds of frame that only a ledger has. The recorder makes native frames of them, or the marker if it finds no name.
enum {
    HT_LEDGER_FRAME_SYMBOL = HT_FRAME_KIND_COUNT, // `name` is the function's symbol.
    HT_LEDGER_FRAME_ADDRESS,                      // `file` and `position` are the halves of the call's address.
};

// `symbol` is a text, or 0.
static inline struct ht_ledger_frame ht_generated_frame(uint32_t symbol, uint64_t address) {
    if (symbol)
        return (struct ht_ledger_frame){HT_LEDGER_FRAME_SYMBOL, symbol};
    return (struct ht_ledger_frame){HT_LEDGER_FRAME_ADDRESS, 0, (uint32_t)(address >> 32), (uint32_t)address};
}

static inline uint64_t ht_generated_frame_address(const struct ht_ledger_frame *frame) {
    return (uint64_t)frame->file << 32 | frame->position;
}
