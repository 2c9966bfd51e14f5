#include "report/objects/report.h"

#include "base/text.h"
#include "base/units.h"
#include "report/wording.h"

const struct ht_choices ht_objects_by_choices = {(const char *const[]){"holder", "type"}, 2};
const struct ht_choices ht_snapshot_view_choices = {ht_view_names, HT_VIEW_END + 1};

bool ht_objects_check(const struct ht_query *query, struct ht_error *error) {
    const struct ht_capture *capture = query->capture;
    enum ht_view view = query->selection.view;
    if (view != HT_VIEW_PEAK && view != HT_VIEW_END && view != HT_VIEW_MOMENT)
        return ht_fail(error, "snapshots have the views peak and end, and not %s", ht_view_names[view]);
    if (ht_selection_is_partial(&query->selection))
        return ht_fail(error, "a snapshot is of a whole process, and cannot be narrowed to a thread or a tag");
    if (ht_choose_snapshot(capture, &query->selection))
        return true;
    ht_auto_free char *lack = ht_has_snapshots(capture) ? ht_format("process %u has no snapshot", query->selection.pid)
                                                        : ht_copy_text("the capture has no snapshot");
    ht_vector_each (warning, &capture->warnings) {
        const char *text = ht_capture_string(capture, warning->text);
        if (strstr(text, "snapshot") || strstr(text, "cut short") || strstr(text, "--max-size"))
            return ht_fail(error, "%s: %s", lack, text);
    }
    return ht_fail(error, "%s; record with heaptide run --objects, or look at a process with heaptide objects PID",
                   lack);
}

static struct ht_snapshot_source source_of(const struct ht_query *query, struct ht_stacks *stacks) {
    ht_stacks_init_for(stacks, query);
    return (struct ht_snapshot_source){stacks, ht_choose_snapshot(query->capture, &query->selection)};
}

static void note_other_processes(struct ht_objects *objects) {
    enum { MOST_NAMED = 5 };
    const struct ht_capture *capture = objects->query->capture;
    ht_auto_map struct ht_map seen = {0};
    ht_auto_vector ht_buffer pids = {0};
    *ht_map_insert(&seen, ht_snapshot_owner(capture, objects->source.id)->pid) = 1;
    for (uint32_t id = 1; id < capture->snapshots.count; id++) {
        uint32_t pid = ht_snapshot_owner(capture, id)->pid, *known = ht_map_insert(&seen, pid);
        ht_auto_free char *word = ht_format("%s%u", pids.count ? ", " : "", pid);
        if (!*known && seen.count <= MOST_NAMED + 1)
            ht_put_bytes(&pids, word, strlen(word));
        *known = 1;
    }
    if (pids.count)
        ht_note(&objects->notes,
                "this is the largest of %zu processes with snapshots; choose another with --pid (%.*s%s)", seen.count,
                (int)pids.count, (const char *)pids.items, seen.count > MOST_NAMED + 1 ? ", ..." : "");
}

static void add_notes(struct ht_objects *objects) {
    const struct ht_selection *selection = &objects->query->selection;
    const struct ht_snapshot *snapshot = ht_source_snapshot(objects->source);
    const struct ht_image *image = &objects->query->capture->images.items[snapshot->image];
    objects->notes = ht_notes_on_capture(objects->query->capture);
    if (!selection->pid)
        note_other_processes(objects);
    if (selection->view == HT_VIEW_PEAK && (double)snapshot->bytes < 0.8 * (double)image->peak_bytes)
        ht_note(&objects->notes, "no snapshot caught the peak of %s at %s; this is the largest",
                ht_size_label(image->peak_bytes).text, ht_duration_label(image->peak_ns).text);
    if (selection->view == HT_VIEW_END && snapshot->reason == HT_SNAPSHOT_HEIGHT)
        ht_note(&objects->notes, "there is no snapshot of the end; this is the last");
    if (snapshot->unseen_bytes > snapshot->bytes / 10 && snapshot->unseen_bytes > (int64_t)(16 * HT_MIB))
        ht_note(&objects->notes, "the snapshot could not look into %s more of private memory%s",
                ht_size_label(snapshot->unseen_bytes).text,
                snapshot->knows_blocks ? "" : "; heaptide run --objects knows native blocks and their lines too");
}

bool ht_objects_init(struct ht_objects *objects, const struct ht_query *query, const struct ht_query *old,
                     struct ht_error *error) {
    *objects = (struct ht_objects){query};
    if (!ht_objects_check(query, error) || (old && !ht_objects_check(old, error)))
        return false;
    objects->source = source_of(query, &objects->stacks);
    objects->old = old ? source_of(old, &objects->old_stacks) : objects->old;
    ht_holder_cut_init(&objects->cut, objects->source, objects->old);
    ht_vector_each (row, &objects->cut.rows)
        if (row->held.bytes || row->held.count)
            ht_vector_push(&objects->shown, (struct ht_shown_holder){row});
    add_notes(objects);
    return true;
}

void ht_objects_deinit(struct ht_objects *objects) {
    ht_holder_cut_deinit(&objects->cut);
    ht_stacks_deinit(&objects->stacks);
    ht_stacks_deinit(&objects->old_stacks);
    ht_vector_free(&objects->shown);
    ht_notes_free(&objects->notes);
}

static bool is_at(const struct ht_places *places, uint32_t frame, const char *file, uint64_t line) {
    struct ht_place_range range = ht_places_of_frame(places, frame);
    for (const uint32_t *id = range.first; id < range.end; id++) {
        const struct ht_place *place = ht_place_at(places, *id);
        const char *path = ht_place_path(places, place);
        size_t before = strlen(path) - strlen(file);
        if ((!line || place->line == line) && ht_ends_with(path, file) && (!before || path[before - 1] == '/'))
            return true;
    }
    return false;
}

static int by_holding_bytes(const void *a, const void *b) {
    const struct ht_shown_holder *first = a, *second = b;
    int order = ht_order(second->holding_bytes, first->holding_bytes);
    return order ? order : ht_order(first->row, second->row);
}

bool ht_objects_narrow(struct ht_objects *objects, const char *file_and_line, struct ht_error *error) {
    const struct ht_capture *capture = objects->query->capture;
    const struct ht_holder_cut *cut = &objects->cut;
    ht_auto_free char *file = ht_copy_text(file_and_line + (ht_starts_with(file_and_line, "./") ? 2 : 0));
    char *colon = strrchr(file, ':');
    uint64_t line = 0;
    if (colon)
        *colon = 0;
    if (!*file || (colon && (!ht_parse_whole_number(colon + 1, &line, error) || !line)))
        return ht_fail(error, "--holding must be FILE:LINE, as in views.py:31, not '%s'", file_and_line);
    if (!cut->holdings.stacks.count)
        return ht_fail(error, "this snapshot knows no allocating lines; record with heaptide run --objects");
    ht_auto_free bool *passes = ht_new(bool, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++)
        passes[id] = passes[capture->nodes.items[id].parent] ||
                     is_at(&objects->stacks.places, capture->nodes.items[id].frame, file, line);
    ht_auto_free int64_t *bytes = ht_held_of_stacks(cut, passes);
    objects->shown.count = 0;
    for (size_t index = 0; index < cut->rows.count; index++) {
        const struct ht_holder_row *row = &cut->rows.items[index];
        if (bytes[index] > 0)
            ht_vector_push(&objects->shown, (struct ht_shown_holder){row, bytes[index]});
    }
    ht_vector_sort(&objects->shown, by_holding_bytes);
    objects->holding = file_and_line;
    if (!objects->shown.count)
        ht_note(&objects->notes, "no sampled block in this snapshot was allocated at or under %s", file_and_line);
    return true;
}
