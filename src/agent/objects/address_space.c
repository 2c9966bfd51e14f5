#include "agent/objects/address_space.h"

#include <limits.h>

#include "agent/core/system.h"
#include "agent/objects/scratch.h"
#include "base/proc_text.h"

static HT_SCRATCH_ARRAY(struct ht_mapping) mappings;

struct extent {
    uintptr_t start, end;
};

// The private writable ones, with neighbours joined.
static HT_SCRATCH_ARRAY(struct extent) extents;

// As in "7f00-7f80 rw-p 00000000 00:00 0    [heap]".
static bool add_mapping(void *context, const char *line) {
    (void)context;
    struct ht_mapping mapping = {.start = ht_scan_number(&line, 16)};
    line++;
    mapping.end = ht_scan_number(&line, 16);
    if (line[1] != 'r')
        return true;
    mapping.is_writable = line[2] == 'w';
    mapping.is_private = line[4] == 'p';
    mapping.is_anonymous = !strchr(line, '/');
    ht_scratch_push(mappings) = mapping;
    if (!mapping.is_writable || !mapping.is_private)
        return true;
    if (extents.count && extents.items[extents.count - 1].end == mapping.start)
        extents.items[extents.count - 1].end = mapping.end;
    else
        ht_scratch_push(extents) = (struct extent){mapping.start, mapping.end};
    return true;
}

void ht_address_space_read(void) {
    char room[2 * PATH_MAX];
    ht_each_line_of("/proc/self/maps", room, sizeof room, add_mapping, NULL);
}

const struct ht_mapping *ht_mappings(size_t *count) {
    *count = mappings.count;
    return mappings.items;
}

bool ht_can_read(uintptr_t address, size_t size) {
    if (!extents.count)
        return ht_is_readable(address) && ht_is_readable(address + size - ht_min(size, sizeof(uint64_t)));
    const struct extent *extent = extents.items;
    if (address < extent->start || address >= HT_USER_ADDRESS_LIMIT)
        return false;
    for (size_t count = extents.count; count > 1; count -= count / 2)
        extent += extent[count / 2].start <= address ? count / 2 : 0;
    return address < extent->end && size <= extent->end - address;
}
