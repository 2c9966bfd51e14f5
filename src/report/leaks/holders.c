// What snapshots add to the leaks: who holds a site's memory, and which blocks are lost.
#include "profile/objects/choice.h"
#include "profile/short_names.h"
#include "report/blind_spots.h"
#include "report/leaks/report.h"
#include "report/text/table.h"

enum { ENOUGH_SAMPLES = 10 };

static bool has_caller(const struct ht_places *places, uint32_t frame, const ht_leak_callers *callers) {
    struct ht_place_range range = ht_places_of_frame(places, frame);
    for (const uint32_t *id = range.first; id < range.end; id++)
        ht_vector_each (caller, callers)
            if (caller->place == *id)
                return true;
    return false;
}

// A helper's other callers may fill a cache, so only the stacks through the site's own callers count.
struct ht_held_by ht_site_holders(const struct ht_leak_report *report, const struct ht_site *site) {
    const struct ht_capture *capture = report->query->capture;
    if (!ht_has_snapshots(capture) || site->verdict != HT_GROWING)
        return (struct ht_held_by){0};
    ht_auto_free bool *is_wanted = ht_new(bool, capture->nodes.count);
    is_wanted[0] = !site->callers.count;
    for (size_t id = 1; id < capture->nodes.count; id++)
        is_wanted[id] = is_wanted[capture->nodes.items[id].parent] ||
                        has_caller(&report->stacks.places, capture->nodes.items[id].frame, &site->callers);
    uint32_t owner = ht_stack_owner(&report->stacks, site->node);
    for (uint32_t id = 0; id < capture->nodes.count; id++)
        is_wanted[id] = id == site->node || (is_wanted[id] && ht_stack_owner(&report->stacks, id) == owner);
    return ht_held_by_of(&report->stacks, is_wanted, report->query->selection.pid);
}

static char *lost_line_name(const struct ht_leak_report *report, const struct ht_lost_line *line) {
    const struct ht_places *places = &report->stacks.places;
    return line->place ? ht_line_name(places, ht_place_at(places, line->place)) : ht_copy_text("[not sampled]");
}

void ht_show_lost(struct ht_screen *screen, const struct ht_leak_report *report) {
    const struct ht_lost *lost = &report->lost;
    if (!lost->is_known)
        return;
    ht_auto_free char *words = lost->bytes
                                   ? ht_format("lost: %s that nothing points to", ht_size_label(lost->bytes).text)
                                   : ht_copy_text("lost: nothing");
    ht_screen_words(screen, lost->bytes ? HT_TONE_WARNING : HT_TONE_FAINT, HT_MARGIN, words);
    ht_screen_new_line(screen);
    if (!lost->bytes)
        return;
    struct ht_text_table table = {
        .columns = {{"size", HT_TONE_STRONG, .is_number = true}, {"line", HT_TONE_ACCENT, .weight = 20}, {.weight = 8}},
        .column_count = 3};
    const struct ht_run *run = ht_capture_run(report->query->capture);
    bool is_rough = run->level != HT_LEVEL_EXACT && lost->bytes / ENOUGH_SAMPLES < run->sample_bytes;
    size_t count = ht_min(lost->lines.count, report->most_rows);
    for (const struct ht_lost_line *line = lost->lines.items; line < lost->lines.items + count; line++) {
        ht_text_table_take(&table, ht_format("%s%s", is_rough ? "~" : "", ht_size_label(line->bytes).text));
        ht_text_table_take(&table, lost_line_name(report, line));
        ht_text_table_add(&table, ht_group_source(&report->stacks.places, HT_BY_LINE, line->place));
    }
    ht_text_table_finish(&table, screen);
    if (count < lost->lines.count) {
        ht_screen_phrase(screen, HT_TONE_FAINT, "and %zu more", lost->lines.count - count);
        ht_screen_new_line(screen);
    }
    if (is_rough) {
        ht_screen_words(
            screen, HT_TONE_FAINT, HT_MARGIN,
            "few samples fell here, so other lines may have lost some of it: record with --objects --exact");
        ht_screen_new_line(screen);
    }
    ht_screen_new_line(screen);
}

bool ht_lost_limit_check(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                         struct ht_error *error) {
    if (report->lost.bytes <= (int64_t)limit->bytes || !report->lost.lines.count)
        return true;
    ht_auto_free char *name = lost_line_name(report, report->lost.lines.items);
    return ht_fail(error, "%s is lost, which is above %s; the most is at %s", ht_size_label(report->lost.bytes).text,
                   limit->text, name);
}

bool ht_lost_limit_can_judge(const struct ht_leak_limit *limit, const struct ht_leak_report *report,
                             struct ht_error *error) {
    const struct ht_capture *capture = report->query->capture;
    const struct ht_process *blind = &capture->processes.items[report->lost.blind];
    if (!report->lost.is_known)
        ht_fail(error, "the capture has no snapshot that knows every block; record with heaptide run --objects");
    else if (blind->folded_count)
        ht_fail(error, "the snapshots of folded processes are gone; choose a process with --pid");
    else if (report->lost.blind)
        ht_fail(error, "process %u has no snapshot of its end", blind->pid);
    else if (report->suppressions->patterns.texts.count && ht_capture_run(capture)->level != HT_LEVEL_EXACT)
        ht_fail(error, "suppressions need the stack of every block; record with --objects --exact");
    else if (ht_check_nothing_unseen(capture, &report->query->selection, error))
        return true;
    return ht_fail_while(error, "cannot judge --fail-above %s", limit->text);
}
