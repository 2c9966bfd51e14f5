#include "report/objects/held_by.h"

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

struct ht_held_by ht_held_by_of(const struct ht_stacks *stacks, const bool *is_wanted, uint32_t snapshot,
                                uint32_t pid) {
    struct ht_held_by held_by = {0};
    snapshot = snapshot ? snapshot : snapshot_with_most(stacks->places.capture, is_wanted, pid);
    if (!snapshot)
        return held_by;
    struct ht_holder_cut cut;
    ht_holder_cut_init(&cut, (struct ht_snapshot_source){stacks, snapshot}, (struct ht_snapshot_source){0});
    ht_auto_free int64_t *bytes = ht_held_of_stacks(&cut, is_wanted);
    for (size_t index = 0; index < cut.rows.count; index++)
        held_by.bytes = ht_plus(held_by.bytes, bytes[index]);
    while (held_by.count < HT_MOST_HELD_BY) {
        size_t most = 0;
        for (size_t index = 1; index < cut.rows.count; index++)
            most = bytes[index] > bytes[most] ? index : most;
        if (bytes[most] <= ht_max(held_by.bytes / 10, 0))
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

void ht_held_by_free(struct ht_held_by *held_by) {
    for (size_t i = 0; i < held_by->count; i++)
        free(held_by->rows[i].path);
}

void ht_show_held_by(struct ht_screen *screen, const struct ht_held_by *held_by, size_t indent) {
    for (size_t i = 0; i < held_by->count; i++) {
        int64_t bytes = held_by->rows[i].bytes;
        ht_auto_free char *share = bytes < held_by->bytes - held_by->bytes / 10
                                       ? ht_format("%s ", ht_share_label(bytes, held_by->bytes).text)
                                       : ht_copy_text("");
        ht_auto_free char *words = ht_format("%s%s", share, held_by->rows[i].is_held ? "held by" : "is");
        ht_auto_free char *path = ht_copy_text(held_by->rows[i].path);
        ht_spell_arrows(path, screen->terminal);
        ht_screen_words(screen, HT_TONE_PLAIN, indent, words);
        ht_screen_words(screen, HT_TONE_STRONG, indent, path);
        ht_screen_new_line(screen);
    }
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
