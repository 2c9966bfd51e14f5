#include "recorder/attach/targets.h"

#include "base/proc.h"

static struct ht_listed_target *find(const struct ht_targets *targets, int pid) {
    ht_vector_each (listed, &targets->all)
        if (listed->target.pid == pid)
            return listed;
    return NULL;
}

static int parent_of(int pid) {
    return (int)ht_proc_stat_number(pid, HT_STAT_PARENT);
}

static bool has_ancestor_among(int pid, const ht_ids *pids) {
    while ((pid = parent_of(pid)))
        ht_vector_each (other, pids)
            if ((int)*other == pid)
                return true;
    return false;
}

// A server's master comes before its workers in whatever order they were named, since the capture is named after it.
bool ht_targets_init(struct ht_targets *targets, const ht_ids *pids, bool wants_descendants, struct ht_error *error) {
    *targets = (struct ht_targets){.wants_descendants = wants_descendants};
    // In a container that heaptide was brought into, process 1 is the service, and no ancestor of ours.
    ht_vector_each (pid, pids)
        if (*pid == 1 && wants_descendants && has_ancestor_among(getpid(), &(ht_ids){pid, 1}))
            return ht_fail(error, "cannot attach to 1: its descendants are every process here, heaptide included; give "
                                  "the id of the service, or --no-children");
    for (int takes_descendants = false; takes_descendants <= true; takes_descendants++)
        ht_vector_each (pid, pids)
            if (!find(targets, (int)*pid) && (takes_descendants || !has_ancestor_among((int)*pid, pids)))
                ht_vector_push(&targets->all, (struct ht_listed_target){{(int)*pid}, .is_named = true});
    return true;
}

void ht_targets_deinit(struct ht_targets *targets) {
    ht_vector_each (listed, &targets->all) {
        if (listed->is_entered)
            ht_target_deinit(&listed->target);
        free(listed->refusal);
    }
    ht_vector_free(&targets->all);
}

// Lists the children of the processes that have been tried since the last search.
static void list_children(struct ht_targets *targets) {
    size_t first = targets->searched_count, end = targets->searched_count = targets->all.count;
    ht_auto_vector ht_ids pids = first < end ? ht_proc_processes() : (ht_ids){0};
    ht_vector_each (pid, &pids) {
        const struct ht_listed_target *parent = find(targets, parent_of((int)*pid));
        size_t index = parent ? (size_t)(parent - targets->all.items) : end;
        if (index < first || index >= end || (int)*pid == getpid() || find(targets, (int)*pid))
            continue;
        bool has_entered_ancestor = parent->is_entered || parent->has_entered_ancestor;
        ht_vector_push(&targets->all,
                       (struct ht_listed_target){{(int)*pid}, .has_entered_ancestor = has_entered_ancestor});
    }
}

// Our own live view may be a descendant, and so may another recording's recorder.
static bool is_heaptide(int pid) {
    return !access(ht_proc_path(pid, "exe").text, F_OK) && !ht_proc_links_differ(pid, getpid(), "exe");
}

struct ht_listed_target *ht_targets_next(struct ht_targets *targets) {
    for (;;) {
        if (targets->tried_count == targets->all.count && targets->wants_descendants)
            list_children(targets);
        if (targets->tried_count == targets->all.count)
            return NULL;
        struct ht_listed_target *listed = &targets->all.items[targets->tried_count++];
        if (listed->is_named || !is_heaptide(listed->target.pid))
            return listed;
    }
}

void ht_targets_note(struct ht_targets *targets, struct ht_listed_target *listed, const struct ht_error *refusal) {
    listed->is_entered = !refusal;
    targets->entered_count += listed->is_entered;
    // A descendant that has ended holds no memory, and nobody has asked for it.
    if (refusal && (listed->is_named || ht_proc_status_number(listed->target.live_tid, "\nVmRSS:")))
        listed->refusal = ht_copy_text(refusal->message);
    if (refusal)
        ht_target_deinit(&listed->target);
    else
        ht_vector_free(&listed->target.agent_file); // Stopping loads nothing.
}
