#include "report/page/cells.h"

#include "profile/balance.h"
#include "profile/diff/diff.h"

// With more rows than this, shares at the count level are rounded cell by cell, and may be a few bytes off.
enum { MOST_ROWS_APART = 15000 };

// For each image, whether it was recorded at the count level. In a merged capture only some may have been.
static bool *counted_images(const struct ht_capture *capture) {
    bool *is_counted = ht_new(bool, capture->images.count);
    ht_vector_each (row, &capture->rows)
        if (ht_row_is_balancing(row))
            is_counted[row->image] = true;
    return is_counted;
}

static enum ht_cell_kind kind_of(const struct ht_row *row, const bool *is_counted) {
    if (!row->size_class)
        return HT_CELL_PLAIN;
    if (!is_counted[row->image])
        return HT_CELL_ESTIMATED;
    return ht_row_is_balancing(row) ? HT_CELL_BALANCING : HT_CELL_SAMPLED;
}

static struct ht_cell cell_of(const struct ht_page_side *side, uint32_t id, enum ht_cell_kind kind, size_t most) {
    const struct ht_row *row = &side->capture->rows.items[id];
    struct ht_cell cell = {side->process_choices[row->image],
                           side->thread_choices[row->thread],
                           side->task_choices[row->node],
                           side->tag_choices[row->node],
                           kind,
                           side->is_idle[id]};
    if (kind >= HT_CELL_SAMPLED) {
        cell.stratum = (uint32_t)ht_stratum_of(row);
        cell.row = side->capture->rows.count <= ht_min(most / 2, (size_t)MOST_ROWS_APART) ? id : 0;
    }
    return cell;
}

bool ht_cells_gather(struct ht_cells *cells, const struct ht_page_model *model, ht_cell_finder *find, void *context,
                     size_t most) {
    ht_cells_free(cells);
    ht_auto_map struct ht_map ids = {0};
    for (size_t index = 0; index < model->side_count; index++) {
        const struct ht_page_side *side = &model->sides[index];
        ht_auto_free bool *is_counted = counted_images(side->capture);
        cells->of_rows[index] = ht_new(uint32_t, side->capture->rows.count);
        for (size_t id = 1; id < side->capture->rows.count; id++) {
            const struct ht_row *row = &side->capture->rows.items[id];
            struct ht_cell wanted =
                cell_of(side, (uint32_t)id, index == HT_SIDE_BASE ? HT_CELL_BASE : kind_of(row, is_counted), most);
            find(context, index, id, &wanted);
            ht_vector_reserve(&cells->all, cells->all.count + 1);
            uint32_t *cell = ht_map_insert_record(&ids, cells->all.items, sizeof wanted, &wanted, sizeof wanted);
            if (!*cell)
                *cell = (uint32_t)ht_vector_push(&cells->all, wanted) + 1;
            if (cells->all.count > most)
                return false;
            cells->of_rows[index][id] = *cell - 1;
        }
    }
    return true;
}

void ht_cells_free(struct ht_cells *cells) {
    ht_vector_free(&cells->all);
    for (size_t side = 0; side < HT_MOST_SIDES; side++)
        free(cells->of_rows[side]);
    *cells = (struct ht_cells){0};
}

static void write_values(const struct ht_cells *cells, const struct ht_page_model *model, const char *name,
                         unsigned narrowing, enum ht_view view, ht_bundle *bundle) {
    static const char *const endings[HT_NARROWING_COUNT] = {"", ".process", ".thread", ".process.thread"};
    ht_auto_free struct ht_tally *sums = ht_new(struct ht_tally, cells->all.count);
    for (size_t index = 0; index < model->side_count; index++) {
        const struct ht_page_side *side = &model->sides[index];
        const struct ht_tally *values = side->values[index == HT_SIDE_BASE ? 0 : narrowing][view];
        for (size_t row = 1; values && row < side->capture->rows.count; row++)
            sums[cells->of_rows[index][row]] = ht_tally_plus(sums[cells->of_rows[index][row]], values[row]);
    }
    struct ht_bundle_run *bytes = ht_bundle_add(bundle, "%s.%s%s.bytes", name, ht_view_names[view], endings[narrowing]);
    struct ht_bundle_run *blocks =
        ht_bundle_add(bundle, "%s.%s%s.blocks", name, ht_view_names[view], endings[narrowing]);
    for (size_t cell = 0; cell < cells->all.count; cell++) {
        ht_bundle_put(bytes, sums[cell].value);
        ht_bundle_put(blocks, sums[cell].count);
    }
}

// The most that sampling could be said to change each cell by. Both peaks run equally high, so that adds nothing to
// them.
static void write_margins(const struct ht_cells *cells, const struct ht_page_model *model, const char *name,
                          enum ht_view view, ht_bundle *bundle) {
    ht_auto_free struct ht_amount *sums = ht_new(struct ht_amount, cells->all.count);
    for (size_t index = 0; index < model->side_count; index++) {
        const struct ht_page_side *side = &model->sides[index];
        struct ht_profile profile = {side->capture, view, side->values[0][view], .variance_factor = 1};
        for (size_t row = 1; profile.values && row < side->capture->rows.count; row++)
            ht_profile_add_row(&profile, row, &sums[cells->of_rows[index][row]]);
    }
    struct ht_bundle_run *margins = ht_bundle_add(bundle, "%s.%s.margin", name, ht_view_names[view]);
    for (size_t cell = 0; cell < cells->all.count; cell++)
        ht_bundle_put(margins, ht_whole(HT_SURE_ERRORS * sqrt(sums[cell].variance)));
}

void ht_cells_write(const struct ht_cells *cells, const struct ht_page_model *model, const char *name,
                    ht_bundle *bundle) {
    static const struct {
        const char *name;
        size_t offset;
    } fields[] = {{"process", offsetof(struct ht_cell, process)}, {"thread", offsetof(struct ht_cell, thread)},
                  {"task", offsetof(struct ht_cell, task)},       {"tags", offsetof(struct ht_cell, tags)},
                  {"kind", offsetof(struct ht_cell, kind)},       {"allocator", offsetof(struct ht_cell, allocator)},
                  {"stratum", offsetof(struct ht_cell, stratum)}, {"idle", offsetof(struct ht_cell, is_idle)}};
    for (size_t field = 0; field < HT_COUNT(fields); field++) {
        struct ht_bundle_run *run = ht_bundle_add(bundle, "%s.%s", name, fields[field].name);
        ht_vector_each (cell, &cells->all)
            ht_bundle_put(run, *(const uint32_t *)((const char *)cell + fields[field].offset));
    }
    for (size_t key = 0; key < HT_CELL_KEYS; key++) {
        struct ht_bundle_run *run = ht_bundle_add(bundle, "%s.key%zu", name, key);
        ht_vector_each (cell, &cells->all)
            ht_bundle_put_step(run, cell->keys[key]);
    }
    for (unsigned narrowing = 0; narrowing < HT_NARROWING_COUNT; narrowing++)
        for (enum ht_view view = 0; view < HT_VIEW_COUNT; view++)
            if (model->sides[HT_SIDE_NEW].values[narrowing][view])
                write_values(cells, model, name, narrowing, view, bundle);
    for (enum ht_view view = 0; model->side_count > 1 && view < HT_VIEW_COUNT; view++)
        write_margins(cells, model, name, view, bundle);
}
