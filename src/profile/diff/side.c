#include "profile/diff/side.h"

#include "base/hash.h"
#include "profile/short_names.h"

static const char *keep(struct ht_side *side, char *text) {
    uint32_t id = ht_dictionary_add(&side->texts, text);
    free(text);
    return ht_dictionary_text(&side->texts, id);
}

static struct ht_line process_line(struct ht_side *side, const struct ht_capture *capture, uint32_t process) {
    const char *command = ht_short_command(capture, &capture->processes.items[process]);
    return (struct ht_line){keep(side, ht_format("%.*s", (int)strcspn(command, " "), command)), "", command};
}

static struct ht_line line_of_member(struct ht_side *side, uint32_t member) {
    const struct ht_places *places = &side->stacks->places;
    const struct ht_capture *capture = places->capture;
    switch (side->by) {
    case HT_BY_PROCESS:
        return process_line(side, capture, member);
    case HT_BY_THREAD:
        return (struct ht_line){"", ht_thread_name(capture, member), ""};
    case HT_BY_ALLOCATOR:
        return (struct ht_line){"", ht_allocator_names[member], ""};
    case HT_BY_PACKAGE:
        return (struct ht_line){"", keep(side, ht_place_package(places, ht_place_at(places, member))), ""};
    case HT_BY_TASK:
    case HT_BY_TAG:
        return (struct ht_line){"", keep(side, ht_group_name(places, side->by, member)), ""};
    default:
        break;
    }
    struct ht_line line = ht_line_of(places, ht_place_at(places, member));
    if (side->by == HT_BY_LINE)
        return line;
    return (struct ht_line){line.file, side->by == HT_BY_FILE && *line.file ? "" : line.function, ""};
}

// Sampling may miss one of two lines that read the same, and then nothing would tell which one the other is.
static uint64_t duplicate_key(const struct ht_line *line) {
    return ht_hash_mix(ht_line_hash(line) + (*line->source ? 0 : line->number));
}

// Returns the index of its line.
static uint32_t add_group(struct ht_side *side, const struct ht_group *group, struct ht_map *duplicates) {
    struct ht_line line = line_of_member(side, group->member);
    line.value = ht_max(group->amount.tally.value, 0);
    uint32_t none = 0, *id = duplicates ? ht_map_insert(duplicates, duplicate_key(&line)) : &none;
    if (!*id) {
        ht_vector_push(&side->owners, (struct ht_owner){group->amount, group->member});
        *id = (uint32_t)ht_vector_push(&side->lines, line) + 1;
        return *id - 1;
    }
    struct ht_line *duplicate = &side->lines.items[*id - 1];
    struct ht_owner *owner = &side->owners.items[*id - 1];
    if (line.value > duplicate->value) {
        duplicate->number = line.number;
        owner->member = group->member;
    }
    ht_amount_add(&owner->amount, group->amount);
    duplicate->value = ht_max(owner->amount.tally.value, 0);
    return *id - 1;
}

static void init_side(struct ht_side *side, const struct ht_profile *profile, const struct ht_stacks *stacks,
                      enum ht_grouping by, bool keeps_duplicates, uint32_t *line_of_row) {
    const struct ht_capture *capture = profile->capture;
    *side = (struct ht_side){profile->view,   by, ht_capture_run(capture)->level, profile->total, profile->time_ns,
                             .stacks = stacks};
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_auto_vector ht_groups groups = {0};
    for (size_t row = 1; row < capture->rows.count; row++)
        ht_profile_add_row(profile, row,
                           &ht_group_of_leader(&grouper, &groups, ht_leader_of_row(&grouper, row))->amount);
    // A peak's error allows for its running high. Both sides run as high, so that drops out of a difference.
    side->total.variance /= profile->variance_factor;
    ht_auto_map struct ht_map duplicates = {0};
    ht_vector_reserve(&side->lines, groups.count);
    ht_vector_reserve(&side->owners, groups.count);
    ht_auto_free uint32_t *line_of_group = ht_new(uint32_t, groups.count);
    ht_vector_each (group, &groups) {
        group->amount.variance /= profile->variance_factor;
        line_of_group[group - groups.items] = add_group(side, group, keeps_duplicates ? NULL : &duplicates);
    }
    for (size_t row = 1; line_of_row && row < capture->rows.count; row++)
        line_of_row[row] = line_of_group[ht_group_number_of_row(&grouper, row) - 1];
}

void ht_side_init(struct ht_side *side, const struct ht_profile *profile, const struct ht_stacks *stacks,
                  enum ht_grouping by, bool keeps_duplicates) {
    init_side(side, profile, stacks, by, keeps_duplicates, NULL);
}

void ht_side_init_indexed(struct ht_side *side, const struct ht_profile *profile, const struct ht_stacks *stacks,
                          enum ht_grouping by, uint32_t *line_of_row) {
    init_side(side, profile, stacks, by, false, line_of_row);
}

void ht_side_init_selected(struct ht_side *side, const struct ht_stacks *stacks, const struct ht_selection *selection,
                           enum ht_grouping by, bool keeps_duplicates) {
    HT_AUTO_PROFILE struct ht_profile profile;
    ht_profile_init(&profile, stacks->places.capture, selection, selection->view);
    ht_side_init(side, &profile, stacks, by, keeps_duplicates);
}

void ht_side_deinit(struct ht_side *side) {
    ht_vectors_free(&side->lines, &side->owners);
    ht_dictionary_free(&side->texts);
}
