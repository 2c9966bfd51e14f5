#include "report/summary_tables.h"

#include "base/text.h"
#include "base/units.h"
#include "report/table.h"
#include "report/wording.h"

enum { USUAL_ROWS = 10, LEAST_ROWS = 3, MOST_PROCESSES = 8 };

// Past the first few, smaller rows would only bury the answer.
#define LEAST_SHARE 0.005

static const char *const plurals[HT_BY_COUNT] = {"lines", "functions", "files", "packages", "threads", "processes"};

static size_t rows_to_show(const struct ht_query *query, const ht_groups *groups, int64_t total_bytes) {
    if (query->top_rows)
        return ht_min(query->top_rows, groups->count);
    size_t count = ht_min(groups->count, USUAL_ROWS);
    while (count > LEAST_ROWS && ht_share(groups->items[count - 1].amount.tally.bytes, total_bytes) < LEAST_SHARE)
        count--;
    // "1 more line" would take as much room as the line.
    return count + 1 == groups->count ? groups->count : count;
}

static char *joined(const char *first, const char *second) {
    return ht_format("%s%s%s", first, *first && *second ? " " : "", second);
}

// etl.py:31 enrich
static char *line_name(const struct ht_places *places, const struct ht_place *place) {
    ht_auto_free char *position = ht_place_position(places, place);
    ht_auto_free char *function = ht_place_short_function(places, place);
    return joined(position, function);
}

// pandas take_nd
static char *leaf_name(const struct ht_places *places, const struct ht_place *place) {
    char *package = ht_place_package(places, place);
    if (!place->function || place->kind == HT_FRAME_MARKER)
        return package;
    ht_auto_free char *owned_package = package;
    ht_auto_free char *function = ht_place_short_function(places, place);
    return joined(ht_starts_with(function, "std::") ? "" : package, function);
}

static char *file_name(const struct ht_places *places, const struct ht_place *place) {
    const char *path = ht_place_path(places, place);
    const char *folder = ht_capture_string(places->capture, ht_capture_run(places->capture)->folder);
    if (!*path)
        return ht_place_function(places, place);
    size_t length = strlen(folder);
    if (length && strncmp(path, folder, length) == 0 && path[length] == '/')
        return ht_copy_text(path + length + 1);
    // The name and its folder say the most, and would be the first to be cut.
    const char *last_two = memrchr(path, '/', ht_max((size_t)(ht_base_name(path) - path), 1) - 1);
    return ht_copy_text(last_two ? last_two + 1 : path);
}

static char *place_group_name(const struct ht_places *places, enum ht_grouping by, struct ht_place place) {
    if (by == HT_BY_PACKAGE)
        return ht_place_package(places, &place);
    if (by == HT_BY_FILE)
        return file_name(places, &place);
    if (by == HT_BY_FUNCTION)
        place.line = 0;
    return line_name(places, &place);
}

static char *group_name(const struct ht_places *places, enum ht_grouping by, uint32_t member) {
    const struct ht_capture *capture = places->capture;
    if (by == HT_BY_THREAD) {
        const char *name = ht_capture_string(capture, capture->threads.items[member].name);
        return ht_copy_text(*name ? name : "[unnamed]");
    }
    if (by == HT_BY_PROCESS) {
        const struct ht_process *process = &capture->processes.items[member];
        return ht_format("%u %s", process->pid, ht_capture_string(capture, process->command));
    }
    return place_group_name(places, by, *ht_place_at(places, member));
}

static void add_amount(struct ht_text_table *table, int64_t bytes, int64_t total_bytes) {
    ht_text_table_add(table, ht_size_figure(bytes).text);
    double share = ht_share(bytes, total_bytes);
    ht_text_table_take(table, ht_format("%3s", share < 0.0095 ? "<1%" : ht_percent_figure(share).text));
}

static void add_group(struct ht_text_table *table, const struct ht_places *places, enum ht_grouping by,
                      const struct ht_group *group) {
    const char *source =
        ht_capture_string(places->capture, by == HT_BY_LINE ? ht_place_at(places, group->member)->source : 0);
    const struct ht_place *main_place = ht_place_at(places, group->main_place);
    ht_text_table_take(table, group_name(places, by, group->member));
    ht_text_table_add(table, source + strspn(source, " \t"));
    if (!group->main_place)
        ht_text_table_add(table, "");
    else
        ht_text_table_take(table, by >= HT_BY_PACKAGE ? line_name(places, main_place) : leaf_name(places, main_place));
}

static void add_rest(struct ht_text_table *table, enum ht_grouping by, const ht_groups *groups, size_t shown,
                     int64_t total_bytes) {
    int64_t bytes = 0;
    for (size_t i = shown; i < groups->count; i++)
        bytes = ht_plus(bytes, groups->items[i].amount.tally.bytes);
    size_t count = groups->count - shown;
    add_amount(table, bytes, total_bytes);
    ht_text_table_take(table, ht_format("%s more %s", ht_count_figure((int64_t)count).text,
                                        count == 1 ? ht_grouping_names[by] : plurals[by]));
    ht_text_table_add(table, "");
    ht_text_table_add(table, "");
}

static char *amount_heading(const struct ht_query *query, const struct ht_profile *profile) {
    const struct ht_selection *selection = &query->selection;
    if (selection->view == HT_VIEW_ALLOCATED)
        return ht_copy_text("allocated");
    if (selection->view == HT_VIEW_PEAK)
        return ht_copy_text("at the peak");
    if (selection->view == HT_VIEW_END && !selection->has_window)
        return ht_copy_text("at the end");
    return ht_format("at %s", ht_duration_figure(profile->time_ns).text);
}

static char *name_heading(const struct ht_places *places, enum ht_grouping by, const ht_groups *groups, size_t shown) {
    bool has_own = false;
    for (size_t i = 0; by < HT_BY_PACKAGE && i < shown; i++)
        has_own |= ht_place_at(places, groups->items[i].member)->role > HT_ROLE_LIBRARY;
    return joined(has_own ? "your" : "", ht_grouping_names[by]);
}

void ht_show_top(struct ht_screen *screen, const struct ht_query *query, const struct ht_profile *profile) {
    HT_AUTO_STACKS struct ht_stacks stacks;
    ht_stacks_init(&stacks, query->capture, query->frames);
    ht_auto_vector ht_groups groups =
        ht_groups_of(profile, &stacks, query->by, ht_max(query->top_rows, USUAL_ROWS + 1));
    int64_t total_bytes = profile->total.tally.bytes;
    size_t shown = rows_to_show(query, &groups, total_bytes);

    ht_auto_free char *amounts = amount_heading(query, profile);
    ht_auto_free char *names = name_heading(&stacks.places, query->by, &groups, shown);
    struct ht_text_table table = {
        .columns = {{amounts, HT_TONE_STRONG, .is_figure = true},
                    {.is_figure = true, .is_close = true},
                    {names, HT_TONE_ACCENT, .weight = 5},
                    {.weight = 5},
                    {query->by >= HT_BY_PACKAGE ? "mostly from" : "allocated in", HT_TONE_FAINT, .weight = 3}},
        .column_count = 5};
    for (size_t i = 0; i < shown; i++) {
        add_amount(&table, groups.items[i].amount.tally.bytes, total_bytes);
        add_group(&table, &stacks.places, query->by, &groups.items[i]);
    }
    if (shown < groups.count)
        add_rest(&table, query->by, &groups, shown, total_bytes);
    ht_text_table_finish(&table, screen);
}

struct ranked_process {
    const struct ht_process *process;
    int64_t peak_bytes;
};

static int highest_first(const void *a, const void *b) {
    const struct ranked_process *first = a, *second = b;
    int order = ht_order(second->peak_bytes, first->peak_bytes);
    return order ? order : ht_order(first->process, second->process);
}

static char *short_ending(const struct ht_process *process) {
    if (process->ending == HT_ENDING_KILLED)
        return ht_signal_name(process->code);
    if (process->ending == HT_ENDING_EXITED)
        return ht_format("exit %u", process->code);
    return ht_copy_text(process->end_ns ? "unknown" : "running");
}

static void show_other_processes(struct ht_screen *screen, const struct ranked_process *others, size_t count) {
    size_t killed = 0;
    for (size_t i = 0; i < count; i++)
        killed += others[i].process->ending == HT_ENDING_KILLED;
    ht_auto_free char *deaths = ht_format(", %zu killed by a signal", killed);
    ht_auto_free char *text = ht_format("%s more processes, none above %s%s", ht_count_figure((int64_t)count).text,
                                        ht_size_figure(others[0].peak_bytes).text, killed ? deaths : "");
    ht_screen_words(screen, HT_TONE_FAINT, HT_MARGIN, text);
    ht_screen_new_line(screen);
}

uint32_t ht_show_processes(struct ht_screen *screen, const struct ht_capture *capture) {
    size_t count = capture->processes.count - 1;
    ht_auto_free int64_t *peaks = ht_process_peaks(capture);
    ht_auto_free struct ranked_process *ranked = ht_new(struct ranked_process, count);
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked_process){&capture->processes.items[i + 1], peaks[i + 1]};
    qsort(ranked, count, sizeof *ranked, highest_first);

    struct ht_text_table table = {.columns = {{"own peak", HT_TONE_STRONG, .is_figure = true},
                                              {"resident", .is_figure = true},
                                              {"pid", HT_TONE_ACCENT, .is_figure = true},
                                              {"ending", .weight = 1},
                                              {"command", .weight = 1}},
                                  .column_count = 5};
    size_t shown = count <= MOST_PROCESSES + 1 ? count : MOST_PROCESSES;
    for (size_t i = 0; i < shown; i++) {
        const struct ht_process *process = ranked[i].process;
        ht_text_table_add(&table, ht_size_figure(ranked[i].peak_bytes).text);
        ht_text_table_add(&table,
                          process->peak_resident_bytes ? ht_size_figure(process->peak_resident_bytes).text : "");
        ht_text_table_take(&table, ht_format("%u", process->pid));
        ht_text_table_take(&table, short_ending(process));
        ht_text_table_add(&table, ht_capture_string(capture, process->command));
    }
    ht_text_table_finish(&table, screen);
    if (shown < count)
        show_other_processes(screen, ranked + shown, count - shown);
    return count ? ranked[0].process->pid : 0;
}
