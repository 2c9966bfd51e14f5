#include "agent/store/stack_table.h"

#include "agent/core/lock.h"

struct ht_markers ht_markers;
struct ht_index ht_node_index;

static struct ht_index text_index, frame_index;
static uint32_t newest_node; // Under the lock.

struct text_key {
    const void *bytes;
    size_t length;
};

static bool text_matches(uint32_t id, const void *key) {
    const struct ht_ledger_text *text = ht_ledger_record(id);
    const struct text_key *wanted = key;
    return text->length == wanted->length && memcmp(text->bytes, wanted->bytes, wanted->length) == 0;
}

static uint64_t text_hash(uint32_t id) {
    const struct ht_ledger_text *text = ht_ledger_record(id);
    return ht_hash_bytes(text->bytes, ht_min(text->length, (uint32_t)HT_LEDGER_TEXT_BYTES));
}

uint32_t ht_text_intern(const void *bytes, size_t length) {
    struct text_key key = {bytes, ht_min(length, (size_t)HT_LEDGER_TEXT_BYTES)};
    uint32_t id = ht_index_find(&text_index, ht_hash_bytes(bytes, key.length), text_matches, &key);
    if (id)
        return id;
    id = ht_ledger_take_record(sizeof(struct ht_ledger_text) + key.length, HT_ROOM_NEW_STACK);
    if (id) {
        struct ht_ledger_text *text = ht_ledger_record(id);
        text->length = (uint32_t)key.length;
        memcpy(text->bytes, bytes, key.length);
        ht_index_add(&text_index, id, text_hash);
    }
    return id;
}

static bool frame_matches(uint32_t id, const void *key) {
    return memcmp(ht_ledger_record(id), key, sizeof(struct ht_ledger_frame)) == 0;
}

static uint64_t frame_hash(uint32_t id) {
    return ht_hash_bytes(ht_ledger_record(id), sizeof(struct ht_ledger_frame));
}

uint32_t ht_frame_intern(struct ht_ledger_frame frame) {
    uint32_t id = ht_index_find(&frame_index, ht_hash_bytes(&frame, sizeof frame), frame_matches, &frame);
    if (id)
        return id;
    id = ht_ledger_take_record(sizeof frame, HT_ROOM_NEW_STACK);
    if (!id)
        return ht_markers.full;
    *(struct ht_ledger_frame *)ht_ledger_record(id) = frame;
    ht_index_add(&frame_index, id, frame_hash);
    return id;
}

static uint64_t node_hash(uint32_t id) {
    return ht_hash_word(ht_node_key(id));
}

static uint32_t find_or_add_node(uint32_t parent, uint32_t frame, enum ht_room kind) {
    // The newest node has no children.
    uint32_t id = parent && parent == newest_node ? 0 : ht_node_find(parent, frame);
    if (id)
        return id;
    id = ht_ledger_take_node(kind);
    if (!id)
        return 0;
    HT_ASSERT(parent < id);
    newest_node = id;
    ht_release(*(uint64_t *)ht_ledger_record(id), ht_pair(frame, parent)); // With the acquire in ht_node_key.
    if (id != parent + 1)
        ht_index_add(&ht_node_index, id, node_hash);
    return id;
}

_Static_assert(offsetof(struct ht_ledger_node, parent) == 0 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a node is its own key");

static bool is_full_node(uint32_t id) {
    return id && ht_node_key(id) >> 32 == ht_markers.full;
}

uint32_t ht_node_full_under(uint32_t caller, enum ht_room kind) {
    return is_full_node(caller) ? caller : find_or_add_node(caller, ht_markers.full, kind);
}

uint32_t ht_node_intern(uint32_t parent, uint32_t frame) {
    if (is_full_node(parent))
        return parent;
    uint32_t node = find_or_add_node(parent, frame, HT_ROOM_NEW_STACK);
    for (; !node && parent; parent = ht_node_parent(parent))
        node = ht_node_full_under(parent, HT_ROOM_FULL_STACK);
    return node ? node : ht_markers.full_node;
}

uint32_t ht_node_child(uint32_t parent, uint32_t frame) {
    uint32_t node = ht_node_find(parent, frame);
    if (node || !ht_lock())
        return node ? node : ht_markers.full_node;
    node = ht_node_intern(parent, frame);
    ht_unlock();
    return node;
}

bool ht_node_exists(uint32_t id) {
    while (ht_ledger_has_record(id) && ht_node_parent(id) == id - 1)
        id--;
    if (!ht_ledger_has_record(id))
        return false;
    uint64_t key = ht_node_key(id);
    return ht_index_find(&ht_node_index, ht_hash_word(key), ht_node_matches, &key) == id;
}

uint32_t ht_marker_intern(const char *words) {
    return ht_frame_intern((struct ht_ledger_frame){HT_FRAME_MARKER, .name = ht_text_intern(words, strlen(words))});
}

bool ht_stack_table_start(void) {
    newest_node = 0;
    uint32_t limit = ht_ledger_id_limit();
    if (!ht_index_init(&text_index, limit) || !ht_index_init(&frame_index, limit) ||
        !ht_index_init(&ht_node_index, limit))
        return false;
    ht_markers = (struct ht_markers){.full = ht_marker_intern("[ledger full]"),
                                     .truncated = ht_marker_intern("[truncated]"),
                                     .thread_start = ht_marker_intern("[new thread]"),
                                     .unknown_code = ht_marker_intern("[unknown code]")};
    ht_markers.full_node = find_or_add_node(0, ht_markers.full, HT_ROOM_GUARANTEED);
    ht_markers.unsampled_node = find_or_add_node(0, ht_marker_intern("[not sampled]"), HT_ROOM_GUARANTEED);
    ht_markers.off_node = find_or_add_node(0, ht_marker_intern("[stacks off]"), HT_ROOM_GUARANTEED);
    return true;
}
