#include "agent/objects/address_space.h"

#include <fcntl.h>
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

// The first that ends above the address.
static const struct ht_mapping *mapping_from(uintptr_t address) {
    const struct ht_mapping *mapping = mappings.items;
    for (size_t count = mappings.count; count; count /= 2) {
        if (mapping[count / 2].end <= address) {
            mapping += count / 2 + 1;
            count--;
        }
    }
    return mapping;
}

const struct ht_mapping *ht_mapping_at(uintptr_t address) {
    const struct ht_mapping *mapping = mapping_from(address);
    return mapping < mappings.items + mappings.count && mapping->start <= address ? mapping : NULL;
}

static void each_readable_word(uintptr_t start, uintptr_t end, void visit(const uintptr_t *address)) {
    for (const uintptr_t *word = (const uintptr_t *)ht_round_up(start, sizeof *word); (uintptr_t)(word + 1) <= end;
         word++)
        if (*word - HT_LEAST_PAGE_BYTES < HT_USER_ADDRESS_LIMIT - HT_LEAST_PAGE_BYTES)
            visit(word);
}

// mincore would miss the pages that are swapped out. Where the kernel does not answer, every page is read.
static void each_written_word(uintptr_t start, uintptr_t end, void visit(const uintptr_t *address)) {
    enum { PRESENT_OR_SWAPPED_SHIFT = 62 };
    static long pagemap;
    uint64_t pages[512];
    pagemap = pagemap ? pagemap : ht_syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
    for (uintptr_t page = start & -ht_page_size(); page < end;) {
        size_t count = ht_min((end - page - 1) / ht_page_size() + 1, HT_COUNT(pages));
        memset(pages, UINT8_MAX, count * sizeof *pages);
        ht_syscall(SYS_pread64, pagemap, pages, count * sizeof *pages, page / ht_page_size() * sizeof *pages);
        for (size_t i = 0; i < count; i++, page += ht_page_size())
            if (pages[i] >> PRESENT_OR_SWAPPED_SHIFT)
                each_readable_word(ht_max(page, start), ht_min(page + ht_page_size(), end), visit);
    }
}

void ht_each_word(uintptr_t start, uintptr_t end, void visit(const uintptr_t *address)) {
    const struct ht_mapping *mapping = mapping_from(start), *last = mappings.items + mappings.count;
    for (; mapping < last && mapping->start < end; mapping++) {
        uintptr_t from = ht_max(start, mapping->start), to = ht_min(end, mapping->end);
        // The clone has no page tables for shared memory, so there a written page looks like any other.
        if (from < to)
            (to - from > 64 * HT_KIB && mapping->is_private ? each_written_word : each_readable_word)(from, to, visit);
    }
}
