// Copies the stacks and thread names of one ledger into the capture. Any byte of the ledger may be garbage.
#pragma once

#include "ledger/ledger.h"
#include "names/interner.h"

// The part of a ledger that may be read. It covers the header and the dirty map at least.
struct ht_ledger_memory {
    struct ht_ledger_header *header;
    uint64_t records_offset, used_bytes;
};

// Copies a record that lies within the ledger's records, or returns false.
bool ht_ledger_copy(const struct ht_ledger_memory *memory, uint64_t offset, void *copy, size_t size);

// NULL unless the bytes lie among the records. They may change at any time.
const void *ht_ledger_bytes_at(const struct ht_ledger_memory *memory, uint64_t offset, size_t size);

// Copies a text and a zero byte, and returns the text's length. One that makes no sense or does not fit is empty.
size_t ht_ledger_copy_text(const struct ht_ledger_memory *memory, uint32_t id, char *text, size_t capacity);

struct ht_ledger_stacks {
    struct ht_interner *interner;
    const struct ht_ledger_memory *memory;
    int pid;
    int64_t loaded_ns;             // See ht_proc_load_time.
    struct ht_map strings, frames; // From the ledger's ids to the capture's.
    HT_VECTOR(uint32_t *) nodes;   // From the ledger's ids to the capture's plus 1, in pages that are made as needed.
    uint64_t text_bytes;
    uint32_t newest_cell;
    HT_VECTOR(struct ht_ledger_link) unknown;
    HT_VECTOR(struct ht_known_slot) slots;
};

void ht_ledger_stacks_deinit(struct ht_ledger_stacks *stacks);

// The capture's node. A part of the stack that makes no sense is left out.
uint32_t ht_ledger_stacks_node(struct ht_ledger_stacks *stacks, uint32_t ledger_node);

// The capture's thread for a slot below HT_LEDGER_SLOTS.
uint32_t ht_ledger_stacks_thread(struct ht_ledger_stacks *stacks, uint16_t slot);

void ht_ledger_stacks_renumber(struct ht_ledger_stacks *stacks, const struct ht_renumbering *renumbering);

// Reads the names of threads and of notebooks' cells.
void ht_ledger_stacks_update_names(struct ht_ledger_stacks *stacks, bool is_final);
