#include "symbols/perf_map.h"

#define MOST_HELD_BYTES (64 * HT_MIB)
#define MOST_FUNCTION_BYTES (16 * HT_MIB)
#define MOST_BYTES_AT_ONCE (256 * HT_MIB)
#define PIECE_BYTES (256 * HT_KIB)

enum { BUCKET_BITS = 14, LONGEST_NAME = 1024 };

// A function has one for each bucket that it touches.
struct ht_perf_entry {
    uint64_t start;
    uint32_t size, name;
    uint32_t older; // In the same bucket, as an index plus 1.
};

static void forget_entries(struct ht_perf_map *map) {
    map->names.count = map->entries.count = 0;
    ht_map_free(&map->newest_entries);
}

void ht_perf_map_free(struct ht_perf_map *map) {
    ht_map_free(&map->newest_entries);
    ht_vector_free(&map->last_line);
    ht_vector_free(&map->names);
    ht_vector_free(&map->entries);
    *map = (struct ht_perf_map){0};
}

static void add_line(struct ht_perf_map *map, const char *line) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16), size = strtoull(rest, &rest, 16);
    if (!size || size > MOST_FUNCTION_BYTES || start + size < start || *rest != ' ')
        return;
    // An entry may have a slot in the index to itself.
    if (map->names.count + 2 * map->entries.count * sizeof *map->entries.items > MOST_HELD_BYTES)
        forget_entries(map);
    uint32_t name = (uint32_t)map->names.count;
    rest += strspn(rest, " ");
    ht_put_bytes(&map->names, rest, strnlen(rest, LONGEST_NAME));
    ht_vector_push(&map->names, 0);
    for (uint64_t bucket = start >> BUCKET_BITS; bucket <= (start + size - 1) >> BUCKET_BITS; bucket++) {
        uint32_t *newest = ht_map_insert(&map->newest_entries, bucket);
        size_t index = ht_vector_push(&map->entries, (struct ht_perf_entry){start, (uint32_t)size, name, *newest});
        *newest = (uint32_t)index + 1;
    }
}

static bool has_only_grown(const struct ht_perf_map *map, int fd, char *room) {
    size_t length = map->last_line.count;
    return !length || (pread(fd, room, length, (off_t)(map->read_bytes - length)) == (ssize_t)length &&
                       memcmp(room, map->last_line.items, length) == 0);
}

// Returns false at the end of the file's whole lines.
static bool read_piece(struct ht_perf_map *map, int fd, char *piece) {
    ssize_t length = pread(fd, piece, PIECE_BYTES, (off_t)map->read_bytes);
    char *end = length > 0 ? memrchr(piece, '\n', (size_t)length) : NULL;
    if (!end && length != PIECE_BYTES)
        return false;
    map->last_line.count = 0;
    map->read_bytes += end ? (size_t)(end + 1 - piece) : PIECE_BYTES;
    for (char *line = piece, *newline; end && line <= end; line = newline + 1) {
        newline = memchr(line, '\n', (size_t)(end + 1 - line));
        if (newline == end)
            ht_put_bytes(&map->last_line, line, (size_t)(end + 1 - line));
        *newline = '\0';
        add_line(map, line);
    }
    return true;
}

bool ht_perf_map_update(struct ht_perf_map *map, int fd) {
    ht_auto_free char *piece = ht_reallocate(NULL, PIECE_BYTES, 1);
    if (!has_only_grown(map, fd, piece))
        ht_perf_map_free(map);
    uint64_t before = map->read_bytes;
    while (map->read_bytes - before < MOST_BYTES_AT_ONCE && read_piece(map, fd, piece))
        continue;
    return map->read_bytes > before;
}

const char *ht_perf_map_find(const struct ht_perf_map *map, uint64_t address) {
    for (uint32_t id = ht_map_get(&map->newest_entries, address >> BUCKET_BITS); id;) {
        const struct ht_perf_entry *entry = &map->entries.items[id - 1];
        if (address - entry->start < entry->size)
            return (const char *)map->names.items + entry->name;
        id = entry->older;
    }
    return NULL;
}
