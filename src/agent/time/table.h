// Stores stacks and their time in the ledger's part for time. See ledger/time.h.
// Everything but ht_time_table_open takes no lock, and may be called in a signal handler, even one that interrupts it.
#pragma once

#include "agent/core/cache.h"
#include "ledger/ledger.h"
#include "ledger/time.h"

// Frames that exist from the start.
struct ht_time_markers {
    uint32_t full, truncated, broken, python_jit, not_sampled, collector;
};

extern HT_HIDDEN struct ht_time_markers ht_time_markers;

// A text while it is being put together.
struct ht_time_text {
    uint32_t length;
    char bytes[HT_LEDGER_TEXT_BYTES];
};

// Once in each process. Returns false if there is no memory.
bool ht_time_table_start(void);

// For each recording, while nothing else uses the table.
void ht_time_table_open(struct ht_time_text *scratch);

// Returns 0 when the part is full.
uint32_t ht_time_text(struct ht_time_text *text, size_t length);
uint32_t ht_time_text_copy(struct ht_time_text *scratch, const void *bytes, size_t length);

// Returns ht_time_markers.full when the part is full.
uint32_t ht_time_frame(struct ht_ledger_frame frame);

uint32_t ht_time_marker(struct ht_time_text *scratch, const char *words);

uint32_t ht_time_frame_without_line(uint32_t frame);

// As ht_node_child. A frame of 0 is left out.
uint32_t ht_time_node(uint32_t parent, uint32_t frame);

// The time is never lost: when the part is full, it goes to the stack [ledger full].
void ht_time_add(struct ht_time_key key, int64_t ns, int64_t samples);

// What is known of code, by its address. One cache serves all kinds of key.
extern HT_HIDDEN struct ht_cache ht_time_cache;
