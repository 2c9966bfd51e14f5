// The capture's table of processes: which ledgers belong to one process, and how each process ended.
#pragma once

#include "names/interner.h"
#include "recorder/ledger/listener.h"

// A child's ending, as its parent saw it.
struct ht_reaping {
    uint32_t reaper; // The process that waited; 0 stands for the recorder.
    int pid;         // As that one sees it.
    int wait_status;
    int64_t time_ns;
};

struct ht_processes {
    struct ht_interner *interner;
    struct ht_map by_pid, by_own_pid; // The latest process with each id: as we see it, and as it sees itself.
    HT_VECTOR(struct ht_process_state {
        uint64_t start_ticks;
        int64_t cpu_ns;         // The latest reading of its clock.
        int64_t earlier_cpu_ns; // The reading when it began to be recorded.
        int64_t charged_cpu_ns; // To stacks, by all its images.
        uint32_t image_count;
        uint32_t start_root; // See starts.h.
        int32_t own_pid;
        bool was_reaped;
    }) states;
    HT_VECTOR(struct ht_reaping) reapings; // Put off.
    int64_t cpu_ns;                        // Of them all, while they were recorded.
};

void ht_processes_deinit(struct ht_processes *processes);

// For changing a process's record.
struct ht_process *ht_processes_edit(struct ht_processes *processes, uint32_t process);

uint32_t ht_processes_add(struct ht_processes *processes, int pid, int parent_pid, int64_t start_ns);

// The process that sent a ledger: one that is known if it has only called exec, or else a new one.
uint32_t ht_processes_admit(struct ht_processes *processes, const struct ht_arrival *arrival, int64_t start_ns);

// `clock_ns` is by the process's own clock, or 0 if unknown. Returns how much it has used while it was recorded.
int64_t ht_processes_note_cpu(struct ht_processes *processes, uint32_t process, int64_t clock_ns);

// What a process said of itself as it exited. What its parent saw counts for more.
void ht_processes_note_exit(struct ht_processes *processes, uint32_t process, int status);

void ht_processes_note_reaped(struct ht_processes *processes, struct ht_reaping reaping);

// Notes the `reapings` up to `until_ns`. They are put off by a tick, since a child's own ledger may not have been
// admitted yet.
void ht_processes_settle_reapings(struct ht_processes *processes, int64_t until_ns, int64_t now_ns);

// Forgets the processes that were folded.
void ht_processes_renumber(struct ht_processes *processes, const struct ht_renumbering *renumbering);
