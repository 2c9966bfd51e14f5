#include "profile/leaks/unfreed.h"

#include "base/hash.h"
#include "base/text.h"
#include "capture/life_curves.h"
#include "profile/balance.h"
#include "profile/leaks/call_paths.h"

// The end of a tree leaves out the processes that had gone. What a process held when it called exec is no leak.
static void add_early_leavers(struct ht_profile *profile, const struct ht_selection *selection) {
    const struct ht_capture *capture = profile->capture;
    ht_auto_free uint32_t *last_images = ht_last_images(capture);
    ht_auto_free bool *is_selected = ht_selection_rows(selection, capture);
    ht_auto_free struct ht_tally *ends = ht_new(struct ht_tally, capture->rows.count);
    for (size_t id = 1; id < capture->rows.count; id++) {
        const struct ht_row *row = &capture->rows.items[id];
        const struct ht_image *image = &capture->images.items[row->image];
        if (image->left_early && last_images[image->process] == row->image && is_selected[id] &&
            image->end_ns >= selection->from_ns)
            ends[id] = row->end;
    }
    if (ht_needs_balancing(capture))
        ht_balance_samples(capture, ends);
    for (size_t id = 1; id < capture->rows.count; id++)
        if (ends[id].bytes > 0)
            profile->values[id] = (struct ht_tally){ends[id].bytes, ht_max(ends[id].blocks, 0)};
}

// Not 0 for the nodes under a function that keeps its blocks for good. The caller frees it.
static uint32_t *runtime_nodes(const struct ht_places *places) {
    static const char *const keepers[] = {"^_IO_file_doallocate$",
                                          "^_IO_wfile_doallocate$",
                                          "^_dl_allocate_tls$",
                                          "^__tz_convert$",
                                          "^tzset_internal$",
                                          "^tzset$",
                                          "^setlocale$"};
    struct ht_suppressions rules = {0};
    for (size_t i = 0; i < HT_COUNT(keepers); i++)
        ht_dictionary_add(&rules.patterns, keepers[i]);
    uint32_t *nodes = ht_suppressions_match(&rules, places);
    ht_dictionary_free(&rules.patterns);
    return nodes;
}

// libstdc++ sets aside room for exceptions while the loader starts it. That stack has no other library's frame.
static bool is_exception_pool(const struct ht_capture *capture, uint32_t node) {
    bool has_library = false, has_loader = false;
    for (; node; node = capture->nodes.items[node].parent) {
        const char *module = ht_capture_string(capture, capture->frames.items[capture->nodes.items[node].frame].module);
        if (!has_loader && ht_starts_with(ht_base_name(module), "libstdc++.so"))
            has_library = true;
        else if (has_library && ht_starts_with(ht_base_name(module), "ld-"))
            has_loader = true;
        else
            return false;
    }
    return has_loader;
}

void ht_unfreed_init(struct ht_unfreed *unfreed, const struct ht_stacks *stacks, const struct ht_selection *selection,
                     const uint32_t *patterns_of_nodes, size_t pattern_count) {
    const struct ht_capture *capture = stacks->places.capture;
    const struct ht_run *run = ht_capture_run(capture);
    bool is_moment = ht_selection_is_moment(selection);
    bool is_cut = is_moment || ht_selection_window(selection).to_ns < run->duration_ns;
    enum ht_ending ending = ht_selection_process(selection, capture)->ending;
    *unfreed = (struct ht_unfreed){.suppressed = ht_new(struct ht_amount, pattern_count + 1),
                                   .is_final = !is_cut && ending != HT_ENDING_STOPPED && (run->complete || ending)};
    struct ht_profile *profile = &unfreed->profile;
    ht_profile_init(profile, capture, selection, is_moment ? HT_VIEW_MOMENT : HT_VIEW_END);
    if (!is_cut && !selection->pid && capture->images.count > 2)
        add_early_leavers(profile, selection);

    ht_auto_free uint32_t *is_kept = runtime_nodes(&stacks->places);
    profile->total = (struct ht_amount){0};
    for (size_t id = 1; id < capture->rows.count; id++) {
        if (ht_tally_is_zero(profile->values[id]))
            continue;
        uint32_t node = capture->rows.items[id].node;
        struct ht_amount *sum =
            patterns_of_nodes[node] ? &unfreed->suppressed[patterns_of_nodes[node]] : &profile->total;
        if (sum == &profile->total && (is_kept[node] || is_exception_pool(capture, node)))
            sum = &unfreed->runtime;
        ht_profile_add_row(profile, id, sum);
        if (sum != &profile->total)
            profile->values[id] = (struct ht_tally){0};
    }
    profile->stacks_error_bytes = ht_max(profile->stacks_error_bytes, ht_amount_error(profile->total));
    if (run->level == HT_LEVEL_COUNT && !pattern_count)
        profile->total.variance = 0;
}

void ht_unfreed_deinit(struct ht_unfreed *unfreed) {
    ht_profile_deinit(&unfreed->profile);
    free(unfreed->suppressed);
}

static int largest_first(const void *a, const void *b) {
    const struct ht_unfreed_part *first = a, *second = b;
    int order = ht_order(second->amount.tally.bytes, first->amount.tally.bytes);
    return order ? order : ht_order(first->caller, second->caller);
}

struct ht_unfreed_origin *ht_unfreed_origins(const struct ht_unfreed *unfreed, const struct ht_stacks *stacks,
                                             enum ht_grouping by, const struct ht_group *groups, size_t count) {
    const struct ht_capture *capture = stacks->places.capture;
    HT_AUTO_GROUPER struct ht_grouper grouper;
    ht_grouper_init(&grouper, stacks, by);
    ht_grouper_adopt(&grouper, groups, count);
    struct ht_unfreed_origin *origins = ht_new(struct ht_unfreed_origin, count);
    ht_auto_free int64_t *most = ht_new(int64_t, count);
    ht_auto_free struct ht_call_path *paths = by == HT_BY_LINE ? ht_call_paths_of(stacks) : NULL;
    ht_auto_map struct ht_map part_numbers = {0};
    for (size_t row = 1; row < capture->rows.count; row++) {
        int64_t bytes = unfreed->profile.values[row].bytes;
        uint32_t group = bytes ? ht_group_number_of_row(&grouper, row) : 0;
        if (!group)
            continue;
        uint32_t node = capture->rows.items[row].node;
        struct ht_unfreed_origin *origin = &origins[group - 1];
        if (bytes > most[group - 1]) {
            most[group - 1] = bytes;
            origin->node = node;
        }
        if (!paths || !ht_place_is_own(ht_place_at(&stacks->places, groups[group - 1].member)))
            continue;
        uint32_t *number = ht_map_insert(&part_numbers, ht_pair(group, paths[node].caller));
        if (!*number)
            *number = (uint32_t)ht_vector_push(&origin->parts, (struct ht_unfreed_part){paths[node].caller}) + 1;
        ht_profile_add_row(&unfreed->profile, row, &origin->parts.items[*number - 1].amount);
    }
    for (struct ht_unfreed_origin *origin = origins; origin < origins + count; origin++) {
        if (origin->parts.count > 1)
            ht_vector_sort(&origin->parts, largest_first);
        else
            origin->parts.count = 0;
    }
    return origins;
}
