// Every report, and --pid, knows a process by its pid. In containers all have the same.
#include "profile/merge/merger.h"

// Linux's pids are below this, so the true one is still to be read in the last digits.
enum { STRIDE = 10000000, FIRST_SPARE_PID = 2000000000 };

struct numbering {
    struct ht_map owners; // For each pid, a process that has it.
    uint32_t next_spare;
    size_t renumbered;
    uint32_t example_from, example_to;
};

static uint32_t free_pid(struct numbering *numbering, uint32_t wanted) {
    uint32_t pid = wanted;
    while (pid < FIRST_SPARE_PID && ht_map_get(&numbering->owners, pid))
        pid += STRIDE;
    while (ht_map_get(&numbering->owners, pid))
        pid = numbering->next_spare++;
    if (pid != wanted && !numbering->renumbered++) {
        numbering->example_from = wanted;
        numbering->example_to = pid;
    }
    return pid;
}

// Marks in `has_parent` the processes whose parents are in the same source.
static void renumber(struct numbering *numbering, struct ht_capture *merged, const struct ht_merge_source *source,
                     bool *has_parent) {
    ht_auto_map struct ht_map new_pids = {0};
    const uint32_t *ids = source->ids[HT_TABLE_PROCESSES];
    for (size_t i = 1; i < source->capture.processes.count; i++) {
        struct ht_process *process = &merged->processes.items[ids[i]];
        if (!process->pid)
            continue;
        uint32_t *pid = ht_map_insert(&new_pids, process->pid);
        process->pid = *pid = *pid ? *pid : free_pid(numbering, process->pid);
        *ht_map_insert(&numbering->owners, process->pid) = ids[i];
    }
    for (size_t i = 1; i < source->capture.processes.count; i++) {
        struct ht_process *process = &merged->processes.items[ids[i]];
        uint32_t parent_pid = ht_map_get(&new_pids, process->parent_pid);
        has_parent[ids[i]] = parent_pid;
        process->parent_pid = parent_pid ? parent_pid : process->parent_pid;
    }
}

void ht_merge_pids(struct ht_merger *merger) {
    struct ht_capture *merged = merger->merged;
    struct numbering numbering = {.next_spare = FIRST_SPARE_PID};
    ht_auto_free bool *has_parent = ht_new(bool, merged->processes.count);
    ht_vector_each (source, &merger->sources)
        renumber(&numbering, merged, source, has_parent);
    // A parent that was not recorded must not be taken for its namesake on another host.
    for (size_t id = 1; id < merged->processes.count; id++) {
        struct ht_process *process = &merged->processes.items[id];
        uint32_t namesake = has_parent[id] ? 0 : ht_map_get(&numbering.owners, process->parent_pid);
        if (namesake && merged->processes.items[namesake].host != process->host)
            process->parent_pid = 0;
    }
    if (numbering.renumbered)
        ht_merge_warn(merger, "the merged captures had pids in common, so %zu got new numbers: a second %u is %u",
                      numbering.renumbered, numbering.example_from, numbering.example_to);
    ht_map_free(&numbering.owners);
}
