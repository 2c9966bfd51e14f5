#include "agent/ledger_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/agent.h"
#include "agent/pages.h"
#include "agent/system.h"
#include "base/clock.h"

struct ht_ledger_view ht_ledger;

// Under the lock. Nothing here is read back from the ledger, where a stray write could have changed it.
static struct {
    uint64_t file_bytes, mapped_bytes, used_bytes;
    uint64_t budget_bytes, charged_bytes;
    uint32_t next_row; // In the current group; a multiple of HT_ROWS_PER_GROUP when that is used up.
    bool is_full;
} room;

// Growing a file past RLIMIT_FSIZE would kill the program with SIGXFSZ.
static uint64_t affordable_budget(void) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    ht_syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    uint64_t budget = ht_settings.max_ledger_bytes;
    while (budget >= HT_LEDGER_MIN_BYTES && ht_ledger_file_bytes(budget) > limit.rlim_cur)
        budget /= 2;
    return budget >= HT_LEDGER_MIN_BYTES ? budget : 0;
}

static bool map_ledger(int fd) {
    if (!room.budget_bytes || ht_syscall(SYS_ftruncate, fd, room.file_bytes) ||
        ht_syscall(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ||
        ht_syscall(SYS_flock, fd, LOCK_EX | LOCK_NB))
        return false;
    long address = ht_syscall(SYS_mmap, NULL, room.mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address < 0)
        return false;
    ht_pages_keep_from_children((void *)address, room.mapped_bytes);
    ht_ledger = (struct ht_ledger_view){(struct ht_ledger_header *)address, (char *)address};
    ht_ledger.header->used_bytes = room.used_bytes;
    return true;
}

// Returns the start time, and copies the command line from where the kernel says that it is.
static uint64_t describe_process(void) {
    static char stat[1024];
    ht_read_small_file("/proc/self/stat", stat, sizeof stat);
    uintptr_t start = ht_stat_number(stat, HT_STAT_ARGUMENTS_START), end = ht_stat_number(stat, HT_STAT_ARGUMENTS_END);
    size_t length = end > start ? ht_min(end - start, (size_t)HT_LEDGER_COMMAND_BYTES) : 0;
    if (length && ht_is_readable(start & -HT_PAGE_SIZE) && ht_is_readable((start + length - 1) & -HT_PAGE_SIZE)) {
        memcpy(ht_ledger.header->command, (const char *)start, length);
        ht_ledger.header->command_length = (uint32_t)length;
    }
    return ht_stat_number(stat, HT_STAT_START_TIME);
}

// Once the recorder has gone, anybody could take its address.
static bool is_our_recorder(long connection) {
    struct ucred peer = {0};
    socklen_t length = sizeof peer;
    return ht_syscall(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == ht_settings.recorder_uid;
}

static bool send_ledger(long connection, int fd, struct ht_greeting *greeting) {
    struct ht_greeting_message message;
    ht_greeting_message_init(&message, greeting);
    struct cmsghdr *control = (struct cmsghdr *)message.control;
    control->cmsg_len = CMSG_LEN(sizeof fd);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(control), &fd, sizeof fd);
    return ht_syscall(SYS_sendmsg, connection, &message.header, MSG_NOSIGNAL) == sizeof *greeting;
}

static bool create_and_send(long connection, struct ht_greeting *greeting) {
    int fd = (int)ht_syscall(SYS_memfd_create, "heaptide-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return false;
    bool sent = false;
    if (map_ledger(fd)) {
        greeting->start_ticks = describe_process();
        sent = send_ledger(connection, fd, greeting);
        if (!sent)
            ht_syscall(SYS_munmap, ht_ledger.base, room.mapped_bytes);
    }
    ht_syscall(SYS_close, fd);
    return sent;
}

bool ht_ledger_open(bool forked, int32_t parent_pid) {
    memset(&room, 0, sizeof room);
    room.budget_bytes = affordable_budget();
    room.file_bytes = ht_ledger_file_bytes(room.budget_bytes);
    room.used_bytes = ht_ledger_records_offset(room.file_bytes);
    room.mapped_bytes = room.used_bytes + HT_MIB;
    struct ht_greeting greeting = {.token = {ht_settings.token[0], ht_settings.token[1]},
                                   .time_ns = ht_now_ns(),
                                   .pid = ht_agent.pid,
                                   .parent_pid = parent_pid,
                                   .version = HT_LEDGER_VERSION,
                                   .forked = forked};

    long connection = ht_syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return false;
    struct sockaddr_un address;
    socklen_t length = ht_socket_address(&ht_settings, &address);
    bool sent = ht_syscall(SYS_connect, connection, &address, length) == 0 && is_our_recorder(connection) &&
                create_and_send(connection, &greeting);
    ht_syscall(SYS_close, connection);
    return sent;
}

// An old size of 0 asks mremap for a second view of a shared mapping, which needs no descriptor.
static bool map_through(uint64_t end) {
    uint64_t size = ht_min(ht_max(2 * room.mapped_bytes, ht_round_up(end, HT_MIB)), room.file_bytes);
    long address = end <= size ? ht_syscall(SYS_mremap, ht_ledger.base, 0, size, MREMAP_MAYMOVE) : -1;
    if (address < 0) {
        ht_agent_abandon(HT_NOTE_OUT_OF_MEMORY);
        return false;
    }
    char *old = ht_ledger.base;
    ht_release(ht_ledger.base, (char *)address);
    // A page that is mapped twice would count twice in the program's resident size.
    ht_syscall(SYS_madvise, old, room.mapped_bytes, MADV_DONTNEED);
    room.mapped_bytes = size;
    return true;
}

static bool charge(size_t size, enum ht_claim claim) {
    if (claim == HT_CLAIM_PROMISED)
        return true;
    uint64_t limit = room.budget_bytes - (claim == HT_CLAIM_NEW_STACK ? room.budget_bytes / 8 : 0);
    if (room.charged_bytes + size > limit || (claim == HT_CLAIM_NEW_STACK && room.is_full)) {
        ht_store(room.is_full, true);
        ht_ledger_note(HT_NOTE_FULL);
        return false;
    }
    room.charged_bytes += size;
    return true;
}

static uint64_t take(size_t size, size_t alignment) {
    uint64_t start = ht_round_up(room.used_bytes, alignment), end = start + size;
    if (end > room.mapped_bytes && !map_through(end))
        return 0;
    room.charged_bytes += start - room.used_bytes;
    room.used_bytes = end;
    ht_release(ht_ledger.header->used_bytes, end);
    return start;
}

uint32_t ht_ledger_take_record(size_t size, enum ht_claim claim) {
    size = ht_round_up(size, HT_LEDGER_WORD);
    return charge(size, claim) ? (uint32_t)(take(size, HT_LEDGER_WORD) / HT_LEDGER_WORD) : 0;
}

uint32_t ht_ledger_take_row(enum ht_claim claim) {
    // A row pays in advance for its remote row and its end entry, which must never be refused.
    if (!charge(2 * sizeof(struct ht_ledger_row) + sizeof(struct ht_ledger_end_entry), claim))
        return 0;
    if (room.next_row % HT_ROWS_PER_GROUP == 0)
        room.next_row = (uint32_t)(take(HT_ROW_GROUP_BYTES, HT_ROW_GROUP_BYTES) / sizeof(struct ht_ledger_row));
    return room.next_row ? room.next_row++ : 0;
}

bool ht_ledger_is_full(void) {
    return ht_load(room.is_full);
}

void ht_ledger_note(enum ht_ledger_note note) {
    __atomic_fetch_or(&ht_ledger.header->notes, note, __ATOMIC_RELAXED);
}
