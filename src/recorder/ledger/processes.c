#include "recorder/ledger/processes.h"

#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/proc.h"

void ht_processes_deinit(struct ht_processes *processes) {
    ht_map_free(&processes->by_pid);
    ht_map_free(&processes->by_own_pid);
    ht_vector_free(&processes->states);
    ht_vector_free(&processes->reapings);
}

struct ht_process *ht_processes_edit(struct ht_processes *processes, uint32_t process) {
    ht_writer_touch(processes->interner->writer, HT_TABLE_PROCESSES, process);
    return &processes->interner->capture->processes.items[process];
}

uint32_t ht_processes_add(struct ht_processes *processes, int pid, int parent_pid, int64_t start_ns) {
    struct ht_process process = {.pid = (uint32_t)pid, .parent_pid = (uint32_t)parent_pid, .start_ns = start_ns};
    struct utsname system;
    process.host = uname(&system) ? 0 : ht_interner_string(processes->interner, system.nodename);
    uint32_t id = (uint32_t)ht_vector_push(&processes->interner->capture->processes, process);
    ht_vector_resize(&processes->states, (size_t)id + 1);
    processes->states.items[id].own_pid = pid;
    return *ht_map_insert(&processes->by_pid, (uint32_t)pid) = id;
}

static int parent_as_we_see_it(const struct ht_processes *processes, const struct ht_arrival *arrival) {
    struct ht_proc_status status;
    if (arrival->greeting.pid == arrival->pid)
        return arrival->greeting.parent_pid;
    if (ht_proc_status(arrival->pid, &status))
        return status.parent;
    uint32_t parent = ht_map_get(&processes->by_own_pid, (uint32_t)arrival->greeting.parent_pid);
    return (int)processes->interner->capture->processes.items[parent].pid;
}

uint32_t ht_processes_admit(struct ht_processes *processes, const struct ht_arrival *arrival, int64_t start_ns) {
    const struct ht_greeting *greeting = &arrival->greeting;
    uint32_t id = greeting->forked ? 0 : ht_map_get(&processes->by_pid, (uint32_t)arrival->pid);
    // The start time is 0 for a process that has no /proc.
    uint64_t known_ticks = id ? processes->states.items[id].start_ticks : 0;
    if (!id || (known_ticks && greeting->start_ticks && known_ticks != greeting->start_ticks))
        id = ht_processes_add(processes, arrival->pid, parent_as_we_see_it(processes, arrival), start_ns);
    struct ht_process_state *state = &processes->states.items[id];
    state->start_ticks = greeting->start_ticks;
    state->own_pid = greeting->pid;
    state->image_count++;
    if (!state->was_reaped)
        ht_processes_edit(processes, id)->end_ns = 0;
    return *ht_map_insert(&processes->by_own_pid, (uint32_t)greeting->pid) = id;
}

int64_t ht_processes_note_cpu(struct ht_processes *processes, uint32_t process, int64_t clock_ns) {
    struct ht_process_state *state = &processes->states.items[process];
    if (clock_ns > state->cpu_ns) {
        processes->cpu_ns = ht_plus(processes->cpu_ns, clock_ns - state->cpu_ns);
        state->cpu_ns = clock_ns;
    }
    return state->cpu_ns - state->earlier_cpu_ns;
}

void ht_processes_note_exit(struct ht_processes *processes, uint32_t process, int status) {
    if (processes->states.items[process].was_reaped)
        return;
    struct ht_process *record = ht_processes_edit(processes, process);
    record->ending = HT_ENDING_EXITED;
    record->code = (uint32_t)status & 0xff;
}

void ht_processes_note_reaped(struct ht_processes *processes, struct ht_reaping reaping) {
    uint32_t reaper = reaping.reaper;
    int wait_status = reaping.wait_status;
    const struct ht_process *records = processes->interner->capture->processes.items;
    bool shares_our_view = !reaper || processes->states.items[reaper].own_pid == (int32_t)records[reaper].pid;
    uint32_t id = ht_map_get(shares_our_view ? &processes->by_pid : &processes->by_own_pid, (uint32_t)reaping.pid);
    if (!id || processes->states.items[id].was_reaped ||
        (!shares_our_view && records[id].parent_pid != records[reaper].pid))
        return;
    processes->states.items[id].was_reaped = true;
    struct ht_process *record = ht_processes_edit(processes, id);
    record->ending = WIFSIGNALED(wait_status) ? HT_ENDING_KILLED : HT_ENDING_EXITED;
    record->code = (uint32_t)(WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
    record->end_ns = record->end_ns ? ht_min(record->end_ns, reaping.time_ns) : reaping.time_ns;
}

void ht_processes_settle_reapings(struct ht_processes *processes, int64_t until_ns, int64_t now_ns) {
    ht_vector_each (reaping, &processes->reapings) {
        reaping->time_ns = ht_min(ht_max(reaping->time_ns, 1), now_ns); // The reaper's clock may be faked.
        if (reaping->time_ns <= until_ns)
            ht_processes_note_reaped(processes, *reaping);
    }
    ht_vector_keep(reaping, &processes->reapings, reaping->time_ns > until_ns);
}

void ht_processes_renumber(struct ht_processes *processes, const struct ht_renumbering *renumbering) {
    const struct ht_capture *capture = processes->interner->capture;
    const uint32_t *ids = renumbering->ids[HT_TABLE_PROCESSES];
    size_t kept = 1;
    for (size_t id = 1; id < processes->states.count; id++)
        if (ids[id])
            processes->states.items[kept++] = processes->states.items[id];
    processes->states.count = kept;
    ht_vector_resize(&processes->states, capture->processes.count);
    ht_auto_vector ht_ids by_pid = ht_map_take_ids(&processes->by_pid);
    ht_vector_each (id, &by_pid)
        if (ids[*id])
            *ht_map_insert(&processes->by_pid, capture->processes.items[ids[*id]].pid) = ids[*id];
    ht_auto_vector ht_ids by_own_pid = ht_map_take_ids(&processes->by_own_pid);
    ht_vector_each (id, &by_own_pid)
        if (ids[*id])
            *ht_map_insert(&processes->by_own_pid, (uint32_t)processes->states.items[ids[*id]].own_pid) = ids[*id];
    ht_vector_each (reaping, &processes->reapings)
        ht_renumber(renumbering, HT_TABLE_PROCESSES, &reaping->reaper);
}
