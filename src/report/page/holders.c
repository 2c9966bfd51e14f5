#include "report/page/holders.h"

#include "report/encoding/streams.h"
#include "report/objects/report.h"

enum { MOST_SNAPSHOTS = 24, MOST_ROWS = 50, MOST_PARTS = 200, MOST_DEPTH = 4, MOST_DETAILS = 8, MOST_STACKS = 200 };

struct writing {
    struct ht_json json;
    struct ht_labels *labels;
    uint32_t *cell_of_node; // Plus 1: that of any row with the node, since all have its branches.
    const struct ht_holder_cut *cut;
    size_t part_count;
};

static void write_types(struct writing *writing, const ht_held_types *types) {
    struct ht_json *json = &writing->json;
    ht_json_open(json, "types", '[');
    for (size_t i = 0; i < ht_min(types->count, (size_t)MOST_DETAILS); i++) {
        ht_auto_free char *name = ht_held_type_label(&writing->cut->holdings, &types->items[i]);
        ht_json_open(json, NULL, '{');
        ht_page_json_text(json, "name", name, HT_PAGE_NAME_BYTES);
        ht_json_integer(json, "bytes", types->items[i].held.bytes);
        ht_json_integer(json, "count", types->items[i].held.count);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void write_lines(struct writing *writing, const struct ht_holder_row *row) {
    ht_json_open(&writing->json, "lines", '[');
    for (size_t i = 0; i < ht_min(row->lines.count, (size_t)MOST_DETAILS) && row->lines.items[i].bytes; i++) {
        const struct ht_held_line *line = &row->lines.items[i];
        ht_json_integers(&writing->json, NULL,
                         (int64_t[]){ht_label_of(writing->labels, line->place, HT_BY_LINE), line->bytes}, 2);
    }
    ht_json_close(&writing->json, ']');
}

// Samples are estimates, and a row's size is not. So its stacks may not add up to more.
static void write_stacks(struct writing *writing, const struct ht_holder_row *row) {
    const struct ht_holdings *holdings = &writing->cut->holdings;
    ht_auto_free int64_t *bytes = ht_new(int64_t, holdings->stacks.count);
    double sum = 0;
    for (size_t i = 0; i < holdings->stacks.count; i++) {
        const struct ht_held_stack *stack = &holdings->stacks.items[i];
        if (writing->cell_of_node[stack->node] && ht_holder_row_has(writing->cut, row, stack->holding))
            bytes[i] = stack->bytes;
        sum += (double)bytes[i];
    }
    ht_auto_free bool *is_heavy = ht_mark_heaviest(bytes, holdings->stacks.count, MOST_STACKS);
    double scale = sum > (double)row->held.bytes ? (double)row->held.bytes / sum : 1;
    ht_json_open(&writing->json, "stacks", '[');
    for (size_t i = 0; i < holdings->stacks.count; i++)
        if (is_heavy[i])
            ht_json_integers(&writing->json, NULL,
                             (int64_t[]){writing->cell_of_node[holdings->stacks.items[i].node] - 1,
                                         ht_whole(scale * (double)bytes[i])},
                             2);
    ht_json_close(&writing->json, ']');
}

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than MOST_DEPTH.
static void write_holder(struct writing *writing, const struct ht_holder_row *row, size_t depth) {
    struct ht_json *json = &writing->json;
    ht_auto_free char *name = ht_holder_row_name(writing->cut, row);
    ht_json_open(json, NULL, '{');
    ht_page_json_text(json, "name", name, HT_PAGE_NAME_BYTES);
    ht_json_integer(json, "bytes", row->held.bytes);
    ht_json_integer(json, "count", row->held.count);
    write_types(writing, &row->types);
    write_lines(writing, row);
    write_stacks(writing, row);
    ht_holder_rows parts = depth < MOST_DEPTH && writing->part_count < MOST_PARTS ? ht_holder_parts(writing->cut, row)
                                                                                  : (ht_holder_rows){0};
    writing->part_count += parts.count;
    ht_json_open(json, "parts", '[');
    ht_vector_each (part, &parts)
        write_holder(writing, part, depth + 1);
    ht_json_close(json, ']');
    ht_holder_rows_free(&parts);
    ht_json_close(json, '}');
}

static void write_snapshot(struct writing *writing, const struct ht_objects *objects) {
    struct ht_json *json = &writing->json;
    writing->cut = &objects->cut;
    writing->part_count = 0;
    ht_auto_free char *headline = ht_objects_headline(objects);
    ht_json_open(json, NULL, '{');
    ht_json_integer(json, "pid", objects->query->selection.pid);
    ht_json_string(json, "view", ht_view_names[objects->query->selection.view]);
    ht_page_json_text(json, "headline", headline, HT_PAGE_REMARK_BYTES);
    ht_json_integer(json, "bytes", objects->cut.total.bytes);
    ht_page_json_notes(json, "notes", &objects->notes);
    ht_json_integer(json, "count", (int64_t)objects->shown.count);
    ht_json_open(json, "holders", '[');
    for (size_t i = 0; i < ht_min(objects->shown.count, (size_t)MOST_ROWS); i++)
        write_holder(writing, objects->shown.items[i].row, 0);
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}

void ht_page_write_holders(struct ht_labels *labels, const struct ht_cells *stacks, ht_bundle *bundle) {
    const struct ht_page_model *model = labels->model;
    const struct ht_capture *capture = model->query->capture;
    if (!ht_has_snapshots(capture))
        return;
    ht_auto_free uint32_t *cell_of_node = ht_new(uint32_t, capture->nodes.count);
    for (size_t row = 1; row < capture->rows.count; row++)
        cell_of_node[capture->rows.items[row].node] = stacks->of_rows[HT_SIDE_NEW][row] + 1;
    struct writing writing = {{ht_stream_into(&ht_bundle_add(bundle, "snapshots")->bytes)}, labels, cell_of_node};
    ht_json_open(&writing.json, NULL, '[');
    size_t count = 0;
    ht_vector_each (pid, &model->pids) {
        bool is_asked_for = !*pid || *pid == model->query->selection.pid;
        for (enum ht_view view = HT_VIEW_PEAK; view <= HT_VIEW_END; view++) {
            struct ht_query query = {
                capture, {view, .pid = *pid}, model->query->frames, .own_code = model->query->own_code};
            HT_AUTO_OBJECTS struct ht_objects objects = {0};
            if ((is_asked_for || (model->examines_processes && count < MOST_SNAPSHOTS)) &&
                ht_objects_init(&objects, &query, NULL, &(struct ht_error){0})) {
                write_snapshot(&writing, &objects);
                count++;
            }
        }
    }
    ht_json_close(&writing.json, ']');
    fclose(writing.json.out);
}
