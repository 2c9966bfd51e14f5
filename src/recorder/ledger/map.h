// The recorder's hold on a ledger's file.
#pragma once

#include "recorder/ledger/stacks.h"

struct ht_ledger_map {
    struct ht_ledger_memory memory;
    int fd; // For testing the agent's lock; -1 if that cannot be done.
    uint64_t file_bytes, mapped_bytes;
    void *time_part; // NULL if there is none.
    uint64_t time_part_bytes;
};

// Refuses a file that could shrink, since reading it could then raise SIGBUS. Leaves `fd` to the caller, who must close
// it.
bool ht_ledger_map_init(struct ht_ledger_map *map, int fd);
void ht_ledger_map_deinit(struct ht_ledger_map *map);

// Brings `memory` up to date. Returns false if there is no address space for all that is in use.
bool ht_ledger_map_refresh(struct ht_ledger_map *map);

// Whether the process has stopped recording, and may go on. Acquire, with the agent's releases of stop_time_ns: the
// rows are final.
static inline bool ht_ledger_map_is_stopped(const struct ht_ledger_map *map) {
    return ht_acquire(map->memory.header->stop_time_ns);
}

// Whether the process has called exit. Acquire, with the release of exit_time_ns in the agent's ending.c: the header's
// other exit_ fields are set.
static inline bool ht_ledger_map_has_exited(const struct ht_ledger_map *map) {
    return ht_acquire(map->memory.header->exit_time_ns);
}

// Whether the process has stopped recording, or the address space that wrote the ledger has gone, by exit or by exec.
bool ht_ledger_map_is_final(const struct ht_ledger_map *map, int pid);
