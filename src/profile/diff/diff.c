#include "profile/diff/diff.h"

static struct ht_difference between_amounts(struct ht_amount old, struct ht_amount new) {
    return (struct ht_difference){HT_NO_MATCH, HT_NO_MATCH, ht_max(old.tally.value, 0), ht_max(new.tally.value, 0),
                                  old.variance + new.variance};
}

static struct ht_amount amount_at(const struct ht_side *side, uint32_t index) {
    return index == HT_NO_MATCH ? (struct ht_amount){0} : side->owners.items[index].amount;
}

static struct ht_difference between_lines(const struct ht_diff *diff, uint32_t old_index, uint32_t new_index) {
    struct ht_difference row = between_amounts(amount_at(diff->old, old_index), amount_at(diff->new, new_index));
    row.old_index = old_index;
    row.new_index = new_index;
    return row;
}

static int rank_of(const struct ht_difference *row) {
    return ht_is_real_change(row) ? 0 : 1 + !ht_is_noise(row);
}

static int most_telling_first(const void *a, const void *b) {
    const struct ht_difference *first = a, *second = b;
    return ht_order(rank_of(first), rank_of(second)) ?: ht_order(llabs(ht_change_of(second)), llabs(ht_change_of(first))) ?: ht_order(second->new_value, first->new_value) ?: ht_order(first->new_index, second->new_index) ?: ht_order(first->old_index, second->old_index);
}

static void add_row(struct ht_diff *diff, struct ht_difference row) {
    if (!row.old_value && !row.new_value)
        return;
    diff->real_count += ht_is_real_change(&row);
    diff->noise_count += ht_is_noise(&row);
    ht_vector_push(&diff->rows, row);
}

// A line that a baseline lacks may have been just too small for it.
static void add_unmatched(struct ht_diff *diff, uint32_t old_index, uint32_t new_index) {
    struct ht_difference row = between_lines(diff, old_index, new_index);
    double unknown = (double)(old_index == HT_NO_MATCH ? diff->old : diff->new)->omitted_below;
    double value = (double)ht_max(row.old_value, row.new_value);
    if (unknown > 0 && value < unknown + HT_SURE_ERRORS * sqrt(row.variance))
        return;
    add_row(diff, row);
}

void ht_diff_init(struct ht_diff *diff, const struct ht_side *old, const struct ht_side *new) {
    *diff = (struct ht_diff){old, new, between_amounts(old->total, new->total)};
    ht_auto_free uint32_t *matches =
        ht_match_lines(old->lines.items, old->lines.count, new->lines.items, new->lines.count);
    ht_auto_free bool *is_matched = ht_new(bool, new->lines.count);
    for (uint32_t index = 0; index < old->lines.count; index++) {
        if (matches[index] == HT_NO_MATCH) {
            add_unmatched(diff, index, HT_NO_MATCH);
        } else {
            is_matched[matches[index]] = true;
            add_row(diff, between_lines(diff, index, matches[index]));
        }
    }
    for (uint32_t index = 0; index < new->lines.count; index++)
        if (!is_matched[index])
            add_unmatched(diff, HT_NO_MATCH, index);
    ht_vector_sort(&diff->rows, most_telling_first);
}

// The samples that came, and those that went: what was there, and what came, less what is there now.
static double shared_variance(struct ht_amount old, struct ht_amount new, const struct ht_amount *allocated) {
    if (!allocated)
        return fabs(new.variance - old.variance);
    return fmin(old.variance + new.variance, fabs(2 * allocated->variance + old.variance - new.variance));
}

// The sides keep their duplicates. `between` is what was allocated in the meantime, or NULL if the view is one that
// only adds up. Samples that count on both sides are no noise.
static void compare_moments(struct ht_diff *diff, const struct ht_side *old, const struct ht_side *new,
                            const struct ht_side *between) {
    *diff = (struct ht_diff){old, new, between_amounts(old->total, new->total)};
    diff->total.variance = shared_variance(old->total, new->total, between ? &between->total : NULL);
    for (uint32_t index = 0; index < new->lines.count; index++) {
        struct ht_difference row = between_lines(diff, index, index);
        row.variance = shared_variance(amount_at(old, index), amount_at(new, index),
                                       between ? &between->owners.items[index].amount : NULL);
        add_row(diff, row);
    }
    ht_vector_sort(&diff->rows, most_telling_first);
}

void ht_diff_deinit(struct ht_diff *diff) {
    ht_vector_free(&diff->rows);
}

enum ht_diff_outcome ht_diff_gate(const struct ht_diff *diff, double limit) {
    if ((double)ht_change_of(&diff->total) <= limit)
        return HT_WITHIN_LIMIT;
    // One line's growth can be certain while the noise of all the others blurs the total.
    struct ht_amount sure = {0};
    for (size_t i = 0; i < diff->real_count; i++)
        ht_amount_add(&sure, (struct ht_amount){{ht_change_of(&diff->rows.items[i])}, diff->rows.items[i].variance});
    bool has_sure_lines = (double)sure.tally.value - HT_SURE_ERRORS * sqrt(sure.variance) > limit;
    return ht_is_noise(&diff->total) && !has_sure_lines ? HT_ABOVE_LIMIT_BY_NOISE : HT_ABOVE_LIMIT;
}

const struct ht_difference *ht_diff_culprit(const struct ht_diff *diff) {
    ht_vector_each (row, &diff->rows)
        if (ht_change_of(row) > 0)
            return row;
    return NULL;
}

// The run as it stood at a time.
static struct ht_selection as_of(struct ht_selection selection, int64_t time_ns) {
    selection.from_ns = 0;
    selection.to_ns = time_ns;
    if (selection.view == HT_VIEW_RESIDENT)
        selection.at_ns = ht_max(time_ns, 1);
    return selection;
}

void ht_two_moments_init(struct ht_two_moments *moments, const struct ht_stacks *stacks,
                         const struct ht_selection *selection, enum ht_grouping by, bool has_chosen_view) {
    struct ht_selection window = *selection;
    if (!has_chosen_view && window.view == HT_VIEW_PEAK)
        window.view = HT_VIEW_END;
    struct ht_selection before = as_of(window, window.from_ns), after = as_of(window, window.to_ns);
    ht_side_init_selected(&moments->old, stacks, &before, by, true);
    ht_side_init_selected(&moments->new, stacks, &after, by, true);
    if (window.view == HT_VIEW_END)
        moments->old.view = moments->new.view = HT_VIEW_MOMENT;

    bool is_live = !ht_view_is_sum(window.view);
    HT_AUTO_SIDE struct ht_side between = {0};
    window.view = HT_VIEW_ALLOCATED;
    window.from_ns = ht_min(window.from_ns, moments->old.time_ns);
    if (is_live)
        ht_side_init_selected(&between, stacks, &window, by, true);
    compare_moments(&moments->diff, &moments->old, &moments->new, is_live ? &between : NULL);
}

void ht_two_moments_deinit(struct ht_two_moments *moments) {
    ht_diff_deinit(&moments->diff);
    ht_side_deinit(&moments->old);
    ht_side_deinit(&moments->new);
}
