#include "capture/event_batch.h"

#include "base/clock.h"
#include "base/hash.h"

enum { COLUMN_HEADS, COLUMN_DISTANCES, COLUMN_ADDRESSES, COLUMN_TIMES, COLUMN_COUNT };

// The first number of an event.
enum {
    KIND_MASK = 3,
    REUSES_ADDRESS = 4, // That of an earlier event.
    REUSES_BLOCK = 8,   // That event's row and size too.
    CHANGES_THREAD = 16,
    HEAD_LIMIT = 32,
};

_Static_assert(HT_EVENT_ALLOCATE == 0 && HT_EVENT_FREE == 1 && HT_EVENT_RESTORE == 2 && HT_EVENT_END == 3 &&
                   HT_EVENT_KIND_COUNT == KIND_MASK + 1,
               "the kinds are stored in captures");

enum { HINT_BITS = 16, LANE_BYTES = 16, LANES = 34 };

// What an event is stored relative to.
struct context {
    int64_t time_us;
    uint32_t thread;
    uint64_t addresses[2][LANES];
};

// Allocators keep blocks of like size together, so a new address is stored minus the last of its kind and size.
static uint64_t *lane_of(struct context *context, const struct ht_event *event) {
    uint64_t lane = (ht_min(event->size, (LANES - 1) * LANE_BYTES) + LANE_BYTES - 1) / LANE_BYTES;
    return &context->addresses[event->kind != HT_EVENT_ALLOCATE][lane];
}

void ht_batch_encoder_deinit(struct ht_batch_encoder *encoder) {
    ht_vector_free(&encoder->columns);
    free(encoder->last_events);
}

// The last event before this one that had its address, or NULL.
static const struct ht_event *find_earlier(uint16_t *hints, const struct ht_event *first,
                                           const struct ht_event *event) {
    uint16_t *hint = &hints[ht_hash_word(event->address) >> (64 - HINT_BITS)], index = *hint;
    *hint = (uint16_t)(event - first);
    return index < *hint && first[index].address == event->address ? &first[index] : NULL;
}

HT_INLINE void put_event(uint8_t **columns, struct context *context, const struct ht_event *event,
                         const struct ht_event *earlier) {
    bool reuses_block = earlier && earlier->row == event->row && earlier->size == event->size;
    bool changes_thread = event->thread != context->thread;
    uint8_t **heads = &columns[COLUMN_HEADS];
    ht_store_varint(heads, event->kind | (earlier ? REUSES_ADDRESS : 0) | (reuses_block ? REUSES_BLOCK : 0) |
                               (changes_thread ? CHANGES_THREAD : 0));
    if (changes_thread)
        ht_store_varint(heads, event->thread);
    if (!reuses_block) {
        ht_store_varint(heads, event->row);
        ht_store_varint(heads, event->size);
    }
    if (earlier) {
        ht_store_varint(&columns[COLUMN_DISTANCES], (uint64_t)(event - earlier));
    } else {
        uint64_t *lane = lane_of(context, event), step = event->address - *lane;
        ht_store_varint(&columns[COLUMN_ADDRESSES], ht_zigzag((int64_t)step));
        *lane = event->address;
    }
    int64_t time_us = event->time_ns / HT_MICROSECOND;
    ht_store_varint(&columns[COLUMN_TIMES], (uint64_t)(time_us - context->time_us));
    context->time_us = time_us;
    context->thread = event->thread;
}

void ht_batch_encode(struct ht_batch_encoder *encoder, const ht_events *events, ht_buffer *out) {
    HT_ASSERT(events->count && events->count <= HT_BATCH_MAX_EVENTS);
    enum { MOST_NUMBERS_IN_A_COLUMN = 4 };
    if (!encoder->last_events)
        encoder->last_events = ht_new(uint16_t, 1 << HINT_BITS);
    size_t room = events->count * MOST_NUMBERS_IN_A_COLUMN * HT_VARINT_MAX_BYTES;
    ht_vector_reserve(&encoder->columns, COLUMN_COUNT * room);
    uint8_t *start = encoder->columns.items;
    uint8_t *columns[COLUMN_COUNT] = {start, start + room, start + 2 * room, start + 3 * room};
    uint16_t *hints = encoder->last_events;
    struct context context = {0};
    for (const struct ht_event *first = events->items, *event = first, *end = first + events->count; event < end;
         event++)
        put_event(columns, &context, event, find_earlier(hints, first, event));
    ht_put_varint(out, events->items[0].image);
    ht_put_varint(out, events->count);
    for (size_t column = 0; column < COLUMN_COUNT; column++, start += room)
        ht_put_run(out, start, (size_t)(columns[column] - start));
}

// Any id that is too large for its field is too large for its table.
static uint32_t get_id(struct ht_cursor *cursor) {
    uint64_t id = ht_get_varint(cursor);
    return (uint32_t)ht_min(id, UINT32_MAX);
}

static bool get_event(struct ht_cursor *columns, struct context *context, struct ht_event *event, size_t index) {
    struct ht_cursor *heads = &columns[COLUMN_HEADS];
    uint64_t head = ht_get_varint(heads);
    uint64_t distance = head & REUSES_ADDRESS ? ht_get_varint(&columns[COLUMN_DISTANCES]) : 0;
    uint64_t step_us = ht_get_varint(&columns[COLUMN_TIMES]);
    if (head >= HEAD_LIMIT || distance > index || (head & (REUSES_ADDRESS | REUSES_BLOCK) && !distance) ||
        step_us > (uint64_t)(INT64_MAX / HT_MICROSECOND - context->time_us))
        return false;
    const struct ht_event *earlier = event - distance;
    context->time_us += (int64_t)step_us;
    context->thread = head & CHANGES_THREAD ? get_id(heads) : context->thread;
    event->time_ns = context->time_us * HT_MICROSECOND;
    event->thread = context->thread;
    event->kind = head & KIND_MASK;
    event->row = head & REUSES_BLOCK ? earlier->row : get_id(heads);
    event->size = head & REUSES_BLOCK ? earlier->size : ht_get_varint(heads);
    if (distance)
        event->address = earlier->address;
    else
        event->address = *lane_of(context, event) += (uint64_t)ht_get_signed(&columns[COLUMN_ADDRESSES]);
    return true;
}

bool ht_batch_decode(struct ht_cursor payload, const struct ht_capture *capture, ht_events *events) {
    uint32_t image = get_id(&payload), count = get_id(&payload);
    struct ht_cursor columns[COLUMN_COUNT];
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        columns[column] = ht_get_run(&payload);
    if (payload.overran || image >= capture->images.count || !count || count > HT_BATCH_MAX_EVENTS ||
        count > ht_cursor_left(&columns[COLUMN_HEADS]))
        return false;
    ht_vector_resize(events, count);
    struct context context = {0};
    for (size_t index = 0; index < count; index++) {
        struct ht_event *event = &events->items[index];
        event->image = image;
        if (!get_event(columns, &context, event, index) || event->row >= capture->rows.count ||
            event->thread >= capture->threads.count)
            return false;
    }
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        if (columns[column].overran)
            return false;
    return true;
}
