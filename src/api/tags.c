// The calls for tags. They take no lock and make no block, so they need no guard.
#include "agent/stacks/work.h"
#include "api/api.h"

// For the Python package, which ships with this library and keeps its sets in a ContextVar. The first returns the
// array in which the package counts each tag's entries, or NULL. The second returns the set that has the tag too, with
// the tag's id in the upper half, or 0 where heaptide_set_tag would fail.
// NOLINTBEGIN(misc-use-internal-linkage)
HEAPTIDE_API uint64_t *heaptide_python_tags(const void *variable, int64_t hash);
HEAPTIDE_API uint32_t heaptide_python_tag(uint32_t set, const char *key, const char *value);
// NOLINTEND(misc-use-internal-linkage)

static bool is_key(const char *key) {
    size_t length = key ? ht_tag_key_length(key) : 0;
    return length && length <= HT_MOST_TAG_KEY_BYTES && !key[length];
}

static struct ht_tags *use_tags(void) {
    if (!ht_load(ht_python.has_work))
        ht_store(ht_python.has_work, true);
    return ht_tags_require();
}

bool heaptide_set_tag(const char *key, const char *value) {
    HT_DEFER(heaptide_set_tag, key, value);
    struct ht_tags *tags = is_key(key) ? use_tags() : NULL;
    uint16_t tag = tags && value ? ht_tag_intern(tags, key, value) : 0;
    if (!tags || (value && !tag))
        return false;
    uint16_t set = ht_own_work.native_tags;
    ht_store(ht_own_work.native_tags, value ? ht_tag_set_with(tags, set, tag) : ht_tag_set_without(tags, set, key));
    if (tag)
        ht_add(tags->entries[tag], 1);
    return true;
}

heaptide_tags_id heaptide_save_tags(void) {
    HT_DEFER(heaptide_save_tags, );
    return ht_own_work.native_tags;
}

void heaptide_restore_tags(heaptide_tags_id set) {
    HT_DEFER(heaptide_restore_tags, set);
    const struct ht_tags *tags = ht_acquire(ht_tags); // With the exchange in ht_tags_require.
    ht_store(ht_own_work.native_tags, tags && set <= ht_load(tags->set_count) ? (uint16_t)set : 0);
}

uint64_t *heaptide_python_tags(const void *variable, int64_t hash) {
    HT_DEFER(heaptide_python_tags, variable, hash);
    struct ht_tags *tags = use_tags();
    if (!tags)
        return NULL;
    // As CPython's trie folds a hash. No context has the variable yet, so a reader finds nothing with either half.
    uint32_t folded = (uint32_t)hash ^ (uint32_t)((uint64_t)hash >> 32);
    ht_store(tags->variable_hash, folded == UINT32_MAX ? folded - 1 : folded);
    ht_store(tags->variable, variable);
    return tags->entries;
}

uint32_t heaptide_python_tag(uint32_t set, const char *key, const char *value) {
    HT_DEFER(heaptide_python_tag, set, key, value);
    struct ht_tags *tags = is_key(key) ? use_tags() : NULL;
    uint16_t tag = tags ? ht_tag_intern(tags, key, value) : 0;
    return tag ? (uint32_t)tag << 16 | ht_tag_set_with(tags, (uint16_t)set, tag) : 0;
}
