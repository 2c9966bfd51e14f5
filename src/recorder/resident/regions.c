#include "recorder/resident/regions.h"

#include "arch/arch.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "base/proc.h"
#include "base/proc_text.h"
#include "base/tally.h"
#include "base/text.h"

#define GLIBC_ARENA_BYTES (64 * HT_MIB)
#define MIMALLOC_ADDRESS_LIMIT ((uint64_t)32 << 40)
#define LARGEST_GUARD_BYTES HT_MIB
#define MOST_BYTES_LOOKED_UP (256 * HT_GIB)

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (ht_starts_with(text, *prefixes))
            return true;
    return false;
}

static enum ht_region_kind kind_by_name(struct ht_regions *regions, const char *name, bool is_shared) {
    static const char *const ours[] = {"/libheaptide", "/memfd:heaptide", "/memfd:libheaptide", NULL};
    static const char *const mallocs[] = {"/libjemalloc", "/libtcmalloc", "/libmimalloc", NULL};
    static const char *const shared[] = {"/dev/zero", "/dev/shm/", "/memfd:", "/SYSV", "[", NULL};
    const char *file = *name == '/' ? strrchr(name, '/') : "";
    regions->has_other_malloc |= starts_with_any(file, mallocs);
    if (starts_with_any(file, ours))
        return HT_REGION_PROFILER;
    if (is_shared && starts_with_any(name, shared))
        return HT_REGION_SHARED;
    if (*name == '/')
        return HT_REGION_FILE;
    if (strcmp(name, "[heap]") == 0)
        return HT_REGION_MALLOC;
    return strcmp(name, "[stack]") == 0 ? HT_REGION_STACK : HT_REGION_ANONYMOUS;
}

// The agent's tables reserve no swap, take no huge pages and are not inherited, and its state is wiped in a child.
static enum ht_region_kind kind_by_flags(const struct ht_region *region, const struct ht_region *below,
                                         const char *flags) {
    bool is_unreserved = strstr(flags, " nr");
    if ((is_unreserved && strstr(flags, " nh") && strstr(flags, " dc")) ||
        (strstr(flags, " wf") && region->end - region->start > HT_MIB))
        return HT_REGION_PROFILER;
    // Arenas that are full merge into one region. mimalloc's look like that too, but lie lower.
    bool may_be_arenas = region->end - region->start <= GLIBC_ARENA_BYTES || region->start >= MIMALLOC_ADDRESS_LIMIT;
    if (is_unreserved && region->start % GLIBC_ARENA_BYTES == 0 && may_be_arenas)
        return HT_REGION_MALLOC;
    // madvise splits an arena, as numpy does when it asks for huge pages.
    if (is_unreserved && region->start % GLIBC_ARENA_BYTES && below && below->kind == HT_REGION_MALLOC &&
        below->end == region->start)
        return HT_REGION_MALLOC;
    bool has_guard = below && below->end == region->start && !below->is_accessible && below->kind != HT_REGION_FILE &&
                     below->end - below->start <= LARGEST_GUARD_BYTES;
    // Recent kernels mark a stack as wanting no huge pages, and may keep its guard within it.
    return has_guard || (!is_unreserved && strstr(flags, " nh")) ? HT_REGION_STACK : HT_REGION_ANONYMOUS;
}

static void read_detail(struct ht_regions *regions, const char *line) {
    struct ht_region *region = &regions->all.items[regions->all.count - 1];
    if (ht_starts_with(line, "Rss:"))
        region->resident_bytes = (int64_t)(ht_labelled_number(line, ":") * HT_KIB);
    else if (ht_starts_with(line, "Pss:"))
        region->proportional_bytes = (int64_t)(ht_labelled_number(line, ":") * HT_KIB);
    else if (ht_starts_with(line, "Anonymous:"))
        region->anonymous_bytes = (int64_t)(ht_labelled_number(line, ":") * HT_KIB);
    else if (ht_starts_with(line, "Shared_Clean:") || ht_starts_with(line, "Shared_Dirty:"))
        region->shared_bytes += (int64_t)(ht_labelled_number(line, ":") * HT_KIB);
    else if (ht_starts_with(line, "Shared_Hugetlb:") || ht_starts_with(line, "Private_Hugetlb:"))
        region->huge_bytes += (int64_t)(ht_labelled_number(line, ":") * HT_KIB);
    else if (ht_starts_with(line, "VmFlags:") && region->kind == HT_REGION_ANONYMOUS)
        region->kind = kind_by_flags(region, regions->all.count > 1 ? region - 1 : NULL, line);
}

// The kernel fills one page for each read. If a mapping's entry overruns it, the kernel drops the entry and counts that
// mapping's pages again at the next read. Asking for less leaves room for the last entry.
static bool read_smaps(int pid, ht_buffer *text) {
    enum { ENTRY_BYTES = 1200 };
    ht_auto_close int fd = ht_proc_open(pid, "smaps");
    for (ssize_t length = 1; length; text->count += (size_t)length) {
        ht_vector_reserve(text, text->count + ht_page_size());
        length = read(fd, text->items + text->count, ht_page_size() - ENTRY_BYTES);
        if (length < 0)
            return false;
    }
    return text->count;
}

// Each read goes on from an address. A mapping that has grown or merged past that address meanwhile comes again.
static void drop_overlapped(struct ht_regions *regions, uint64_t start) {
    while (regions->all.count && regions->all.items[regions->all.count - 1].end > start)
        regions->all.count--;
}

static bool read_regions(struct ht_regions *regions, int pid) {
    ht_auto_vector ht_buffer text = {0};
    if (!read_smaps(pid, &text))
        return false;
    ht_vector_push(&text, 0);
    regions->all.count = 0;
    for (char *rest = (char *)text.items, *line = strsep(&rest, "\n"); rest; line = strsep(&rest, "\n")) {
        if (*line < 'A' || *line > 'Z') {
            struct ht_mapping mapping = ht_mapping_parse(line);
            drop_overlapped(regions, mapping.start);
            enum ht_region_kind kind = kind_by_name(regions, mapping.name, mapping.is_shared);
            struct ht_region region = {mapping.start, mapping.end, kind, mapping.is_accessible,
                                       .file_offset = mapping.offset};
            // A segment shows its id as its inode, on the device that memfds have too.
            region.is_system_v = ht_starts_with(mapping.name, "/SYSV");
            region.file = ht_hash_mix(2 * mapping.device + region.is_system_v) + mapping.inode;
            ht_vector_push(&regions->all, region);
        } else if (regions->all.count) {
            read_detail(regions, line);
        }
    }
    return true;
}

// The kernel's counter lags a little behind smaps. That much comes off the files, whose pages matter least.
static void trim(struct ht_regions *regions, int64_t excess_bytes) {
    regions->resident_bytes -= excess_bytes;
    for (int takes_any = false; takes_any <= true; takes_any++)
        ht_vector_each (region, &regions->all)
            if (takes_any || region->kind == HT_REGION_FILE)
                excess_bytes -= ht_take_up_to(&region->resident_bytes, excess_bytes);
}

bool ht_regions_init(struct ht_regions *regions, int pid) {
    enum { TRIES = 3 };
    *regions = (struct ht_regions){.pages_left = MOST_BYTES_LOOKED_UP / ht_page_size()};
    int64_t excess_bytes = 0;
    // Pages that mremap has moved ahead of the reading were counted twice, and then it is worth reading again.
    for (int tries = 0;
         !tries || (tries < TRIES && excess_bytes > ht_max(regions->resident_bytes / 64, (int64_t)(2 * HT_MIB)));
         tries++) {
        int64_t before_bytes = ht_proc_resident_bytes(pid);
        if (!read_regions(regions, pid)) {
            ht_vector_free(&regions->all);
            return false;
        }
        int64_t after_bytes = ht_proc_resident_bytes(pid), most_bytes = ht_max(before_bytes, after_bytes);
        regions->resident_bytes = 0;
        ht_vector_each (region, &regions->all)
            regions->resident_bytes += region->resident_bytes;
        excess_bytes = most_bytes ? ht_max(regions->resident_bytes - most_bytes, 0) : 0;
    }
    trim(regions, excess_bytes);
    regions->pagemap = ht_proc_open(pid, "pagemap");
    return true;
}

void ht_regions_deinit(struct ht_regions *regions) {
    ht_vector_free(&regions->all);
    ht_close_at(&regions->pagemap);
}

// A page that has only been read is present too, as the kernel's one page of zeros, and takes no memory.
static bool is_resident(const struct ht_region *region, uint64_t entry) {
    enum { PRESENT = 63, EXCLUSIVE = 56 };
    return entry >> PRESENT && (entry >> EXCLUSIVE & 1 || region->shared_bytes);
}

// Returns -1 on failure.
static int64_t look_up(const struct ht_regions *regions, const struct ht_region *region, uint64_t start, uint64_t end) {
    uint64_t entries[4096], bytes = 0, end_page = (end - 1) / ht_page_size() + 1;
    for (uint64_t page = start / ht_page_size(); page < end_page;) {
        size_t count = ht_min(end_page - page, HT_COUNT(entries)), length = count * sizeof *entries;
        if (pread(regions->pagemap, entries, length, (off_t)(page * sizeof *entries)) != (ssize_t)length)
            return -1;
        for (size_t i = 0; i < count; i++, page++)
            if (is_resident(region, entries[i]))
                bytes += ht_min((page + 1) * ht_page_size(), end) - ht_max(page * ht_page_size(), start);
    }
    return (int64_t)bytes;
}

int64_t ht_regions_resident_bytes(struct ht_regions *regions, const struct ht_region *region, uint64_t start,
                                  uint64_t end) {
    uint64_t size = region->end - region->start, pages = (end - start) / ht_page_size();
    bool is_evident = !region->resident_bytes || (uint64_t)region->resident_bytes == size || end - start == size;
    int64_t bytes = -1;
    if (!is_evident && pages <= regions->pages_left) {
        regions->pages_left -= pages;
        bytes = look_up(regions, region, start, end);
    }
    return bytes >= 0 ? bytes : (int64_t)((double)region->resident_bytes / (double)size * (double)(end - start) + 0.5);
}

// A page of the process's own has itself and the clones as users, and any other page at least one more. The
// proportional size tells how the shared pages divide between the two kinds.
void ht_regions_leave_out_clones(struct ht_regions *regions, size_t clone_count) {
    double users = (double)clone_count + 1;
    ht_vector_each (region, &regions->all) {
        if (!clone_count || !region->shared_bytes || region->kind == HT_REGION_FILE || region->kind == HT_REGION_SHARED)
            continue;
        double shared = (double)region->shared_bytes;
        double share = (double)(region->proportional_bytes - region->resident_bytes) + shared;
        double own = ht_min(ht_max((share * (users + 1) - shared) * users, 0), shared);
        region->proportional_bytes += (int64_t)(own - own / users);
        region->shared_bytes = ht_max((int64_t)(shared - own), 1); // For is_resident.
    }
}
