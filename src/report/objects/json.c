#include "report/json_parts.h"
#include "report/objects/report.h"

enum { DETAILS_PER_ROW = 10 };

static void put_held(struct ht_json *json, struct ht_held held) {
    ht_json_integer(json, "bytes", held.bytes);
    ht_json_integer(json, "count", held.count);
}

static void put_type_name(struct ht_json *json, const struct ht_holdings *holdings, const struct ht_held_type *type) {
    ht_json_string(json, "type", ht_held_type_name(holdings, type));
    ht_json_string_if_any(json, "dtype", ht_holdings_text(holdings, type->dtype));
    ht_json_string_if_any(json, "shape", ht_holdings_text(holdings, type->shape));
}

struct writing {
    struct ht_json json;
    const struct ht_objects *objects;
};

static void put_types(struct writing *writing, const char *key, const ht_held_types *types, size_t most) {
    const struct ht_holdings *holdings = &writing->objects->cut.holdings;
    struct ht_json *json = &writing->json;
    ht_json_open(json, key, '[');
    for (size_t i = 0; i < ht_min(types->count, most); i++) {
        const struct ht_held_type *type = &types->items[i];
        ht_json_open(json, NULL, '{');
        put_type_name(json, holdings, type);
        put_held(json, type->held);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void put_lines(struct ht_json *json, const char *key, const struct ht_holder_row *row, size_t most) {
    ht_json_open(json, key, '[');
    for (size_t i = 0; i < ht_min(row->lines.count, most) && row->lines.items[i].bytes; i++) {
        const struct ht_held_line *line = &row->lines.items[i];
        ht_json_open(json, NULL, '{');
        ht_json_place(json, line->places, ht_place_at(line->places, line->place));
        ht_json_integer(json, "bytes", line->bytes);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

static void put_sharers(struct ht_json *json, const struct ht_holder_cut *cut, const struct ht_holder_row *row) {
    ht_json_open(json, "sharers", '[');
    char *path;
    for (size_t i = 0; (path = ht_holder_row_sharer(cut, row, i)); i++) {
        ht_json_string(json, NULL, path);
        free(path);
    }
    ht_json_close(json, ']');
}

static void put_holders(struct writing *writing, size_t most) {
    const struct ht_objects *objects = writing->objects;
    struct ht_json *json = &writing->json;
    ht_json_open(json, "holders", '[');
    ht_vector_each (shown, &objects->shown) {
        enum ht_holder_kind kind = ht_holder_row_kind(&objects->cut, shown->row);
        bool is_said_apart = !objects->holding && (kind == HT_HOLDER_GARBAGE || kind == HT_HOLDER_LOST);
        if (is_said_apart || !most)
            continue;
        most--;
        ht_auto_free char *path = ht_holder_row_name(&objects->cut, shown->row);
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "path", path);
        put_held(json, shown->row->held);
        if (objects->holding)
            ht_json_integer(json, "holding_bytes", shown->holding_bytes);
        put_sharers(json, &objects->cut, shown->row);
        put_types(writing, "types", &shown->row->types, DETAILS_PER_ROW);
        put_lines(json, "lines", shown->row, DETAILS_PER_ROW);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}

void ht_write_objects_json(FILE *out, const struct ht_objects *objects) {
    struct writing writing = {{out}, objects};
    struct ht_json *json = &writing.json;
    const struct ht_capture *capture = objects->query->capture;
    const struct ht_snapshot *snapshot = ht_source_snapshot(objects->source);
    const struct ht_snapshot *old = objects->old.id ? ht_source_snapshot(objects->old) : &capture->snapshots.items[0];
    const struct ht_holder_row *garbage = ht_holder_row_of_kind(&objects->cut, HT_HOLDER_GARBAGE);
    const struct ht_holder_row *lost = ht_holder_row_of_kind(&objects->cut, HT_HOLDER_LOST);
    size_t most = objects->query->top_rows ? objects->query->top_rows : SIZE_MAX;
    ht_json_open(json, NULL, '{');
    ht_json_run(json, capture);
    ht_json_integer(json, "pid", ht_snapshot_owner(capture, objects->source.id)->pid);
    ht_json_seconds(json, "time_s", snapshot->time_ns);
    if (objects->old.id)
        ht_json_seconds(json, "old_time_s", old->time_ns);
    ht_json_seconds(json, "pause_s", snapshot->pause_ns);
    put_held(json, objects->cut.total);
    ht_json_integer(json, "garbage_bytes", garbage->held.bytes);
    ht_json_integer(json, "lost_bytes", lost->held.bytes);
    ht_json_integer(json, "lost_count", lost->held.count);
    ht_json_integer(json, "unseen_bytes", ht_minus(snapshot->unseen_bytes, old->unseen_bytes));
    put_holders(&writing, most);
    put_types(&writing, "types", &objects->cut.types, most);
    put_types(&writing, "garbage_types", &garbage->types, DETAILS_PER_ROW);
    put_types(&writing, "cycle_types", &objects->cut.cycle_types, DETAILS_PER_ROW);
    put_lines(json, "garbage", garbage, most);
    put_types(&writing, "lost_types", &lost->types, DETAILS_PER_ROW);
    put_lines(json, "lost", lost, most);
    ht_json_remarks(json, capture, &objects->notes);
    ht_json_close(json, '}');
}

static void put_change(struct ht_json *json, struct ht_held held) {
    ht_json_integer(json, "old_bytes", held.old_bytes);
    ht_json_integer(json, "new_bytes", ht_plus(held.old_bytes, held.bytes));
    ht_json_integer(json, "change_bytes", held.bytes);
    ht_json_integer(json, "old_count", held.old_count);
    ht_json_integer(json, "new_count", ht_plus(held.old_count, held.count));
    ht_json_integer(json, "change_count", held.count);
}

void ht_write_objects_diff_json(FILE *out, const struct ht_objects *objects) {
    struct writing writing = {{out}, objects};
    struct ht_json *json = &writing.json;
    const struct ht_holder_cut *cut = &objects->cut;
    ht_json_open(json, NULL, '{');
    ht_json_string(json, "view", ht_view_names[objects->query->selection.view]);
    ht_json_string(json, "by", ht_objects_by_choices.names[objects->by]);
    ht_json_unit(json, objects->query->selection.view);
    ht_json_seconds(json, "old_time_s", ht_source_snapshot(objects->old)->time_ns);
    ht_json_seconds(json, "new_time_s", ht_source_snapshot(objects->source)->time_ns);
    put_change(json, cut->total);
    ht_json_string_if_any(json, "limit", objects->limit ? objects->limit : "");
    ht_json_boolean(json, "failed", objects->is_above_limit || objects->blind_spot);
    ht_json_boolean(json, "judged", !objects->blind_spot);
    ht_json_notes(json, &objects->notes);
    ht_json_open(json, "rows", '[');
    for (size_t i = 0; i < ht_objects_row_count(objects, SIZE_MAX); i++) {
        ht_json_open(json, NULL, '{');
        if (objects->by == HT_OBJECTS_BY_TYPE) {
            put_type_name(json, &cut->holdings, &cut->types.items[i]);
            put_change(json, cut->types.items[i].held);
        } else {
            const struct ht_holder_row *row = objects->shown.items[i].row;
            ht_auto_free char *path = ht_holder_row_name(cut, row);
            ht_json_string(json, "path", path);
            put_change(json, row->held);
            put_types(&writing, "types", &row->types, DETAILS_PER_ROW);
            put_lines(json, "lines", row, DETAILS_PER_ROW);
        }
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
    ht_json_close(json, '}');
}
