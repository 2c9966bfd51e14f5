#include "profile/callers.h"

// One row's way from its innermost place outward.
struct cursor {
    int64_t value;
    uint32_t place; // 0 past the root.
    uint32_t node;
    uint32_t next;   // In its branch's list. Cursor 0 ends a list.
    uint16_t passed; // How many places of the node's frame.
    uint8_t least_role;
};

// A branch, with the cursors that have come its way.
struct pending {
    struct ht_caller_branch caller;
    uint32_t first;
};

struct builder {
    const struct ht_places *places;
    int64_t least;
    HT_VECTOR(struct cursor) cursors;
    HT_VECTOR(struct pending) waiting; // The last comes next.
    uint32_t *numbers;                 // For each place, the index of its branch in `waiting`, plus 1, within divide().
};

static void climb(const struct ht_places *places, struct cursor *cursor) {
    const struct ht_node *nodes = places->capture->nodes.items;
    for (; cursor->node; cursor->node = nodes[cursor->node].parent, cursor->passed = 0) {
        struct ht_place_range range = ht_places_of_frame(places, nodes[cursor->node].frame);
        while (cursor->passed < range.end - range.first) {
            cursor->place = range.end[-++cursor->passed];
            if (ht_place_is_shown(ht_place_at(places, cursor->place), cursor->least_role))
                return;
        }
    }
    cursor->place = 0;
}

static int smallest_first(const void *a, const void *b) {
    const struct pending *first = a, *second = b;
    return ht_order(first->caller.value, second->caller.value) ?: ht_order(second->caller.place, first->caller.place);
}

// Adds a branch for each place that the cursors of `whole` are at, and moves them on. Returns how many it added.
static uint32_t divide(struct builder *builder, struct pending whole) {
    size_t base = builder->waiting.count, kept = base;
    struct ht_caller_branch small = {.depth = whole.caller.depth + 1};
    for (uint32_t id = whole.first, next; id; id = next) {
        struct cursor *cursor = &builder->cursors.items[id];
        uint32_t *number = &builder->numbers[cursor->place];
        next = cursor->next;
        if (!cursor->place)
            continue;
        if (!*number)
            *number = (uint32_t)ht_vector_push(&builder->waiting, (struct pending){{cursor->place, small.depth}}) + 1;
        struct pending *branch = &builder->waiting.items[*number - 1];
        branch->caller.value = ht_plus(branch->caller.value, cursor->value);
        cursor->next = branch->first;
        branch->first = id;
        climb(builder->places, cursor);
    }
    for (size_t i = base; i < builder->waiting.count; i++) {
        struct pending branch = builder->waiting.items[i];
        builder->numbers[branch.caller.place] = 0;
        if (branch.caller.value >= builder->least) {
            builder->waiting.items[kept++] = branch;
        } else {
            small.small_count++;
            small.value = ht_plus(small.value, branch.caller.value);
        }
    }
    builder->waiting.count = kept;
    if (small.small_count)
        ht_vector_push(&builder->waiting, (struct pending){small});
    qsort(builder->waiting.items + base, builder->waiting.count - base, sizeof(struct pending), smallest_first);
    return (uint32_t)(builder->waiting.count - base);
}

ht_callers ht_callers_of(const struct ht_profile *profile, const struct ht_stacks *stacks, double least_share,
                         uint32_t most_depth) {
    int64_t total = ht_max(profile->total.tally.value, 0);
    ht_auto_free uint32_t *numbers = ht_new(uint32_t, stacks->places.all.count);
    struct builder builder = {&stacks->places, (int64_t)ceil(least_share * (double)total), .numbers = numbers};
    ht_vector_resize(&builder.cursors, 1);
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        if (!profile->values[row].value)
            continue;
        uint32_t node = profile->capture->rows.items[row].node;
        struct ht_stack_filter filter = ht_stack_filter(stacks, node);
        struct cursor cursor = {
            profile->values[row].value, filter.stand_in, node, (uint32_t)builder.cursors.count - 1, 0,
            (uint8_t)filter.least_role};
        if (!cursor.place)
            climb(&stacks->places, &cursor);
        ht_vector_push(&builder.cursors, cursor);
    }
    ht_callers callers = {0};
    ht_vector_push(&builder.waiting, (struct pending){{.value = total}, (uint32_t)builder.cursors.count - 1});
    while (builder.waiting.count) {
        struct pending branch = builder.waiting.items[--builder.waiting.count];
        if (branch.first && branch.caller.depth < most_depth)
            branch.caller.child_count = divide(&builder, branch);
        ht_vector_push(&callers, branch.caller);
    }
    ht_vectors_free(&builder.cursors, &builder.waiting);
    return callers;
}
