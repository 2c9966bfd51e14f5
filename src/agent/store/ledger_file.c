#include "agent/store/ledger_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/core/pages.h"
#include "agent/core/recorder_link.h"
#include "agent/core/rlimits.h"
#include "agent/core/system.h"
#include "ledger/time.h"

enum { MOST_VIEWS = 16, OPEN_GROUPS = 64, MOST_GROUPS_AT_ONCE = 256 };

struct view {
    void *start;
    size_t size;
};

// Under the lock. Nothing here is read back from the ledger, where a stray write could have changed it.
static struct room {
    uint64_t file_bytes, mapped_bytes, used_bytes;
    uint64_t capacity_bytes, budget_bytes, charged_bytes;
    uint32_t next_rows[OPEN_GROUPS]; // Slots have groups of their own, or they would share cache lines.
    uint64_t next_group, groups_end; // Room for groups that is left over. They are aligned, so taking many wastes less.
    bool is_full, ends_with_node;
    size_t view_count;
    struct view views[MOST_VIEWS]; // The part for time, and others that are each up to four times the one before.
} room;

// Growing a file past RLIMIT_FSIZE would kill the program with SIGXFSZ.
static uint64_t affordable(uint64_t bytes) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    ht_syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    while (bytes >= HT_LEDGER_MIN_BYTES && ht_ledger_file_bytes(bytes) > limit.rlim_cur)
        bytes /= 2;
    return bytes >= HT_LEDGER_MIN_BYTES ? bytes : 0;
}

// An old size of 0 asks mremap for a second view of a shared mapping, which needs no descriptor.
static long map_again(long address, uint64_t size) {
    return ht_syscall(SYS_mremap, address, 0, size, MREMAP_MAYMOVE);
}

// Emulators such as valgrind cannot map a second view, so there the whole file is mapped at once.
static bool can_map_again(long address) {
    long view = map_again(address, ht_page_size());
    return view >= 0 && !ht_syscall(SYS_munmap, view, ht_page_size());
}

static struct ht_ledger_header *map_ledger(int fd) {
    if (!room.capacity_bytes || affordable(room.capacity_bytes) != room.capacity_bytes ||
        ht_syscall(SYS_ftruncate, fd, room.file_bytes) ||
        ht_syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        ht_syscall(SYS_flock, fd, LOCK_EX | LOCK_NB))
        return NULL;
    long address = ht_syscall(SYS_mmap, NULL, room.mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address >= 0 && !can_map_again(address)) {
        ht_syscall(SYS_munmap, address, room.mapped_bytes);
        room.mapped_bytes = room.file_bytes;
        address = ht_syscall(SYS_mmap, NULL, room.mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    if (address < 0)
        return NULL;
    ht_pages_keep_from_children((void *)address, room.mapped_bytes);
    return (struct ht_ledger_header *)address;
}

// The records stay clear of the part for time, since that comes out of their budget. It is mapped whole, here and in
// the recorder, so under RLIMIT_AS it gets only a small share of the limit.
static struct view map_time_part(int fd, uint64_t budget_bytes) {
    uint64_t left = room.capacity_bytes - ht_min(room.charged_bytes, room.capacity_bytes);
    uint64_t size =
        ht_settings.cpu_rate && left >= HT_LEDGER_MIN_BYTES ? ht_time_part_bytes(ht_min(budget_bytes, left)) : 0;
    if (size)
        size = ht_min(size, ht_max(ht_rlimits_address_space() / 64, HT_MIB) & -ht_page_size());
    for (; size >= ht_time_part_bytes(HT_LEDGER_MIN_BYTES); size = size / 2 & -ht_page_size()) {
        long address = ht_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, room.file_bytes - size);
        if (address >= 0) {
            ht_pages_keep_from_children((void *)address, size);
            return (struct view){(void *)address, size};
        }
    }
    return (struct view){0};
}

// Returns the start time, and copies the command line from where the kernel says that it is.
static uint64_t describe_process(struct ht_ledger_header *header) {
    static char stat[1024];
    ht_read_small_file("/proc/self/stat", stat, sizeof stat);
    uintptr_t start = ht_stat_number(stat, HT_STAT_ARGUMENTS_START), end = ht_stat_number(stat, HT_STAT_ARGUMENTS_END);
    size_t length = end > start ? ht_min(end - start, (size_t)HT_LEDGER_COMMAND_BYTES) : 0;
    if (start && length && ht_is_readable(start & -ht_page_size()) &&
        ht_is_readable((start + length - 1) & -ht_page_size())) {
        memcpy(header->command, (const char *)start, length);
        header->command_length = (uint32_t)length;
    } else if (!start) { // gVisor does not say.
        header->command_length =
            (uint32_t)ht_read_small_file("/proc/self/cmdline", header->command, sizeof header->command);
    }
    return ht_stat_number(stat, HT_STAT_START_TIME);
}

static bool hand_over(struct ht_ledger_header *header, int fd, int32_t parent_pid) {
    struct ht_greeting greeting = {.start_ticks = describe_process(header),
                                   .parent_pid = parent_pid ? parent_pid : (int32_t)ht_syscall(SYS_getppid),
                                   .forked = parent_pid != 0};
    return ht_recorder_send_ledger(&greeting, fd);
}

static void copy_records(struct ht_ledger_header *header) {
    uint64_t start = ht_ledger_records_offset(room.file_bytes);
    memcpy((char *)header + start, ht_ledger.base + start, room.used_bytes - start);
    for (size_t slot = 1; slot < HT_LEDGER_SLOTS && ht_ledger.header->slots[slot].version; slot++)
        header->slots[slot] = ht_ledger.header->slots[slot];
    for (size_t i = 0; i < room.view_count; i++)
        ht_syscall(SYS_munmap, room.views[i].start, room.views[i].size);
}

// The recorder reads no record until a row is dirty, so the ledger can be sent before it is filled.
static bool create(bool is_late, int32_t parent_pid) {
    int fd = (int)ht_syscall(SYS_memfd_create, "heaptide-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    struct ht_ledger_header *header = map_ledger(fd);
    uint64_t budget_bytes = ht_min(ht_settings.max_ledger_bytes, room.capacity_bytes);
    struct view time = header ? map_time_part(fd, budget_bytes) : (struct view){0};
    if (header) {
        header->may_have_earlier_blocks = is_late || parent_pid;
        header->time_part_bytes = time.size;
    }
    bool is_sent = header && (!ht_settings.socket_id || hand_over(header, fd, parent_pid));
    ht_syscall(SYS_close, fd);
    if (!is_sent) {
        if (header)
            ht_syscall(SYS_munmap, header, room.mapped_bytes);
        if (time.start)
            ht_syscall(SYS_munmap, time.start, time.size);
        return false;
    }
    if (room.view_count)
        copy_records(header);
    // Release, with the acquire in recorder/ledger/map.c: the copied records are there.
    ht_release(header->used_bytes, room.used_bytes);
    ht_ledger = (struct ht_ledger_view){header, (char *)header, time.start, time.size};
    room.views[0] = (struct view){header, room.mapped_bytes};
    room.view_count = 1;
    if (time.start)
        room.views[room.view_count++] = time;
    room.budget_bytes = budget_bytes - ht_min(time.size, budget_bytes / 4); // A page may be more.
    room.is_full = false;
    return true;
}

bool ht_ledger_open(bool is_restartable, int32_t parent_pid) {
    room = (struct room){.capacity_bytes =
                             affordable(is_restartable ? HT_LEDGER_MAX_BYTES : ht_settings.max_ledger_bytes)};
    room.file_bytes = ht_ledger_file_bytes(room.capacity_bytes);
    room.used_bytes = ht_ledger_records_offset(room.file_bytes);
    room.mapped_bytes = room.used_bytes + HT_MIB;
    return create(is_restartable, parent_pid);
}

bool ht_ledger_reset(void) {
    return create(true, 0);
}

void ht_ledger_replace_with_scratch(void) {
    for (size_t i = 0; i < room.view_count; i++)
        ht_syscall(SYS_mmap, room.views[i].start, room.views[i].size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

uint64_t ht_ledger_mapped_bytes(void) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ht_load(room.view_count); i++)
        bytes += ht_load(room.views[i].size);
    return bytes;
}

void ht_ledger_give_back(void) {
    struct view *first = &room.views[0];
    size_t kept_bytes = ht_round_up(sizeof *ht_ledger.header, ht_page_size()), rest_bytes = first->size - kept_bytes;
    first->size = kept_bytes;
    ht_syscall(SYS_munmap, (char *)first->start + kept_bytes, rest_bytes);
    while (room.view_count > 1) {
        const struct view *view = &room.views[--room.view_count];
        ht_syscall(SYS_munmap, view->start, view->size);
    }
}

static bool map_through(uint64_t end) {
    uint64_t size = ht_min(ht_max(4 * room.mapped_bytes, ht_round_up(end, HT_MIB)), room.file_bytes);
    if (!ht_rlimits_allow(size))
        size = ht_min(ht_round_up(end + end / 2, HT_MIB), size);
    long address = end <= size && room.view_count < MOST_VIEWS && ht_rlimits_allow(size)
                       ? map_again((long)ht_ledger.base, size)
                       : -1;
    if (address < 0) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
        return false;
    }
    char *old = ht_ledger.base;
    ht_release(ht_ledger.base, (char *)address); // With the acquire in ht_ledger_base.
    // A page that is mapped twice would count twice in the program's resident size.
    ht_syscall(SYS_madvise, old, room.mapped_bytes, MADV_DONTNEED);
    room.mapped_bytes = size;
    room.views[room.view_count++] = (struct view){(void *)address, size};
    return true;
}

static bool charge(size_t size, enum ht_room kind) {
    if (kind == HT_ROOM_GUARANTEED || kind == HT_ROOM_NONE)
        return kind == HT_ROOM_GUARANTEED;
    uint64_t limit = room.budget_bytes - (kind == HT_ROOM_NEW_STACK ? room.budget_bytes / 8 : 0);
    if (room.charged_bytes + size > limit || (kind == HT_ROOM_NEW_STACK && room.is_full)) {
        ht_store(room.is_full, true);
        ht_ledger_note(HT_NOTE_FULL);
        return false;
    }
    room.charged_bytes += size;
    return true;
}

static uint64_t take(size_t size, size_t alignment) {
    uint64_t start = ht_round_up(room.used_bytes + (room.ends_with_node ? HT_LEDGER_WORD : 0), alignment);
    uint64_t end = start + size;
    if (end >= room.mapped_bytes && !map_through(end + HT_LEDGER_WORD))
        return 0;
    room.ends_with_node = false;
    room.charged_bytes += start - room.used_bytes;
    room.used_bytes = end;
    // Release, with the acquire in recorder/ledger/map.c, which maps this much before it follows an id.
    ht_release(ht_ledger.header->used_bytes, end);
    return start;
}

uint32_t ht_ledger_take_record(size_t size, enum ht_room kind) {
    size = ht_round_up(size, HT_LEDGER_WORD);
    return charge(size, kind) ? (uint32_t)(take(size, HT_LEDGER_WORD) / HT_LEDGER_WORD) : 0;
}

uint32_t ht_ledger_take_node(enum ht_room kind) {
    if (!charge(sizeof(struct ht_ledger_node), kind))
        return 0;
    room.ends_with_node = false;
    uint64_t start = take(sizeof(struct ht_ledger_node), HT_LEDGER_WORD);
    room.ends_with_node = true;
    return (uint32_t)(start / HT_LEDGER_WORD);
}

static uint64_t take_group(void) {
    if (room.next_group == room.groups_end) {
        // A small ledger stays small, and one that is nearly full has no room to spare.
        uint64_t left = room.budget_bytes - ht_min(room.charged_bytes, room.budget_bytes);
        uint64_t count = ht_min(ht_min(ht_ledger_bytes(), left) / 32 / HT_ROW_GROUP_BYTES + 1, MOST_GROUPS_AT_ONCE);
        room.next_group = take(count * HT_ROW_GROUP_BYTES, HT_ROW_GROUP_BYTES);
        room.groups_end = room.next_group ? room.next_group + count * HT_ROW_GROUP_BYTES : 0;
        ht_pages_fetch(ht_ledger.base + room.next_group, room.groups_end - room.next_group);
    }
    uint64_t group = room.next_group;
    room.next_group += group ? HT_ROW_GROUP_BYTES : 0;
    return group;
}

uint32_t ht_ledger_take_row(uint16_t slot, enum ht_room kind) {
    // A row pays in advance for its remote row and its end entry, which must never be refused.
    if (!charge(2 * HT_ROW_GROUP_BYTES / HT_ROWS_PER_GROUP + sizeof(struct ht_ledger_end_entry), kind))
        return 0;
    uint32_t *next = &room.next_rows[slot % OPEN_GROUPS];
    if (!*next || *next % HT_IDS_PER_GROUP == HT_ROWS_PER_GROUP)
        *next = (uint32_t)(take_group() / sizeof(struct ht_ledger_row));
    return *next ? (*next)++ : 0;
}

double ht_ledger_reserve_left(void) {
    uint64_t left = room.budget_bytes - ht_min(room.charged_bytes, room.budget_bytes);
    return 8 * (double)left / (double)room.budget_bytes;
}

uint32_t ht_ledger_id_limit(void) {
    return (uint32_t)(room.file_bytes / HT_LEDGER_WORD);
}

uint64_t ht_ledger_first_record(void) {
    return ht_ledger_records_offset(room.file_bytes);
}

bool ht_ledger_has_record(uint32_t id) {
    uint64_t offset = (uint64_t)id * HT_LEDGER_WORD;
    return offset >= ht_ledger_records_offset(room.file_bytes) && offset < room.used_bytes;
}

uint64_t ht_ledger_bytes(void) {
    return room.used_bytes - ht_ledger_records_offset(room.file_bytes);
}
