// Who holds the memory that the summary shows.
#include "profile/objects/choice.h"
#include "report/summary/parts.h"

#define LEAST_WORTH_ASKING_BYTES ((int64_t)(16 * HT_MIB))

static bool is_of_live_memory(const struct ht_query *query) {
    return !ht_view_is_sum(query->selection.view) && !ht_selection_is_partial(&query->selection) &&
           !query->selection.has_window;
}

uint32_t ht_summary_snapshot(const struct ht_findings *findings) {
    const struct ht_query *query = &findings->query;
    return is_of_live_memory(query) ? ht_choose_snapshot(query->capture, &query->selection) : 0;
}

void ht_show_holders(struct ht_screen *screen, const struct ht_findings *findings) {
    enum { SIZE_END = 10 };
    const struct ht_capture *capture = findings->query.capture;
    uint32_t id = ht_summary_snapshot(findings);
    HT_AUTO_HELD_BY struct ht_held_by held_by = ht_largest_holders(&findings->answer.stacks, id);
    if (!held_by.count)
        return;
    ht_auto_free char *process = capture->processes.count > 2 && !findings->query.selection.pid
                                     ? ht_format(" in pid %u", ht_snapshot_owner(capture, id)->pid)
                                     : ht_copy_text("");
    ht_screen_new_line(screen);
    ht_screen_phrase(screen, HT_TONE_FAINT, "at %s%s", ht_duration_label(capture->snapshots.items[id].time_ns).text,
                     process);
    ht_screen_new_line(screen);
    for (size_t i = 0; i < held_by.count; i++) {
        struct ht_label size = ht_size_label(held_by.rows[i].bytes);
        ht_screen_move_to(screen, SIZE_END - ht_min(strlen(size.text), (size_t)SIZE_END));
        ht_screen_put(screen, HT_TONE_STRONG, size.text);
        ht_show_holder(screen, &held_by, i, SIZE_END + 1);
    }
}

void ht_show_way_to_holders(struct ht_screen *screen, const struct ht_findings *findings) {
    const struct ht_query *query = &findings->query;
    if (!ht_has_snapshots(query->capture) && is_of_live_memory(query) &&
        findings->overview.peak.tally.bytes >= LEAST_WORTH_ASKING_BYTES)
        ht_show_way_to_snapshots(screen, query);
}
