#include "report/page/comparison.h"

#include "profile/diff/side.h"

// Edited lines are paired by their values, and so view by view. With more rows, all take the pairs of the first view.
enum { MOST_ROWS_FOR_EACH_VIEW = 100000 };

struct pairing {
    struct ht_side sides[HT_MOST_SIDES];
    uint32_t *lines[HT_MOST_SIDES]; // For each row.
    uint32_t *matches;
};

// A shared place of the new capture, or minus one of the base's that is not shared.
static int64_t leader_of(const struct ht_page_model *model, const struct pairing *pairing, size_t side, size_t row) {
    uint32_t line = pairing->lines[side][row], new_line = side == HT_SIDE_NEW ? line : pairing->matches[line];
    if (new_line != HT_NO_MATCH)
        return pairing->sides[HT_SIDE_NEW].owners.items[new_line].member;
    return -(int64_t)(model->sides[HT_SIDE_NEW].stacks->places.all.count +
                      pairing->sides[side].owners.items[line].member);
}

// For each cell, its leader, or 0 if its rows differ in that. The caller frees it.
static int64_t *leaders_of(const struct ht_page_model *model, const struct ht_cells *cells, enum ht_frames frames,
                           enum ht_grouping by, enum ht_view view) {
    struct pairing pairing;
    for (size_t index = 0; index < HT_MOST_SIDES; index++) {
        const struct ht_page_side *side = &model->sides[index];
        pairing.lines[index] = ht_new(uint32_t, side->capture->rows.count);
        struct ht_profile profile = {side->capture, view, side->values[0][view], .variance_factor = 1};
        ht_side_init_indexed(&pairing.sides[index], &profile, &side->stacks[frames], by, pairing.lines[index]);
    }
    const struct ht_side *old = &pairing.sides[HT_SIDE_BASE], *new = &pairing.sides[HT_SIDE_NEW];
    pairing.matches = ht_match_lines(old->lines.items, old->lines.count, new->lines.items, new->lines.count);
    int64_t *leaders = ht_new(int64_t, cells->all.count);
    ht_auto_free bool *is_seen = ht_new(bool, cells->all.count);
    for (size_t side = 0; side < HT_MOST_SIDES; side++) {
        for (size_t row = 1; row < model->sides[side].capture->rows.count; row++) {
            uint32_t cell = cells->of_rows[side][row];
            int64_t leader = leader_of(model, &pairing, side, row);
            leaders[cell] = !is_seen[cell] || leaders[cell] == leader ? leader : 0;
            is_seen[cell] = true;
        }
    }
    for (size_t side = 0; side < HT_MOST_SIDES; side++) {
        ht_side_deinit(&pairing.sides[side]);
        free(pairing.lines[side]);
    }
    free(pairing.matches);
    return leaders;
}

static void write_leaders(struct ht_labels *labels, const struct ht_cells *cells, const int64_t *leaders, size_t key,
                          struct ht_bundle_run *run) {
    for (size_t cell = 0; cell < cells->all.count; cell++) {
        // What was folded stays folded.
        uint32_t label = cells->all.items[cell].keys[key];
        if (!leaders[cell] || label == HT_LABEL_FOLDED || labels->all.items[label].unit != HT_BY_LINE)
            ht_bundle_put_step(run, label);
        else
            ht_bundle_put_step(run, (leaders[cell] < 0 ? -1 : 1) *
                                        (int64_t)ht_label_of(labels, (uint32_t)llabs(leaders[cell]), HT_BY_LINE));
    }
}

static void write_grouping(struct ht_labels *labels, const struct ht_cells *cells, enum ht_frames frames,
                           enum ht_grouping by, ht_bundle *bundle) {
    const struct ht_page_model *model = labels->model;
    const struct ht_page_side *new = &model->sides[HT_SIDE_NEW], *base = &model->sides[HT_SIDE_BASE];
    ht_auto_free int64_t *leaders = NULL;
    for (enum ht_view view = 0; view < HT_VIEW_MOMENT; view++) {
        if (!new->values[0][view] || !base->values[0][view])
            continue;
        if (!leaders || new->capture->rows.count + base->capture->rows.count <= MOST_ROWS_FOR_EACH_VIEW) {
            free(leaders);
            leaders = leaders_of(model, cells, frames, by, view);
        }
        write_leaders(labels, cells, leaders, frames + (by == HT_BY_PACKAGE ? HT_FRAMES_COUNT : 0),
                      ht_bundle_add(bundle, "comparison.%s.%s.%s", ht_frames_names[frames], ht_grouping_names[by],
                                    ht_view_names[view]));
    }
}

void ht_page_write_comparison(struct ht_labels *labels, const struct ht_cells *cells, ht_bundle *bundle) {
    for (enum ht_frames frames = 0; labels->model->side_count > 1 && frames < HT_FRAMES_COUNT; frames++)
        for (enum ht_grouping by = HT_BY_LINE; by <= HT_BY_PACKAGE; by++)
            write_grouping(labels, cells, frames, by, bundle);
}
