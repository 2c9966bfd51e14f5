// Two threads may add the same entry at once. The twins have one marker, so the recorder merges them.
#include "agent/stacks/tags.h"

#include <sys/mman.h>

#include "agent/core/system.h"
#include "base/hash.h"

// One key with many values must leave room for the others. The last sets are kept for values that have become [other].
enum { MOST_VALUES = 500, MOST_ORDINARY_TAGS = HT_MOST_TAGS - HT_MOST_TAG_KEYS, MOST_ORDINARY_SETS = 6144 };

struct ht_tags *ht_tags;

struct ht_tags *ht_tags_require(void) {
    struct ht_tags *tags = ht_acquire(ht_tags); // With the exchange below.
    if (tags)
        return tags;
    long mapped = ht_syscall(SYS_mmap, NULL, sizeof *tags, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped < 0)
        return NULL;
    if (ht_compare_exchange(ht_tags, &tags, (struct ht_tags *)mapped))
        return (struct ht_tags *)mapped;
    ht_syscall(SYS_munmap, mapped, sizeof *tags);
    return tags;
}

// Raises a count that stays below `limit`, and returns the new count or 0.
static uint16_t take_id(uint32_t *count, uint32_t limit) { // NOLINT(readability-non-const-parameter): it is written.
    for (uint32_t last = ht_load(*count); last + 1 < limit;)
        if (ht_compare_exchange(*count, &last, last + 1))
            return (uint16_t)(last + 1);
    return 0;
}

// An index is at most half full. The exchange pairs with the acquires in find_tag and find_or_add_set: the entry is
// whole.
// NOLINTNEXTLINE(readability-non-const-parameter)
static uint16_t list(uint16_t *index, size_t size, uint64_t hash, uint16_t id) {
    for (uint16_t none = 0; !ht_compare_exchange(index[hash % size], &none, id); none = 0)
        hash++;
    return id;
}

static uint64_t hash_of(const struct ht_tag *tag) {
    return ht_hash_bytes(tag->marker, strlen(tag->marker));
}

static uint16_t find_tag(const struct ht_tags *tags, const struct ht_tag *wanted) {
    for (uint64_t at = hash_of(wanted);; at++) {
        uint16_t id = ht_acquire(tags->tag_index[at % HT_COUNT(tags->tag_index)]);
        if (!id || strcmp(tags->tags[id].marker, wanted->marker) == 0)
            return id;
    }
}

static uint16_t add_tag(struct ht_tags *tags, const struct ht_tag *tag, uint32_t limit) {
    uint16_t id = take_id(&tags->tag_count, limit);
    if (!id)
        return 0;
    tags->tags[id] = *tag;
    return list(tags->tag_index, HT_COUNT(tags->tag_index), hash_of(tag), id);
}

static void spell(struct ht_tag *tag, const char *key, const char *value) {
    size_t length = strnlen(value, HT_MOST_TAG_VALUE_BYTES);
    while (length && (value[length] & 0xc0) == 0x80) // The cut is within a character.
        length--;
    tag->key_length = (uint8_t)strlen(key);
    char *end = mempcpy(stpcpy(stpcpy(stpcpy(tag->marker, "["), key), "="), value, length);
    memcpy(end, "]", sizeof "]");
}

// A key is known by its tag [other].
static uint16_t other_tag_of(struct ht_tags *tags, const char *key) {
    struct ht_tag tag;
    spell(&tag, key, "[other]");
    uint16_t id = find_tag(tags, &tag), number = id ? 0 : take_id(&tags->key_count, HT_MOST_TAG_KEYS + 1);
    if (!number)
        return id;
    tag.key = (uint8_t)(number - 1);
    return tags->other_tags[tag.key] = add_tag(tags, &tag, HT_MOST_TAGS);
}

uint16_t ht_tag_intern(struct ht_tags *tags, const char *key, const char *value) {
    struct ht_tag tag;
    spell(&tag, key, value);
    uint16_t id = find_tag(tags, &tag), other = id ? 0 : other_tag_of(tags, key);
    if (!other)
        return id;
    tag.key = tags->tags[other].key;
    id = take_id(&tags->value_counts[tag.key], MOST_VALUES + 1) ? add_tag(tags, &tag, MOST_ORDINARY_TAGS) : 0;
    return id ? id : other;
}

static uint16_t find_or_add_set(struct ht_tags *tags, struct ht_tag_set wanted, uint32_t limit) {
    uint64_t hash = ht_hash_mix(ht_pair(wanted.parent, wanted.tag));
    for (uint64_t at = hash;; at++) {
        uint16_t id = ht_acquire(tags->set_index[at % HT_COUNT(tags->set_index)]);
        if (!id)
            break;
        if (tags->sets[id].parent == wanted.parent && tags->sets[id].tag == wanted.tag)
            return id;
    }
    uint16_t id = take_id(&tags->set_count, limit);
    if (!id)
        return 0;
    tags->sets[id] = wanted;
    return list(tags->set_index, HT_COUNT(tags->set_index), hash, id);
}

static uint16_t extended(struct ht_tags *tags, uint16_t set, uint16_t tag) {
    // A tag alone always has room, so that a key of few values outlasts one of many.
    uint16_t id = find_or_add_set(tags, (struct ht_tag_set){set, tag}, set ? MOST_ORDINARY_SETS : HT_MOST_TAG_SETS);
    uint16_t other = tags->other_tags[tags->tags[tag].key];
    id = id || !other ? id : find_or_add_set(tags, (struct ht_tag_set){set, other}, HT_MOST_TAG_SETS);
    return id ? id : set;
}

static uint16_t without(struct ht_tags *tags, uint16_t set, const char *key, size_t key_length) {
    struct ht_tag_list members = ht_tags_in_sets(tags, (union ht_tag_sets){{set}});
    uint16_t rest = 0;
    for (size_t i = 0; i < members.count; i++) {
        const struct ht_tag *member = &tags->tags[members.ids[i]];
        if (member->key_length != key_length || memcmp(member->marker + 1, key, key_length) != 0)
            rest = extended(tags, rest, members.ids[i]);
    }
    return rest;
}

uint16_t ht_tag_set_with(struct ht_tags *tags, uint16_t set, uint16_t tag) {
    return extended(tags, without(tags, set, tags->tags[tag].marker + 1, tags->tags[tag].key_length), tag);
}

uint16_t ht_tag_set_without(struct ht_tags *tags, uint16_t set, const char *key) {
    return without(tags, set, key, strlen(key));
}
