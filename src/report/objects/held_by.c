#include "report/objects/held_by.h"

#include "base/text.h"
#include "report/objects/names.h"
#include "report/wording.h"

static uint32_t snapshot_with_most(const struct ht_capture *capture, const bool *is_wanted, uint32_t pid) {
    ht_auto_free double *bytes = ht_new(double, capture->snapshots.count);
    ht_vector_each (stack, &capture->holder_stacks)
        bytes[capture->holders.items[stack->holder].snapshot] += is_wanted[stack->node] ? (double)stack->bytes : 0;
    uint32_t best = 0;
    for (uint32_t id = 1; id < capture->snapshots.count; id++)
        if (bytes[id] > 0 && bytes[id] >= bytes[best] &&
            (!pid || ht_image_process(capture, capture->snapshots.items[id].image)->pid == pid))
            best = id;
    return best;
}

// Of all that the snapshot has, if `is_wanted` is NULL.
static struct ht_held_by holders_in(const struct ht_stacks *stacks, uint32_t snapshot, const bool *is_wanted) {
    struct ht_held_by held_by = {0};
    if (!snapshot)
        return held_by;
    struct ht_holder_cut cut;
    ht_holder_cut_init(&cut, (struct ht_snapshot_source){stacks, snapshot}, (struct ht_snapshot_source){0});
    ht_auto_free int64_t *bytes = is_wanted ? ht_held_of_stacks(&cut, is_wanted) : ht_new(int64_t, cut.rows.count + 1);
    for (size_t index = 0; index < cut.rows.count; index++) {
        const struct ht_holder_row *row = &cut.rows.items[index];
        held_by.bytes = ht_plus(held_by.bytes, is_wanted ? bytes[index] : row->held.bytes);
        if (!is_wanted && ht_holder_row_kind(&cut, row) != HT_HOLDER_SMALL)
            bytes[index] = row->held.bytes;
    }
    while (held_by.count < HT_MOST_HELD_BY) {
        size_t most = 0;
        for (size_t index = 1; index < cut.rows.count; index++)
            most = bytes[index] > bytes[most] ? index : most;
        if (bytes[most] <= ht_max(held_by.bytes / 20, 0))
            break;
        enum ht_holder_kind kind = ht_holder_row_kind(&cut, &cut.rows.items[most]);
        held_by.rows[held_by.count].path = ht_holder_row_name(&cut, &cut.rows.items[most]);
        held_by.rows[held_by.count].is_held = kind != HT_HOLDER_GARBAGE && kind != HT_HOLDER_LOST;
        held_by.rows[held_by.count++].bytes = bytes[most];
        bytes[most] = 0;
    }
    ht_holder_cut_deinit(&cut);
    return held_by;
}

struct ht_held_by ht_held_by_of(const struct ht_stacks *stacks, const bool *is_wanted, uint32_t pid) {
    return holders_in(stacks, snapshot_with_most(stacks->places.capture, is_wanted, pid), is_wanted);
}

struct ht_held_by ht_largest_holders(const struct ht_stacks *stacks, uint32_t snapshot) {
    return holders_in(stacks, snapshot, NULL);
}

void ht_held_by_free(struct ht_held_by *held_by) {
    for (size_t i = 0; i < held_by->count; i++)
        free(held_by->rows[i].path);
}

void ht_show_holder(struct ht_screen *screen, const struct ht_held_by *held_by, size_t row, size_t indent) {
    ht_auto_free char *path = ht_copy_text(held_by->rows[row].path);
    ht_spell_arrows(path, screen->terminal);
    ht_screen_words(screen, HT_TONE_PLAIN, indent, held_by->rows[row].is_held ? "held by" : "is");
    ht_screen_words(screen, HT_TONE_ACCENT, indent, path);
    ht_screen_new_line(screen);
}

void ht_show_held_by(struct ht_screen *screen, const struct ht_held_by *held_by, size_t indent) {
    for (size_t i = 0; i < held_by->count; i++) {
        if (held_by->rows[i].bytes < held_by->bytes - held_by->bytes / 10)
            ht_screen_words(screen, HT_TONE_STRONG, indent,
                            ht_share_label(held_by->rows[i].bytes, held_by->bytes).text);
        ht_show_holder(screen, held_by, i, indent);
    }
}

void ht_show_way_to_snapshots(struct ht_screen *screen, const struct ht_query *query) {
    const struct ht_capture *capture = query->capture;
    const struct ht_process *process = ht_selection_process(&query->selection, capture);
    const char *command = ht_capture_string(capture, ht_capture_run(capture)->command);
    bool may_be_running = process->ending == HT_ENDING_STOPPED || (!process->ending && !process->end_ns);
    ht_auto_free char *start = may_be_running && process->pid
                                   ? ht_format("to see who holds it: heaptide objects %u", process->pid)
                                   : ht_copy_text("to see who holds it: heaptide run --objects");
    ht_screen_words(screen, HT_TONE_FAINT, HT_MARGIN, start);
    // A command that is broken over two lines could not be pasted.
    if (ht_ends_with(start, "--objects"))
        ht_screen_words(screen, HT_TONE_FAINT, HT_MARGIN,
                        *command && screen->column + ht_screen_width_of(command) < screen->terminal.columns ? command
                                                                                                            : "...");
    ht_screen_new_line(screen);
}

void ht_json_held_by(struct ht_json *json, const struct ht_held_by *held_by) {
    ht_json_open(json, "held_by", '[');
    for (size_t i = 0; i < held_by->count; i++) {
        ht_json_open(json, NULL, '{');
        ht_json_string(json, "path", held_by->rows[i].path);
        ht_json_integer(json, "bytes", held_by->rows[i].bytes);
        ht_json_close(json, '}');
    }
    ht_json_close(json, ']');
}
