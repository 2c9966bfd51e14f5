#include "agent/time/table.h"

#include "base/tally.h"
#include "ledger/frames.h"

#include <string.h>

#include "agent/core/pages.h"
#include "agent/store/ledger_file.h"
#include "base/hash.h"

// The first records go in a small table of buckets, so that a short run touches few pages, and the rest in a large one.
enum { SMALL_BITS = 11, LARGE_BITS = 17, SMALL_WORDS = 8 << SMALL_BITS, LONGEST_CHAIN = 256 };

#define BUCKETS_BYTES ((sizeof(uint32_t) << SMALL_BITS) + (sizeof(uint32_t) << LARGE_BITS))

struct ht_time_markers ht_time_markers;
struct ht_cache ht_time_cache;

// A hash set that only grows. Two threads may add the same key at once, and the recorder then merges the two.
// Offsets are in words, and are kept here because a stray write could change what is in the ledger.
static struct set {
    uint32_t *buckets;
    uint32_t start, used, end;
    uint32_t reserve_start; // What lies beyond is kept for stacks that end at [ledger full].
} records, rows;

static uint32_t full_node, full_row;

static void *at(uint32_t id) {
    return (char *)ht_ledger.time + (size_t)id * HT_LEDGER_WORD;
}

static uint32_t words_in(size_t bytes) {
    return (uint32_t)(ht_round_up(bytes, HT_LEDGER_WORD) / HT_LEDGER_WORD);
}

// Not memcpy and memcmp: in a program that is built with ThreadSanitizer, those would take our sharing for its races.
static void copy(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ht_store(((char *)to)[i], ((const char *)from)[i]);
}

static bool are_equal(const void *shared, const void *own, size_t size) {
    size_t same = 0;
    while (same < size && ht_load(((const char *)shared)[same]) == ((const char *)own)[same])
        same++;
    return same == size;
}

static uint32_t find(const struct set *set, uint32_t id, const void *key, size_t key_bytes) {
    for (unsigned steps = 0; id > set->start && id <= set->end && steps < LONGEST_CHAIN; steps++) {
        const struct ht_time_link *link = at(id - 1);
        if (link->key_bytes == key_bytes && id + words_in(key_bytes) <= set->end && are_equal(at(id), key, key_bytes))
            return id;
        id = link->next;
    }
    return 0;
}

// Returns the id of the key, which `value_bytes` follow, or 0 if there is no room.
static uint32_t intern(struct set *set, const void *key, size_t key_bytes, size_t value_bytes, bool may_use_reserve) {
    uint64_t hash = ht_hash_bytes(key, key_bytes);
    uint32_t *bucket = &set->buckets[hash >> (64 - SMALL_BITS)];
    uint32_t id = find(set, ht_acquire(*bucket), key, key_bytes);
    if (!id && ht_load(set->used) - set->start > SMALL_WORDS) {
        bucket = &set->buckets[(1 << SMALL_BITS) + (hash >> (64 - LARGE_BITS))];
        id = find(set, ht_acquire(*bucket), key, key_bytes);
    }
    if (id)
        return id + words_in(key_bytes + value_bytes) <= set->end ? id : 0;
    uint32_t words = 1 + words_in(key_bytes + value_bytes), used = ht_load(set->used);
    do {
        if (used + words > (may_use_reserve ? set->end : set->reserve_start)) {
            ht_ledger_note(HT_NOTE_FULL);
            return 0;
        }
    } while (!ht_compare_exchange(set->used, &used, used + words));
    struct ht_time_link *link = at(used);
    id = used + 1;
    copy(at(id), key, key_bytes);
    link->key_bytes = (uint32_t)key_bytes;
    uint32_t next = ht_load(*bucket);
    // Release, with the acquires of the buckets above: whoever finds the id sees the record.
    do
        link->next = next;
    while (!ht_compare_exchange(*bucket, &next, id));
    return id;
}

uint32_t ht_time_text(struct ht_time_text *text, size_t length) {
    text->length = (uint32_t)length;
    return intern(&records, text, sizeof text->length + length, 0, false);
}

uint32_t ht_time_text_copy(struct ht_time_text *scratch, const void *bytes, size_t length) {
    length = ht_min(length, sizeof scratch->bytes);
    copy(scratch->bytes, bytes, length);
    return ht_time_text(scratch, length);
}

uint32_t ht_time_frame(struct ht_ledger_frame frame) {
    bool has_texts = frame.kind == HT_FRAME_NATIVE ? frame.file : frame.name || frame.kind == HT_LEDGER_FRAME_ADDRESS;
    uint32_t id = has_texts ? intern(&records, &frame, sizeof frame, 0, false) : 0;
    return id ? id : ht_time_markers.full;
}

uint32_t ht_time_frame_without_line(uint32_t frame) {
    struct ht_ledger_frame copy = *(const struct ht_ledger_frame *)at(frame);
    copy.position = 0;
    return ht_time_frame(copy);
}

uint32_t ht_time_node(uint32_t parent, uint32_t frame) {
    if (!frame || (parent && ((const struct ht_ledger_node *)at(parent))->frame == ht_time_markers.full))
        return parent;
    struct ht_ledger_node node = {parent, frame};
    uint32_t id = intern(&records, &node, sizeof node, 0, false);
    node.frame = ht_time_markers.full;
    id = id ? id : intern(&records, &node, sizeof node, 0, true);
    return id ? id : full_node;
}

static uint32_t row_for(struct ht_time_key key, bool may_use_reserve) {
    return intern(&rows, &key, sizeof key, sizeof(struct ht_time_row) - offsetof(struct ht_time_row, ns),
                  may_use_reserve);
}

void ht_time_add(struct ht_time_key key, int64_t ns, int64_t samples) {
    uint32_t id = row_for(key, false);
    id = id ? id : row_for((struct ht_time_key){full_node, .slot = key.slot, .is_python = key.is_python}, true);
    id = id ? id : full_row;
    struct ht_time_row *row = at(id - 1);
    ht_add(row->samples, samples);
    ht_add(row->ns, ns);
    struct ht_time_header *header = ht_ledger.time;
    uint32_t group = (id - 1 - rows.start) / words_in(sizeof *row) / HT_TIME_ROWS_PER_GROUP;
    uint32_t count = ht_load(header->group_count);
    while (count <= group && !ht_compare_exchange(header->group_count, &count, group + 1))
        continue;
    ht_release(header->dirty[group], 1); // With the acquires in recorder/ledger/time.c.
}

bool ht_time_table_start(void) {
    records = (struct set){ht_pages_take_returnable(BUCKETS_BYTES)};
    rows = (struct set){ht_pages_take_returnable(BUCKETS_BYTES)};
    return records.buckets && rows.buckets;
}

static void open_set(struct set *set, uint64_t start_bytes, uint64_t end_bytes) {
    if (set->used)
        ht_pages_clear(set->buckets, BUCKETS_BYTES);
    uint32_t start = words_in(start_bytes), end = words_in(end_bytes);
    *set = (struct set){set->buckets, start, start, end, end - (end - start) / 8};
}

uint32_t ht_time_marker(struct ht_time_text *scratch, const char *words) {
    return ht_time_frame((struct ht_ledger_frame){HT_FRAME_MARKER, ht_time_text_copy(scratch, words, strlen(words))});
}

void ht_time_table_open(struct ht_time_text *scratch) {
    uint64_t bytes = ht_ledger.time_bytes;
    open_set(&records, ht_time_records_offset(bytes), ht_time_rows_offset(bytes));
    open_set(&rows, ht_time_rows_offset(bytes), bytes);
    ht_time_markers = (struct ht_time_markers){.full = ht_time_marker(scratch, "[ledger full]"),
                                               .truncated = ht_time_marker(scratch, "[truncated]"),
                                               .broken = ht_time_marker(scratch, "[broken stack]"),
                                               .python_jit = ht_time_marker(scratch, HT_PYTHON_JIT),
                                               .not_sampled = ht_time_marker(scratch, "[not sampled]"),
                                               .collector = ht_time_marker(scratch, HT_COLLECTOR_MARKER)};
    full_node = ht_time_node(0, ht_time_markers.full);
    full_row = row_for((struct ht_time_key){full_node}, true);
}
