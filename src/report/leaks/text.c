// The leaks for people: what grows, what does not, and what was never freed.
#include "profile/objects/choice.h"
#include "profile/short_names.h"
#include "report/leaks/report.h"
#include "report/text/parts.h"
#include "report/text/table.h"

enum {
    SPARKLINE_COLUMNS = 16,
    MOST_FRAMES = 12,
    MOST_CALLERS = 3,
    LEAST_ROWS = 3,
    BRIEF_ROWS = 5,
    WIDE_COLUMNS = 100,
    LEAST_NAME_COLUMNS = 26
};

// Past the first few, smaller rows would only bury the answer.
#define LEAST_SHARE 0.02

static char *sparkline_of(const struct ht_screen *screen, const struct ht_site *site) {
    int64_t values[SPARKLINE_COLUMNS];
    for (size_t column = 0; column < SPARKLINE_COLUMNS; column++)
        values[column] = site->history[(column + 1) * HT_SITE_POINTS / SPARKLINE_COLUMNS - 1];
    return ht_sparkline(screen->terminal, values, SPARKLINE_COLUMNS);
}

// On a narrow screen the name needs the room.
static const char *source_of_group(const struct ht_screen *screen, const struct ht_leak_report *report,
                                   uint32_t member) {
    return screen->terminal.columns >= WIDE_COLUMNS ? ht_group_source(&report->stacks.places, report->query->by, member)
                                                    : "";
}

static void show_line(struct ht_screen *screen, enum ht_tone tone, char *text) {
    ht_screen_words(screen, tone, HT_MARGIN, text);
    ht_screen_new_line(screen);
    free(text);
}

static void show_more(struct ht_screen *screen, size_t count, const char *what) {
    if (count)
        show_line(screen, HT_TONE_FAINT, ht_format("and %s more%s", ht_count_label((int64_t)count).text, what));
}

static void show_verdict(struct ht_screen *screen, const struct ht_leaks *leaks) {
    HT_AUTO_NOTES ht_notes verdicts = ht_leak_verdicts(leaks);
    ht_vector_each (verdict, &verdicts)
        show_line(screen, leaks->is_judged ? HT_TONE_STRONG : HT_TONE_WARNING, ht_copy_text(verdict->text));
}

static void show_gap(struct ht_screen *screen, size_t count) {
    ht_auto_free char *words = ht_format("(%zu more frames)", count);
    ht_screen_move_to(screen, HT_STACK_INDENT);
    ht_screen_put(screen, HT_TONE_FAINT, words);
    ht_screen_new_line(screen);
}

static bool is_among_several(const ht_leak_callers *callers, uint32_t place) {
    ht_vector_each (caller, callers)
        if (caller->place == place)
            return callers->count > 1;
    return false;
}

// The innermost frame first, as far as the site's paths agree. Unless all frames are asked for, a long run of library
// frames shows its two ends.
static void show_stack(struct ht_screen *screen, const struct ht_stacks *stacks, const struct ht_site *site) {
    uint32_t node = site->node;
    const struct ht_places *places = &stacks->places;
    ht_auto_vector ht_ids ids = {0};
    ht_stack_places(stacks, node, &ids);
    bool shows_all = stacks->frames == HT_FRAMES_ALL;
    uint32_t owner = ht_stack_owner(stacks, node);
    for (size_t left = ids.count, shown = 0; left; shown++) {
        if (!shows_all && shown >= MOST_FRAMES && left > 1) {
            show_gap(screen, left);
            return;
        }
        uint32_t id = ids.items[--left];
        if (is_among_several(&site->callers, id))
            return;
        bool is_own = ht_place_is_own(ht_place_at(places, id));
        enum ht_tone tone = is_own ? HT_TONE_PLAIN : HT_TONE_FAINT;
        ht_show_frame(screen, places, id, id == owner ? HT_TONE_ACCENT : tone);
        size_t run = 0;
        while (!shows_all && !is_own && run < left && ids.items[left - run - 1] != owner &&
               !ht_place_is_own(ht_place_at(places, ids.items[left - run - 1])))
            run++;
        if (run > 2) {
            show_gap(screen, run - 1);
            left -= run - 1;
        }
    }
}

static bool starts_with_owner(const struct ht_stacks *stacks, uint32_t node) {
    ht_auto_vector ht_ids ids = {0};
    ht_stack_places(stacks, node, &ids);
    return !ids.count || ids.items[ids.count - 1] == ht_stack_owner(stacks, node);
}

static void show_rate(struct ht_screen *screen, const struct ht_site *site) {
    ht_auto_free char *sparkline = sparkline_of(screen, site);
    double error = site->bytes_per_second_error / site->bytes_per_second;
    ht_screen_new_line(screen);
    ht_screen_phrase(screen, HT_TONE_WARNING, "growing %s", ht_rate_label(site->bytes_per_second).text);
    if (error >= 0.005) {
        ht_screen_put(screen, HT_TONE_PLAIN, screen->terminal.is_ascii ? " +-" : " ±");
        ht_screen_put(screen, HT_TONE_PLAIN, ht_percent_label(error).text);
    }
    ht_screen_phrase(screen, HT_TONE_ACCENT, "%s", sparkline);
    ht_screen_phrase(
        screen, HT_TONE_PLAIN, "to %s",
        ht_size_label(site->worker_count > 1 || !site->amount.tally.bytes ? site->peak_bytes : site->amount.tally.bytes)
            .text);
    if (site->worker_count > 1)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "grows in %s of %s workers",
                         ht_count_label(site->growing_worker_count).text, ht_count_label(site->worker_count).text);
    else if (site->process_count > 1)
        ht_screen_phrase(screen, HT_TONE_PLAIN, "in %s processes", ht_count_label(site->process_count).text);
}

static void show_callers(struct ht_screen *screen, const struct ht_leak_report *report,
                         const ht_leak_callers *callers) {
    const struct ht_places *places = &report->stacks.places;
    struct ht_text_table table = {
        .columns = {{.tone = HT_TONE_STRONG, .is_number = true}, {.tone = HT_TONE_ACCENT, .weight = 20}, {.weight = 8}},
        .column_count = 3};
    size_t count = ht_min(callers->count, report->most_rows);
    for (const struct ht_leak_caller *caller = callers->items; caller < callers->items + count; caller++) {
        const struct ht_place *place = ht_place_at(places, caller->place);
        ht_auto_free char *name = ht_line_name(places, place);
        ht_text_table_take(&table, ht_format("    %s", ht_rate_label(caller->bytes_per_second).text));
        ht_text_table_take(&table, ht_format("from %s", name));
        ht_text_table_add(&table, ht_place_source(places, place));
    }
    ht_text_table_finish(&table, screen);
    show_more(screen, callers->count - count, " callers");
}

static void show_unexplained(struct ht_screen *screen, const struct ht_leaks *leaks) {
    show_rate(screen, &leaks->unexplained);
    ht_screen_new_line(screen);
    ht_screen_move_to(screen, HT_STACK_INDENT);
    ht_screen_put(screen, HT_TONE_ACCENT, HT_UNEXPLAINED_NAME);
    ht_screen_move_to(screen, screen->column + 3);
    ht_screen_words(screen, HT_TONE_PLAIN, HT_STACK_INDENT, ht_unexplained_words(leaks));
    ht_screen_new_line(screen);
}

static void show_growing(struct ht_screen *screen, const struct ht_leak_report *report, const struct ht_site *site) {
    ht_auto_free char *name = ht_site_name(report, site);
    show_rate(screen, site);
    if (report->query->by != HT_BY_LINE || !starts_with_owner(&report->stacks, site->node)) {
        ht_screen_new_line(screen);
        ht_screen_words(screen, HT_TONE_STRONG, HT_MARGIN, name);
    }
    ht_screen_new_line(screen);
    for (size_t i = 0; i < ht_min(site->tags.count, report->most_rows); i++)
        show_line(screen, HT_TONE_STRONG, ht_leak_tag_words(report->query->capture, &site->tags.items[i]));
    show_stack(screen, &report->stacks, site);
    if (site->callers.count > 1)
        show_callers(screen, report, &site->callers);
    HT_AUTO_HELD_BY struct ht_held_by held_by = ht_site_holders(report, site);
    ht_show_held_by(screen, &held_by, HT_STACK_INDENT);
}

static void show_others(struct ht_screen *screen, const struct ht_leak_report *report) {
    enum { SPARKLINE = 2, NAME, REMARK };
    const struct ht_leaks *leaks = &report->leaks;
    const struct ht_places *places = &report->stacks.places;
    size_t listed = leaks->sites.count - leaks->growing_count, count = 0;
    if (!listed)
        return;
    const struct ht_site *others = leaks->sites.items + leaks->growing_count;
    struct ht_text_table table = {
        .columns = {{0},
                    {"up to", HT_TONE_STRONG, .is_number = true},
                    {.tone = HT_TONE_ACCENT},
                    [NAME] = {ht_grouping_names[report->query->by], HT_TONE_ACCENT, .weight = 20},
                    [REMARK] = {.weight = 6}},
        .column_count = 5};
    for (const struct ht_site *site = others; site < others + listed; site++) {
        bool is_small = ht_share(site->peak_bytes, others->peak_bytes) < LEAST_SHARE;
        if (!report->query->top_rows && count >= LEAST_ROWS && is_small && !ht_is_notably_unsure(site))
            continue;
        count++;
        ht_text_table_add(&table, ht_verdict_names[site->verdict]);
        ht_text_table_add(&table, ht_size_label(site->peak_bytes).text);
        ht_text_table_take(&table, sparkline_of(screen, site));
        ht_text_table_take(&table, ht_group_name(places, report->query->by, site->member));
        ht_auto_free char *caller = site->caller ? ht_place_label(places, ht_place_at(places, site->caller)) : NULL;
        // The caller is all that tells two sites at one line apart, so on a narrow screen the sparkline gives way.
        if (caller) {
            table.columns[NAME].keeps = table.columns[REMARK].keeps = LEAST_NAME_COLUMNS;
            table.columns[SPARKLINE].spare = 1;
        }
        ht_text_table_take(&table, caller ? ht_format("from %s", caller)
                                          : ht_copy_text(source_of_group(screen, report, site->member)));
    }
    ht_screen_new_line(screen);
    ht_text_table_finish(&table, screen);
    show_more(screen, leaks->unlisted_count + listed - count, "");
}

// The lines of the owner's kind that led to the owner, the innermost first. The owner comes first unless it names the
// group.
static char *callers_of(const struct ht_leak_report *report, uint32_t node) {
    const struct ht_places *places = &report->stacks.places;
    ht_auto_vector ht_ids ids = {0};
    ht_stack_places(&report->stacks, node, &ids);
    uint32_t owner = ht_stack_owner(&report->stacks, node);
    while (ids.count && ids.items[ids.count - 1] != owner)
        ids.count--;
    ids.count -= ids.count && report->query->by == HT_BY_LINE;
    char *text = ht_copy_text("");
    for (uint32_t named = 0, last = 0; ids.count && named < MOST_CALLERS;) {
        const struct ht_place *place = ht_place_at(places, ids.items[--ids.count]);
        if (place->role < ht_place_at(places, owner)->role || ids.items[ids.count] == last)
            continue;
        // The column is narrow, so a file that has just been named is not named again.
        bool is_in_same_file = place->line && place->file == ht_place_at(places, last ? last : owner)->file &&
                               (last || report->query->by == HT_BY_LINE);
        last = ids.items[ids.count];
        ht_auto_free char *before = text, *name = ht_line_name(places, place);
        ht_auto_free char *function = ht_place_short_function(places, place);
        text = is_in_same_file ? ht_format("%s%s%s:%u", before, named ? " < " : "", function, place->line)
                               : ht_format("%s%s%s", before, named ? " < " : "", name);
        named++;
    }
    return text;
}

// Takes over the name and the callers.
static void add_unfreed_row(struct ht_text_table *table, struct ht_tally tally, char *name, const char *source,
                            char *callers) {
    ht_text_table_add(table, ht_size_label(tally.bytes).text);
    ht_text_table_add(table, ht_count_label(ht_block_count(tally)).text);
    ht_text_table_take(table, name);
    ht_text_table_add(table, source);
    ht_text_table_take(table, callers);
}

// A helper such as xmalloc owns every block, and only its callers say which were forgotten.
static void add_unfreed_parts(struct ht_text_table *table, const struct ht_screen *screen,
                              const struct ht_leak_report *report, const struct ht_unfreed_origin *origin,
                              size_t most) {
    const struct ht_places *places = &report->stacks.places;
    size_t count = origin->parts.count, shown = count <= most + 1 ? count : most;
    for (const struct ht_unfreed_part *part = origin->parts.items; shown && part < origin->parts.items + shown;
         part++) {
        ht_auto_free char *name = part->caller ? ht_line_name(places, ht_place_at(places, part->caller)) : NULL;
        add_unfreed_row(table, part->amount.tally, ht_format("  from %s", name ? name : "other code"),
                        source_of_group(screen, report, part->caller), NULL);
    }
    struct ht_tally rest = {0};
    for (size_t i = shown; i < count; i++)
        rest = ht_tally_plus(rest, origin->parts.items[i].amount.tally);
    if (shown < count)
        add_unfreed_row(table, rest, ht_format("  from %zu more lines", count - shown), "", NULL);
}

static void show_unfreed_rows(struct ht_screen *screen, const struct ht_leak_report *report) {
    const struct ht_query *query = report->query;
    const struct ht_group *groups = report->unfreed_groups.items;
    // After sites that have been judged, this list says little that is new.
    bool is_brief = !query->top_rows && report->leaks.is_judged;
    size_t count = is_brief ? ht_min(report->unfreed_count, BRIEF_ROWS) : report->unfreed_count;
    struct ht_text_table table = {.columns = {{"size", HT_TONE_STRONG, .is_number = true},
                                              {"blocks", .is_number = true},
                                              {ht_grouping_names[query->by], HT_TONE_ACCENT, .weight = 20},
                                              {.weight = 8},
                                              {"mostly from", HT_TONE_FAINT, .weight = 8}},
                                  .column_count = 5};
    for (size_t i = 0; i < count; i++) {
        const struct ht_unfreed_origin *origin = &report->unfreed_origins[i];
        add_unfreed_row(&table, groups[i].amount.tally,
                        ht_group_name(&report->stacks.places, query->by, groups[i].member),
                        source_of_group(screen, report, groups[i].member),
                        origin->parts.count ? NULL : callers_of(report, origin->node));
        add_unfreed_parts(&table, screen, report, origin, is_brief ? LEAST_ROWS : report->most_rows);
    }
    ht_text_table_finish(&table, screen);
    show_more(screen, report->unfreed_groups.count - count, "");
}

static void show_unfreed(struct ht_screen *screen, const struct ht_leak_report *report) {
    const struct ht_unfreed *unfreed = &report->unfreed;
    struct ht_amount total = unfreed->profile.total;
    ht_auto_free char *size = ht_size_with_error(screen, total);
    ht_auto_free char *when = unfreed->is_final
                                  ? ht_copy_text("never freed")
                                  : ht_format("not freed by %s", ht_duration_label(unfreed->profile.time_ns).text);
    int64_t blocks = ht_block_count(total.tally);
    ht_screen_new_line(screen);
    if (report->unfreed_count) {
        show_line(screen, HT_TONE_STRONG, ht_format("%s: %s in %s", when, size, ht_counted(blocks, "block").text));
        show_unfreed_rows(screen, report);
    } else {
        bool is_exact = ht_capture_run(report->query->capture)->level == HT_LEVEL_EXACT;
        show_line(screen, HT_TONE_STRONG, ht_format("%s: nothing%s", when, is_exact ? "" : " that was sampled"));
    }
    if (unfreed->runtime.tally.bytes)
        show_line(screen, HT_TONE_FAINT,
                  ht_format("left out: %s that the C and C++ runtimes keep, such as the buffer of stdout",
                            ht_size_label(unfreed->runtime.tally.bytes).text));
}

static void show_suppressed(struct ht_screen *screen, const struct ht_leak_report *report) {
    const struct ht_dictionary *patterns = &report->suppressions->patterns;
    size_t idle_count = 0;
    for (uint32_t id = 1; id <= patterns->texts.count; id++) {
        int64_t bytes = report->unfreed.suppressed[id].tally.bytes;
        idle_count += !bytes;
        if (bytes)
            show_line(
                screen, HT_TONE_FAINT,
                ht_format("suppressed: %s by leak:%s", ht_size_label(bytes).text, ht_dictionary_text(patterns, id)));
    }
    if (idle_count)
        show_line(screen, HT_TONE_FAINT,
                  ht_format("%zu suppression%s matched none of it", idle_count, idle_count == 1 ? "" : "s"));
}

void ht_write_leaks(FILE *out, const struct ht_leak_report *report, struct ht_terminal terminal) {
    const struct ht_leaks *leaks = &report->leaks;
    struct ht_screen screen = {out, terminal};
    ht_show_title(&screen, report->query);
    ht_show_lost(&screen, report);
    show_verdict(&screen, leaks);
    size_t shown = ht_min(leaks->growing_count, report->most_rows);
    for (size_t i = 0; i < shown; i++)
        show_growing(&screen, report, &leaks->sites.items[i]);
    show_more(&screen, leaks->growing_count - shown, " growing");
    if (leaks->has_unexplained)
        show_unexplained(&screen, leaks);
    show_others(&screen, report);
    show_unfreed(&screen, report);
    show_suppressed(&screen, report);
    ht_show_remarks(&screen, report->query->capture, &report->notes);
    if (leaks->growing_count && !ht_has_snapshots(report->query->capture)) {
        ht_screen_new_line(&screen);
        ht_show_way_to_snapshots(&screen, report->query);
    }
}
