// The table of the largest groups.
#include "report/summary/parts.h"

#include "base/text.h"
#include "profile/short_names.h"
#include "report/text/table.h"
#include "report/wording.h"

enum { LEAST_ROWS = 3, MOST_CALLERS = 4 };

// Past the first few, smaller rows would only bury the answer.
#define LEAST_SHARE 0.005
#define LEAST_LARGE_SHARE 0.05

static const char *const plurals[HT_BY_COUNT] = {"lines",     "functions",  "files", "packages", "threads",
                                                 "processes", "allocators", "tasks", "tags"};

// What may stand between a row's share and its name.
enum extra { TOTAL, PYTHON, NATIVE, WAITING, PEAK, HEAP, BLOCKS, EXTRA_COUNT };

static const char *const extra_headings[EXTRA_COUNT] = {"total",     "Python", "native", "waiting",
                                                        "peak heap", "heap",   "blocks"};

// A narrow screen loses the last of these first, and keeps the names whole.
enum { SPARE_TOTAL = 1, SPARE_SPLIT, SPARE_PEAK, SPARE_DETAIL, SPARE_SECOND_DETAIL, SPARE_BLOCKS };
enum { NAME_KEEPS = 34, DETAIL_KEEPS = 16 };

struct listing {
    const struct ht_query *query;
    const struct ht_profile *profile;
    const struct ht_stacks *stacks;
    struct ht_ranking *ranking;
    size_t shown;
    size_t remarks_left;
    bool is_ascii;
    struct ht_group_time *times; // For each that is shown, in a view of time.
    struct ht_amount *heaps;     // For each that is shown, in the resident view.
    bool has_extra[EXTRA_COUNT];
    HT_VECTOR(char *) names; // Until the table takes them.
};

static size_t rows_to_show(const struct listing *listing, size_t usual_rows) {
    const ht_groups *groups = &listing->ranking->groups;
    if (listing->query->top_rows)
        return ht_min(listing->query->top_rows, groups->count);
    size_t owners = 0;
    int64_t total = listing->profile->total.tally.value;
    ht_vector_each (group, groups) {
        owners += group->amount.tally.value > group->idle_ns;
        total -= group->idle_ns;
    }
    size_t count = ht_min(owners, usual_rows);
    while (count > LEAST_ROWS &&
           ht_share(groups->items[count - 1].amount.tally.value - groups->items[count - 1].idle_ns, total) <
               LEAST_SHARE)
        count--;
    // "1 more line" would take as much room as the line.
    return count + 1 == owners ? owners : count;
}

static int64_t busy_cumulative(const struct ht_group *group) {
    return group->idle_ns ? group->amount.tally.value - group->idle_ns : group->cumulative;
}

// Code that spends little time itself may still answer for much.
static void show_callers_too(struct listing *listing, size_t most) {
    struct ht_group *groups = listing->ranking->groups.items;
    for (; most && listing->shown < listing->ranking->groups.count; most--, listing->shown++) {
        struct ht_group *next = &groups[listing->shown], *largest = next;
        for (struct ht_group *group = next; group < groups + listing->ranking->groups.count; group++)
            largest = busy_cumulative(group) > busy_cumulative(largest) ? group : largest;
        if (ht_share(busy_cumulative(largest), listing->profile->total.tally.value) < LEAST_LARGE_SHARE)
            break;
        struct ht_group displaced = *next;
        *next = *largest;
        *largest = displaced;
    }
}

static void choose_time_columns(struct listing *listing) {
    const struct ht_query *query = listing->query;
    bool *has = listing->has_extra;
    listing->times =
        ht_group_times(listing->ranking->groups.items, listing->shown, &query->selection, listing->stacks, query->by);
    for (size_t i = 0; i < listing->shown; i++)
        has[PYTHON] |= listing->times[i].split.python_ns > 0;
    has[NATIVE] = has[PYTHON];
    has[TOTAL] = query->by <= HT_BY_PACKAGE;
    has[WAITING] = query->selection.view == HT_VIEW_WALL;
    has[PEAK] = !ht_view_lack(query->capture, HT_VIEW_PEAK);
}

static void choose_columns(struct listing *listing) {
    const struct ht_query *query = listing->query;
    enum ht_view view = query->selection.view;
    if (ht_view_is_time(view))
        choose_time_columns(listing);
    if (view == HT_VIEW_RESIDENT) {
        struct ht_selection then = query->selection;
        then.keeps_untouched = true;
        listing->heaps =
            ht_groups_in_view(listing->ranking->groups.items, listing->shown, &then, view, listing->stacks, query->by);
        // A first look has no room to spare, but for a large row that is mostly untouched.
        listing->has_extra[HEAP] = query->has_chosen_view;
        for (size_t i = 0; i < listing->shown; i++) {
            int64_t bytes = listing->ranking->groups.items[i].amount.tally.bytes;
            listing->has_extra[HEAP] |= bytes < listing->heaps[i].tally.bytes / 4 &&
                                        ht_share(bytes, listing->profile->total.tally.bytes) >= LEAST_LARGE_SHARE;
        }
    }
    listing->has_extra[BLOCKS] = ht_view_is_churn(view);
}

// Rows that would read alike, as a function and the generator within it do, are told apart.
static void choose_names(struct listing *listing) {
    const struct ht_places *places = &listing->stacks->places;
    enum ht_grouping by = listing->query->by;
    HT_AUTO_DICTIONARY struct ht_dictionary seen = {0};
    ht_auto_free size_t *uses = ht_new(size_t, listing->shown + 1);
    for (size_t row = 0; row < listing->shown; row++) {
        ht_vector_push(&listing->names, ht_group_name(places, by, listing->ranking->groups.items[row].member));
        uses[ht_dictionary_add(&seen, listing->names.items[row])]++;
    }
    for (size_t row = 0; by <= HT_BY_FUNCTION && row < listing->shown; row++) {
        const struct ht_place *place = ht_place_at(places, listing->ranking->groups.items[row].member);
        const char *inner = strrchr(ht_places_name(places, place->function), '.');
        char *name = listing->names.items[row];
        if (uses[ht_dictionary_add(&seen, name)] > 1 && inner && inner[1] == '<' && !ht_ends_with(name, inner)) {
            listing->names.items[row] = ht_format("%s%s", name, inner);
            free(name);
        }
    }
}

// Empty for nothing, so that the figures that matter stand out.
static struct ht_label extra_label(const struct listing *listing, enum extra extra, size_t row) {
    const struct ht_group *group = &listing->ranking->groups.items[row];
    struct ht_group_time time = listing->times ? listing->times[row] : (struct ht_group_time){0};
    int64_t values[EXTRA_COUNT] = {[TOTAL] = group->cumulative,
                                   [PYTHON] = time.split.python_ns,
                                   [NATIVE] = time.split.native_ns,
                                   [WAITING] = time.split.wait_ns,
                                   [PEAK] = time.peak_bytes,
                                   [HEAP] = listing->heaps ? listing->heaps[row].tally.bytes : 0,
                                   [BLOCKS] = ht_block_count(group->amount.tally)};
    if (!values[extra])
        return (struct ht_label){""};
    if (extra == BLOCKS)
        return ht_count_label(values[extra]);
    return extra < PEAK ? ht_duration_label(values[extra]) : ht_size_label(values[extra]);
}

static void add_amount(struct ht_text_table *table, const struct ht_profile *profile, int64_t value) {
    ht_text_table_add(table, value ? ht_value_label(profile->view, value).text : "");
    ht_text_table_add(table, value ? ht_share_label(value, profile->total.tally.value).text : "");
}

static bool has_remark(const struct ht_ranking *ranking, const struct ht_profile *profile, size_t row) {
    return row < ranking->detail_count && ht_has_remark(&ranking->details[row]) &&
           ht_share(ranking->groups.items[row].amount.tally.value, profile->total.tally.value) >= LEAST_LARGE_SHARE;
}

static void add_group(struct ht_text_table *table, struct listing *listing, size_t row) {
    const struct ht_places *places = &listing->stacks->places;
    const struct ht_group *group = &listing->ranking->groups.items[row];
    enum ht_grouping by = listing->query->by;
    add_amount(table, listing->profile, group->amount.tally.value);
    for (enum extra extra = 0; extra < EXTRA_COUNT; extra++)
        if (listing->has_extra[extra])
            ht_text_table_add(table, extra_label(listing, extra, row).text);
    // The last column says so too, but a narrow screen has no room for that.
    bool is_starter = group->main_place && group->main_place == listing->stacks->new_process;
    ht_auto_free char *name = listing->names.items[row];
    ht_text_table_take(table, ht_format("%s%s", name, is_starter ? " (starter)" : ""));
    ht_text_table_add(table, ht_group_source(places, by, group->member));
    bool has_blocks = by <= HT_BY_FUNCTION && row < listing->ranking->detail_count && !listing->has_extra[BLOCKS];
    ht_text_table_add(table,
                      has_blocks ? ht_blocks_label(listing->ranking->details[row].blocks, listing->is_ascii).text : "");
    ht_text_table_take(table, ht_callee_name(places, by, group->main_place));
    if (listing->remarks_left && has_remark(listing->ranking, listing->profile, row)) {
        listing->remarks_left--;
        ht_text_table_remark(table, ht_row_remark(listing->ranking, row, places));
    }
}

// Takes over the name.
static void add_sum(struct ht_text_table *table, const struct listing *listing, int64_t value, char *name) {
    add_amount(table, listing->profile, value);
    for (size_t extra = 0; extra < EXTRA_COUNT; extra++)
        if (listing->has_extra[extra])
            ht_text_table_add(table, "");
    ht_text_table_take(table, name);
    while (table->cells.count % table->column_count)
        ht_text_table_add(table, "");
}

static void add_rest(struct ht_text_table *table, const struct listing *listing) {
    enum ht_grouping by = listing->query->by;
    int64_t value = 0, idle_ns = 0, count = 0;
    for (size_t i = listing->shown; i < listing->ranking->groups.count; i++) {
        const struct ht_group *group = &listing->ranking->groups.items[i];
        value = ht_plus(value, group->amount.tally.value - group->idle_ns);
        idle_ns = ht_plus(idle_ns, group->idle_ns);
        count += group->amount.tally.value > group->idle_ns;
    }
    if (count)
        add_sum(table, listing, value,
                ht_format("%s more %s", ht_count_label(count).text, count == 1 ? ht_grouping_names[by] : plurals[by]));
    if (idle_ns)
        add_sum(table, listing, idle_ns, ht_copy_text("idle in pools"));
}

static char *amount_heading(const struct ht_selection *selection, const struct ht_profile *profile) {
    static const char *const headings[HT_VIEW_COUNT] = {
        [HT_VIEW_PEAK] = "at the peak",  [HT_VIEW_ALLOCATED] = "allocated", [HT_VIEW_TEMPORARY] = "temporary",
        [HT_VIEW_RESIDENT] = "resident", [HT_VIEW_CPU] = "own CPU",         [HT_VIEW_WALL] = "own wall"};
    if (headings[selection->view])
        return ht_copy_text(headings[selection->view]);
    if (selection->view == HT_VIEW_END && !selection->has_window)
        return ht_copy_text("at the end");
    return ht_format("at %s", ht_duration_label(profile->time_ns).text);
}

static char *name_heading(const struct listing *listing) {
    enum ht_grouping by = listing->query->by;
    bool has_own = false;
    for (size_t i = 0; by < HT_BY_PACKAGE && i < listing->shown; i++)
        has_own |= ht_place_is_own(ht_place_at(&listing->stacks->places, listing->ranking->groups.items[i].member));
    return ht_format("%s%s", has_own ? "your " : "", ht_grouping_names[by]);
}

static void write_table(struct ht_screen *screen, struct listing *listing) {
    const struct ht_query *query = listing->query;
    ht_auto_free char *amounts = amount_heading(&query->selection, listing->profile);
    ht_auto_free char *names = name_heading(listing);
    const char *origins = ht_callee_heading(query->by, query->selection.view);
    struct ht_text_table table = {0};
    ht_text_table_column(&table, (struct ht_column){amounts, HT_TONE_STRONG, .is_number = true});
    ht_text_table_column(&table, (struct ht_column){.is_number = true, .is_close = true});
    static const unsigned spares[EXTRA_COUNT] = {SPARE_TOTAL, SPARE_SPLIT, SPARE_SPLIT, SPARE_SPLIT,
                                                 SPARE_PEAK,  SPARE_PEAK,  SPARE_PEAK};
    for (size_t extra = 0; extra < EXTRA_COUNT; extra++)
        if (listing->has_extra[extra])
            ht_text_table_column(&table,
                                 (struct ht_column){extra_headings[extra], .is_number = true, .spare = spares[extra]});
    // What a thread waited in says more than the line's source does.
    bool is_wall = query->selection.view == HT_VIEW_WALL;
    ht_text_table_column(&table, (struct ht_column){names, HT_TONE_ACCENT, .has_paths = query->by <= HT_BY_FILE,
                                                    .weight = 8, .keeps = NAME_KEEPS});
    ht_text_table_column(
        &table,
        (struct ht_column){.weight = 10, .keeps = DETAIL_KEEPS, .spare = is_wall ? SPARE_SECOND_DETAIL : SPARE_DETAIL});
    // Single blocks only repeat the rows' sizes, which is not worth cutting a source line for.
    bool has_many_blocks = false;
    for (size_t row = 0; row < ht_min(listing->shown, listing->ranking->detail_count); row++)
        has_many_blocks |= listing->ranking->details[row].blocks.count > 1;
    ht_text_table_column(
        &table, (struct ht_column){"blocks", .is_number = true, .is_extra = !has_many_blocks, .spare = SPARE_BLOCKS});
    ht_text_table_column(&table, (struct ht_column){origins, HT_TONE_FAINT, .weight = 5, .keeps = DETAIL_KEEPS,
                                                    .spare = is_wall ? SPARE_DETAIL : SPARE_SECOND_DETAIL});
    for (size_t row = 0; row < listing->shown; row++)
        add_group(&table, listing, row);
    add_rest(&table, listing);
    ht_text_table_finish(&table, screen);
}

void ht_show_groups(struct ht_screen *screen, const struct ht_query *query, const struct ht_profile *profile,
                    const struct ht_stacks *stacks, struct ht_ranking *ranking, size_t usual_rows) {
    bool is_time = ht_view_is_time(profile->view);
    struct listing listing = {query, profile, stacks, ranking, .is_ascii = screen->terminal.is_ascii};
    // Lines under rows take the room of the smallest rows.
    for (size_t row = 0; row < ranking->detail_count; row++) {
        bool has_room = query->top_rows || usual_rows > ht_max(LEAST_ROWS, row + 1) || !listing.remarks_left;
        if (has_room && has_remark(ranking, profile, row)) {
            listing.remarks_left++;
            usual_rows -= usual_rows > ht_max(LEAST_ROWS, row + 1);
        }
    }
    size_t caller_rows =
        is_time && !query->top_rows && query->by <= HT_BY_PACKAGE && usual_rows >= LEAST_ROWS + MOST_CALLERS
            ? MOST_CALLERS
            : 0;
    listing.shown = rows_to_show(&listing, usual_rows - caller_rows);
    if (is_time && !query->top_rows && listing.shown < usual_rows)
        show_callers_too(&listing, usual_rows - listing.shown);
    choose_columns(&listing);
    choose_names(&listing);
    write_table(screen, &listing);
    ht_vector_free(&listing.names);
    free(listing.times);
    free(listing.heaps);
}
