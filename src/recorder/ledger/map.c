#include "recorder/ledger/map.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/proc.h"
#include "ledger/time.h"

static void map_time_part(struct ht_ledger_map *map, int fd) {
    uint64_t size = ht_load(map->memory.header->time_part_bytes);
    if (!size || size > ht_time_part_bytes(map->file_bytes))
        return;
    void *part = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)(map->file_bytes - size));
    map->time_part = part == MAP_FAILED ? NULL : part;
    map->time_part_bytes = map->time_part ? size : 0;
}

bool ht_ledger_map_init(struct ht_ledger_map *map, int fd) {
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
        (uint64_t)status.st_size < ht_ledger_file_bytes(HT_LEDGER_MIN_BYTES) ||
        (uint64_t)status.st_size > ht_ledger_file_bytes(HT_LEDGER_MAX_BYTES))
        return false;
    // The descriptor that was sent shares the agent's lock, and a mapping of it would keep that lock alive.
    ht_auto_free char *path = ht_format("/proc/self/fd/%d", fd);
    ht_auto_close int own = open(path, O_RDWR | O_CLOEXEC);
    uint64_t records_offset = ht_ledger_records_offset((uint64_t)status.st_size), size = records_offset + HT_MIB;
    void *header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, own < 0 ? fd : own, 0);
    if (header == MAP_FAILED)
        return false;
    *map = (struct ht_ledger_map){
        {header, records_offset, records_offset}, ht_take_fd(&own), (uint64_t)status.st_size, size};
    map_time_part(map, map->fd < 0 ? fd : map->fd);
    return true;
}

void ht_ledger_map_deinit(struct ht_ledger_map *map) {
    munmap(map->memory.header, map->mapped_bytes);
    if (map->time_part)
        munmap(map->time_part, map->time_part_bytes);
    ht_close_at(&map->fd);
}

bool ht_ledger_map_refresh(struct ht_ledger_map *map) {
    // Acquire, with the release of used_bytes in the agent's ledger_file.c: those bytes may be read.
    uint64_t claimed = ht_acquire(map->memory.header->used_bytes), used = ht_min(claimed, map->file_bytes);
    uint64_t size = ht_min(ht_round_up(used + used / 2, HT_MIB), map->file_bytes);
    if (used > map->mapped_bytes) {
        void *moved = mremap(map->memory.header, map->mapped_bytes, size, MREMAP_MAYMOVE);
        if (moved != MAP_FAILED) {
            map->memory.header = moved;
            map->mapped_bytes = size;
        }
    }
    map->memory.used_bytes = ht_max(map->memory.used_bytes, ht_min(used, map->mapped_bytes));
    return used <= map->mapped_bytes;
}

bool ht_ledger_map_is_final(const struct ht_ledger_map *map, int pid) {
    if (ht_ledger_map_is_stopped(map))
        return true;
    return map->fd >= 0 ? flock(map->fd, LOCK_SH | LOCK_NB) == 0 : ht_pid_is_unused(pid);
}
