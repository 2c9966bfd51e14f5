#include "recorder/snapshots/room.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/proc.h"
#include "recorder/resident/cgroup.h"

static int64_t less_reserve(int64_t free_bytes, int64_t limit_bytes) {
    return free_bytes - (int64_t)(16 * HT_MIB) - ht_min(limit_bytes / 32, (int64_t)(256 * HT_MIB));
}

// Under strict overcommit a clone is charged for all that it could write, and the program's next mapping may be
// refused.
static int64_t room_to_commit(const char *meminfo) {
    char policy[8];
    ht_read_text_at(AT_FDCWD, "/proc/sys/vm/overcommit_memory", policy, sizeof policy);
    int64_t limit_bytes = (int64_t)(ht_labelled_number(meminfo, "CommitLimit:") * HT_KIB);
    int64_t committed_bytes = (int64_t)(ht_labelled_number(meminfo, "Committed_AS:") * HT_KIB);
    return *policy == '2' && limit_bytes ? less_reserve(limit_bytes - committed_bytes, limit_bytes) : INT64_MAX;
}

int64_t ht_snapshot_room_bytes(int pid) {
    char text[4096];
    ht_read_text_at(AT_FDCWD, "/proc/meminfo", text, sizeof text);
    int64_t total_bytes = (int64_t)(ht_labelled_number(text, "MemTotal:") * HT_KIB);
    int64_t room_bytes = less_reserve((int64_t)(ht_labelled_number(text, "MemAvailable:") * HT_KIB), total_bytes);
    room_bytes = total_bytes ? ht_min(room_bytes, room_to_commit(text)) : INT64_MAX / 2;

    // A zombie is shown in the root cgroup.
    struct ht_cgroup_room cgroup = ht_cgroup_room(
        ht_proc_has_memory(pid) ? ht_proc_path(pid, "cgroup").text : "/proc/self/cgroup", "/sys/fs/cgroup");
    return cgroup.limit_bytes ? ht_min(room_bytes, less_reserve(cgroup.free_bytes, cgroup.limit_bytes)) : room_bytes;
}

int64_t ht_snapshot_need_bytes(const struct ht_snapshot_header *header) {
    enum { BYTES_A_BLOCK = 32 };
    int64_t counted_bytes = ht_min(header->heap_bytes / 3, header->heap_blocks * BYTES_A_BLOCK);
    return (int64_t)(4 * HT_MIB) + counted_bytes + header->earlier_bytes / 4 + header->resident_bytes / 64;
}
