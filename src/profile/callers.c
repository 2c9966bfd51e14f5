#include "profile/callers.h"

// One row's way from its innermost place outward.
struct climber {
    int64_t value;
    uint32_t place; // Where it is. 0 past the root.
    uint32_t node;
    uint16_t passed; // Of the places of the node's frame.
    uint8_t least_role;
};

// Climbers that have come the same way.
struct party {
    struct ht_caller_branch caller;
    size_t first, end;
};

struct builder {
    const struct ht_places *places;
    int64_t least;
    HT_VECTOR(struct climber) climbers, spare;
    HT_VECTOR(struct party) waiting; // The last comes next.
    uint32_t *numbers;               // For each place, the index of its party in `waiting`, plus 1, during a division.
};

static void climb(const struct ht_places *places, struct climber *climber) {
    const struct ht_node *nodes = places->capture->nodes.items;
    for (; climber->node; climber->node = nodes[climber->node].parent, climber->passed = 0) {
        struct ht_place_range span = ht_places_of_frame(places, nodes[climber->node].frame);
        while (climber->passed < span.end - span.first) {
            climber->place = span.end[-++climber->passed];
            if (ht_place_is_shown(ht_place_at(places, climber->place), climber->least_role))
                return;
        }
    }
    climber->place = 0;
}

// Adds a party for each place that the climbers of `whole` are at, and moves them on.
static void gather(struct builder *builder, struct party whole) {
    size_t base = builder->waiting.count;
    struct climber *climbers = builder->climbers.items;
    for (size_t i = whole.first; i < whole.end; i++) {
        uint32_t place = climbers[i].place, *number = &builder->numbers[place];
        if (!place)
            continue;
        if (!*number)
            *number = (uint32_t)ht_vector_push(&builder->waiting, (struct party){{place, whole.caller.depth + 1}}) + 1;
        struct party *party = &builder->waiting.items[*number - 1];
        party->caller.value = ht_plus(party->caller.value, climbers[i].value);
        party->end++;
    }
    size_t next = whole.first;
    for (size_t i = base; i < builder->waiting.count; i++) {
        struct party *party = &builder->waiting.items[i];
        party->first = next;
        next += party->end;
        party->end = party->first;
    }
    builder->spare.count = 0;
    ht_vector_reserve(&builder->spare, whole.end - whole.first);
    memcpy(builder->spare.items, climbers + whole.first, (whole.end - whole.first) * sizeof *climbers);
    for (struct climber *climber = builder->spare.items; climber < builder->spare.items + whole.end - whole.first;
         climber++) {
        if (!climber->place)
            continue;
        struct party *party = &builder->waiting.items[builder->numbers[climber->place] - 1];
        if (party->caller.value >= builder->least)
            climb(builder->places, climber);
        climbers[party->end++] = *climber;
    }
}

static int smallest_first(const void *a, const void *b) {
    const struct ht_caller_branch *first = &((const struct party *)a)->caller,
                                  *second = &((const struct party *)b)->caller;
    int order = ht_order(first->value, second->value);
    return order ? order : ht_order(second->place, first->place);
}

// Returns the number of parties that `whole` falls into.
static uint32_t divide(struct builder *builder, struct party whole) {
    size_t base = builder->waiting.count, kept = base;
    gather(builder, whole);
    struct ht_caller_branch small = {.depth = whole.caller.depth + 1};
    for (size_t i = base; i < builder->waiting.count; i++) {
        struct party party = builder->waiting.items[i];
        builder->numbers[party.caller.place] = 0;
        if (party.caller.value >= builder->least) {
            builder->waiting.items[kept++] = party;
        } else {
            small.small_count++;
            small.value = ht_plus(small.value, party.caller.value);
        }
    }
    builder->waiting.count = kept;
    if (small.small_count)
        ht_vector_push(&builder->waiting, (struct party){small});
    qsort(builder->waiting.items + base, builder->waiting.count - base, sizeof(struct party), smallest_first);
    return (uint32_t)(builder->waiting.count - base);
}

ht_callers ht_callers_of(const struct ht_profile *profile, const struct ht_stacks *stacks, double least_share,
                         uint32_t most_depth) {
    int64_t total = ht_max(profile->total.tally.value, 0);
    ht_auto_free uint32_t *numbers = ht_new(uint32_t, stacks->places.all.count);
    struct builder builder = {&stacks->places, (int64_t)ceil(least_share * (double)total), .numbers = numbers};
    for (size_t row = 1; row < profile->capture->rows.count; row++) {
        if (!profile->values[row].value)
            continue;
        uint32_t node = profile->capture->rows.items[row].node;
        struct ht_stack_filter filter = ht_stack_filter(stacks, node);
        struct climber climber = {profile->values[row].value, filter.stand_in, node, 0, (uint8_t)filter.least_role};
        if (!climber.place)
            climb(&stacks->places, &climber);
        ht_vector_push(&builder.climbers, climber);
    }
    ht_callers callers = {0};
    ht_vector_push(&builder.waiting, (struct party){{.value = total}, 0, builder.climbers.count});
    while (builder.waiting.count) {
        struct party party = builder.waiting.items[--builder.waiting.count];
        if (party.first < party.end && party.caller.depth < most_depth)
            party.caller.child_count = divide(&builder, party);
        ht_vector_push(&callers, party.caller);
    }
    ht_vector_free(&builder.climbers);
    ht_vector_free(&builder.spare);
    ht_vector_free(&builder.waiting);
    return callers;
}
