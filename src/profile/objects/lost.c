#include "profile/objects/lost.h"

#include "profile/profile.h"

// Marks the snapshots that count. The caller frees the marks.
static bool *last_snapshots(const struct ht_capture *capture, const struct ht_selection *selection,
                            struct ht_lost *lost) {
    int64_t until_ns = ht_selection_is_moment(selection) ? selection->at_ns : ht_selection_window(selection).to_ns;
    ht_auto_free uint32_t *last = ht_new(uint32_t, capture->processes.count);
    for (uint32_t id = 1; id < capture->snapshots.count; id++) {
        const struct ht_snapshot *snapshot = &capture->snapshots.items[id];
        uint32_t *known = &last[capture->images.items[snapshot->image].process];
        if (snapshot->knows_blocks && snapshot->time_ns <= until_ns &&
            snapshot->time_ns >= capture->snapshots.items[*known].time_ns)
            *known = id;
    }
    bool *counts = ht_new(bool, capture->snapshots.count);
    for (uint32_t process = 1; process < capture->processes.count; process++) {
        if (selection->pid && capture->processes.items[process].pid != selection->pid)
            continue;
        counts[last[process]] = last[process] != 0;
        lost->is_known |= counts[last[process]];
        if (!last[process] || capture->snapshots.items[last[process]].reason == HT_SNAPSHOT_HEIGHT)
            lost->blind = lost->blind ? lost->blind : process;
    }
    return counts;
}

static int by_falling_bytes(const void *a, const void *b) {
    const struct ht_lost_line *first = a, *second = b;
    int order = ht_order(second->bytes, first->bytes);
    return order ? order : ht_order(first->place, second->place);
}

static void add_to_line(struct ht_lost *lost, struct ht_map *numbers, struct ht_lost_line line) {
    uint32_t *number = ht_map_insert(numbers, line.place);
    if (!*number)
        *number = (uint32_t)ht_vector_push(&lost->lines, (struct ht_lost_line){line.place}) + 1;
    struct ht_lost_line *sum = &lost->lines.items[*number - 1];
    sum->bytes = ht_plus(sum->bytes, line.bytes);
    sum->node = line.bytes > sum->most_bytes ? line.node : sum->node;
    sum->most_bytes = ht_max(sum->most_bytes, line.bytes);
    lost->bytes = ht_plus(lost->bytes, line.bytes);
}

struct ht_lost ht_lost_of(const struct ht_stacks *stacks, const struct ht_selection *selection,
                          const uint32_t *suppressions) {
    const struct ht_capture *capture = stacks->places.capture;
    struct ht_lost lost = {0};
    ht_auto_free bool *counts = last_snapshots(capture, selection, &lost);
    ht_auto_free double *sampled = ht_new(double, capture->holders.count);
    ht_auto_free int64_t *unsampled = ht_new(int64_t, capture->holders.count);
    for (size_t id = 1; id < capture->holders.count; id++) {
        const struct ht_holder *holder = &capture->holders.items[id];
        if (holder->kind == HT_HOLDER_LOST && counts[holder->snapshot])
            unsampled[id] = ht_max(holder->bytes, 0);
    }
    ht_vector_each (stack, &capture->holder_stacks)
        sampled[stack->holder] += (double)ht_max(stack->bytes, 0);
    ht_auto_map struct ht_map numbers = {0};
    ht_vector_each (stack, &capture->holder_stacks) {
        // Samples are estimates, and may not add up to more than was lost.
        double scale = ht_min((double)capture->holders.items[stack->holder].bytes / fmax(sampled[stack->holder], 1), 1);
        int64_t bytes = ht_take_up_to(&unsampled[stack->holder], ht_whole(ceil((double)stack->bytes * scale)));
        if (bytes && !suppressions[stack->node])
            add_to_line(&lost, &numbers,
                        (struct ht_lost_line){ht_stack_owner(stacks, stack->node), stack->node, bytes});
    }
    for (size_t id = 1; id < capture->holders.count; id++)
        if (unsampled[id])
            add_to_line(&lost, &numbers, (struct ht_lost_line){.bytes = unsampled[id]});
    ht_vector_sort(&lost.lines, by_falling_bytes);
    return lost;
}
