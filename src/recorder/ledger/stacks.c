#include "recorder/ledger/stacks.h"

#include "base/tags.h"
#include "ledger/cells.h"
#include "ledger/frames.h"
#include "symbols/elf_file.h"

struct ht_ledger_link {
    uint32_t node, frame;
};

struct ht_known_slot {
    uint32_t thread, version, renames;
};

const void *ht_ledger_bytes_at(const struct ht_ledger_memory *memory, uint64_t offset, size_t size) {
    bool is_within = offset >= memory->records_offset && offset + size <= memory->used_bytes;
    return is_within ? (const char *)memory->header + offset : NULL;
}

bool ht_ledger_copy(const struct ht_ledger_memory *memory, uint64_t offset, void *copy, size_t size) {
    const void *bytes = ht_ledger_bytes_at(memory, offset, size);
    if (bytes)
        memcpy(copy, bytes, size);
    return bytes;
}

size_t ht_ledger_copy_text(const struct ht_ledger_memory *memory, uint32_t id, char *text, size_t capacity) {
    uint64_t offset = (uint64_t)id * HT_LEDGER_WORD;
    uint32_t length;
    if (!ht_ledger_copy(memory, offset, &length, sizeof length) || length >= capacity ||
        !ht_ledger_copy(memory, offset + sizeof length, text, length))
        length = 0;
    text[length] = '\0';
    return length;
}

void ht_ledger_stacks_deinit(struct ht_ledger_stacks *stacks) {
    ht_map_free(&stacks->strings);
    ht_map_free(&stacks->frames);
    ht_vector_each (page, &stacks->nodes)
        free(*page);
    ht_vector_free(&stacks->nodes);
    ht_vector_free(&stacks->unknown);
    ht_vector_free(&stacks->slots);
}

static size_t copy_text(struct ht_ledger_stacks *stacks, uint32_t id, char text[HT_LEDGER_TEXT_BYTES + 1]) {
    // Real texts do not overlap, so together they are smaller than the ledger.
    size_t room = ht_min(stacks->memory->used_bytes - stacks->text_bytes, (uint64_t)HT_LEDGER_TEXT_BYTES);
    size_t length = ht_ledger_copy_text(stacks->memory, id, text, room + 1);
    stacks->text_bytes += length;
    return length;
}

static uint32_t string_of(struct ht_ledger_stacks *stacks, uint32_t id, bool is_build_id) {
    uint32_t *string = ht_map_insert(&stacks->strings, 2 * (uint64_t)id + is_build_id);
    if (*string)
        return *string - 1;
    char text[HT_LEDGER_TEXT_BYTES + 1];
    size_t length = copy_text(stacks, id, text);
    *string =
        1 + (is_build_id ? ht_interner_string(stacks->interner, ht_build_id_of_bytes((uint8_t *)text, length).text)
                         : ht_interner_bytes(stacks->interner, text, length));
    return *string - 1;
}

static uint32_t frame_of(struct ht_ledger_stacks *stacks, uint32_t id) {
    uint32_t frame = ht_map_get(&stacks->frames, id);
    struct ht_ledger_frame found;
    if (frame || !ht_ledger_copy(stacks->memory, (uint64_t)id * HT_LEDGER_WORD, &found, sizeof found) ||
        found.kind > HT_LEDGER_FRAME_ADDRESS)
        return frame;
    if (found.kind == HT_LEDGER_FRAME_ADDRESS)
        return ht_generated_frame_at(stacks->interner, stacks->pid, ht_generated_frame_address(&found));
    if (found.kind == HT_LEDGER_FRAME_SYMBOL) {
        char symbol[HT_LEDGER_TEXT_BYTES + 1];
        copy_text(stacks, found.name, symbol);
        frame = ht_generated_frame_named(stacks->interner, symbol);
        return *ht_map_insert(&stacks->frames, id) = frame;
    }
    char marker[HT_TAG_MARKER_BYTES];
    if (found.kind == HT_FRAME_MARKER && ht_ledger_copy_text(stacks->memory, found.name, marker, sizeof marker) &&
        ht_marker_key_length(marker)) {
        frame = ht_interner_tag_frame(stacks->interner, marker);
        return *ht_map_insert(&stacks->frames, id) = frame;
    }
    uint32_t name = string_of(stacks, found.name, found.kind == HT_FRAME_NATIVE),
             place = string_of(stacks, found.file, false);
    if (found.kind == HT_FRAME_NATIVE) {
        struct ht_frame native = {HT_FRAME_NATIVE, .module = place, .build_id = name, .address = found.position};
        frame = ht_interner_native_frame(stacks->interner, native, stacks->pid);
    } else if (found.kind != HT_FRAME_MARKER) {
        struct ht_symbol symbol = {name, place, found.position,
                                   .is_coroutine = found.kind == HT_LEDGER_FRAME_COROUTINE};
        frame = ht_interner_python_frame(stacks->interner, symbol, stacks->loaded_ns);
    } else {
        frame = ht_interner_named_frame(stacks->interner, found.kind, (struct ht_symbol){name, place, found.position});
    }
    return *ht_map_insert(&stacks->frames, id) = frame;
}

// For an id that lies within the ledger's records.
static uint32_t *known_node(struct ht_ledger_stacks *stacks, uint32_t id) {
    enum { PAGE = 1024 };
    size_t index = id - stacks->memory->records_offset / HT_LEDGER_WORD;
    if (index / PAGE >= stacks->nodes.count)
        ht_vector_resize(&stacks->nodes, index / PAGE + 1);
    uint32_t **page = &stacks->nodes.items[index / PAGE];
    *page = *page ? *page : ht_new(uint32_t, PAGE);
    return *page + index % PAGE;
}

uint32_t ht_ledger_stacks_node(struct ht_ledger_stacks *stacks, uint32_t ledger_node) {
    uint32_t known = 0;
    struct ht_ledger_node found;
    for (uint32_t id = ledger_node;
         ht_ledger_copy(stacks->memory, (uint64_t)id * HT_LEDGER_WORD, &found, sizeof found);) {
        known = *known_node(stacks, id);
        if (known)
            break;
        ht_vector_push(&stacks->unknown, (struct ht_ledger_link){id, found.frame});
        id = found.parent < id ? found.parent : 0;
    }
    uint32_t node = known ? known - 1 : 0;
    while (stacks->unknown.count) {
        struct ht_ledger_link link = stacks->unknown.items[--stacks->unknown.count];
        uint32_t frame = frame_of(stacks, link.frame);
        node = frame ? ht_interner_node(stacks->interner, node, frame) : node;
        *known_node(stacks, link.node) = node + 1;
    }
    return node;
}

static void read_name(struct ht_ledger_stacks *stacks, size_t slot) {
    struct ht_known_slot *known = &stacks->slots.items[slot];
    const struct ht_ledger_slot *entry = &stacks->memory->header->slots[slot];
    // Acquire, with the agent's raising of `version` after it writes a name: the name is at least that new.
    known->version = ht_acquire(entry->version);
    char name[HT_THREAD_NAME_BYTES];
    memcpy(name, entry->name, sizeof name);
    stacks->interner->capture->threads.items[known->thread].name =
        ht_interner_bytes(stacks->interner, name, sizeof name);
    ht_writer_touch(stacks->interner->writer, HT_TABLE_THREADS, known->thread);
}

uint32_t ht_ledger_stacks_thread(struct ht_ledger_stacks *stacks, uint16_t slot) {
    HT_ASSERT(slot < HT_LEDGER_SLOTS);
    if (slot >= stacks->slots.count)
        ht_vector_resize(&stacks->slots, (size_t)slot + 1);
    struct ht_known_slot *known = &stacks->slots.items[slot];
    if (!known->thread) {
        known->thread = (uint32_t)ht_vector_push(&stacks->interner->capture->threads, (struct ht_capture_thread){0});
        read_name(stacks, slot);
    }
    return known->thread;
}

void ht_ledger_stacks_renumber(struct ht_ledger_stacks *stacks, const struct ht_renumbering *renumbering) {
    ht_vector_each (slot, &stacks->slots)
        ht_renumber(renumbering, HT_TABLE_THREADS, &slot->thread);
    // A string that no frame has may have been dropped.
    ht_map_free(&stacks->strings);
    stacks->text_bytes = 0;
}

static void read_cell(struct ht_ledger_stacks *stacks, uint64_t offset) {
    struct ht_ledger_cell cell;
    char text[HT_LEDGER_TEXT_BYTES + 1];
    if (!ht_ledger_copy(stacks->memory, offset, &cell, sizeof cell))
        return;
    ht_ledger_copy_text(stacks->memory, cell.file, text, sizeof text);
    bool wants_line = ht_notebook_add_cell(stacks->interner, text, cell.number);
    for (uint32_t i = 0, line;
         wants_line && i < ht_min(cell.line_count, (uint32_t)HT_CELL_LINES) &&
         ht_ledger_copy(stacks->memory, offset + sizeof cell + i * sizeof line, &line, sizeof line);
         i++) {
        ht_ledger_copy_text(stacks->memory, line, text, sizeof text);
        wants_line = ht_notebook_add_line(&stacks->interner->notebook, text);
    }
}

static void read_new_cells(struct ht_ledger_stacks *stacks) {
    ht_auto_vector ht_ids unread = {0};
    struct ht_ledger_cell cell;
    // Acquire, with the release of `cells` in the agent's python_cells.c: the cell and its texts are whole.
    for (uint32_t id = ht_acquire(stacks->memory->header->cells);
         id > stacks->newest_cell && ht_ledger_copy(stacks->memory, (uint64_t)id * HT_LEDGER_WORD, &cell, sizeof cell);
         id = cell.previous < id ? cell.previous : 0)
        ht_vector_push(&unread, id);
    stacks->newest_cell = unread.count ? unread.items[0] : stacks->newest_cell;
    while (unread.count)
        read_cell(stacks, (uint64_t)unread.items[--unread.count] * HT_LEDGER_WORD);
}

void ht_ledger_stacks_update_names(struct ht_ledger_stacks *stacks, bool is_final) {
    read_new_cells(stacks);
    // A thread that takes a new name for each request would otherwise add strings without end.
    enum { MOST_RENAMES = 16 };
    for (size_t slot = 0; slot < stacks->slots.count; slot++) {
        struct ht_known_slot *known = &stacks->slots.items[slot];
        if (known->thread && (is_final || known->renames < MOST_RENAMES) &&
            known->version != ht_load(stacks->memory->header->slots[slot].version)) {
            known->renames++;
            read_name(stacks, slot);
        }
    }
}
