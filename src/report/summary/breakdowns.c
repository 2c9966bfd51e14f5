// What resident memory was made of, and all that was allocated by the size of the blocks and by allocator.
#include "profile/overview.h"
#include "report/summary/parts.h"
#include "report/text/parts.h"
#include "report/text/table.h"
#include "report/wording.h"

enum { MOMENTS = 2 };

// An RSS scan that is further below the peak than this is not passed off as the peak.
#define MOST_MISSED_SHARE 0.1

// Leaves out a row that has nothing to show.
static void add_row(struct ht_text_table *table, const char *name, const struct ht_explanation *const *moments,
                    const int64_t *bytes, bool is_part) {
    if (!bytes[0] && !bytes[1])
        return;
    ht_text_table_add(table, name);
    for (size_t i = 0; i < MOMENTS; i++) {
        bool is_known = moments[i]->is_known;
        ht_text_table_add(table, is_known ? ht_size_label(bytes[i]).text : "");
        ht_text_table_add(table, is_known && is_part && bytes[i] > 0
                                     ? ht_share_label(bytes[i], moments[i]->resident_bytes).text
                                     : "");
    }
}

void ht_show_resident_parts(struct ht_screen *screen, const struct ht_overview *overview) {
    bool is_moment = overview->moment.is_known;
    const struct ht_explanation *first = is_moment ? &overview->moment : &overview->fullest, *last = &overview->last;
    const struct ht_explanation *const moments[MOMENTS] = {first, last};
    if (!first->is_known && !last->is_known)
        return;
    bool is_missed = ht_share(ht_missed_resident_bytes(overview), overview->peak_resident_bytes) > MOST_MISSED_SHARE;
    ht_auto_free char *when = ht_format("at %s", ht_duration_label(first->time_ns).text);
    struct ht_text_table table = {
        .columns = {{"resident memory", HT_TONE_ACCENT, .weight = 1},
                    {is_moment || is_missed ? when : "at its peak", HT_TONE_STRONG, .is_number = true},
                    {.is_number = true, .is_close = true},
                    {"at the end", HT_TONE_STRONG, .is_number = true},
                    {.is_number = true, .is_close = true}},
        .column_count = 1 + 2 * MOMENTS};
    for (size_t part = 0; part < HT_PART_COUNT; part++)
        add_row(&table, ht_part_words[part], moments, (int64_t[]){first->parts[part], last->parts[part]}, true);
    add_row(&table, "in all", moments, (int64_t[]){first->resident_bytes, last->resident_bytes}, true);
    add_row(&table, "not resident: untouched heap", moments, (int64_t[]){first->untouched_bytes, last->untouched_bytes},
            false);
    add_row(&table, "not resident: mapped files", moments,
            (int64_t[]){ht_unread_file_bytes(first), ht_unread_file_bytes(last)}, false);
    ht_screen_new_line(screen);
    ht_text_table_finish(&table, screen);
    if (is_missed && !is_moment) {
        ht_auto_free char *text =
            ht_format("resident memory reached %s between two RSS scans; this is the fullest of them",
                      ht_size_label(overview->peak_resident_bytes).text);
        ht_show_remark(screen, "note", text);
    }
}

enum { BAR_COLUMNS = 20 };

// The powers of two at which rows end. A row for every one would not fit the screen.
static const unsigned limits[] = {5, 7, 9, 12, 16, 20, HT_SIZE_POWERS - 1};

static char *bar(const struct ht_screen *screen, double share) {
    int64_t heights[BAR_COLUMNS];
    size_t length = (size_t)lround((double)BAR_COLUMNS * fmin(fmax(share, 0), 1));
    for (size_t i = 0; i < length; i++)
        heights[i] = 1;
    return ht_sparkline(screen->terminal, heights, length);
}

static char *size_range(size_t row) {
    bool is_last = row + 1 == HT_COUNT(limits);
    unsigned power = limits[row - is_last];
    static const char *const units[] = {"B", "KiB", "MiB"};
    return ht_format("%s %u %s", is_last ? "over" : "up to", 1U << power % 10, units[power / 10]);
}

static void show_sizes(struct ht_screen *screen, const struct ht_sizes *sizes) {
    struct ht_tally rows[HT_COUNT(limits)] = {0}, all = {0};
    for (size_t power = 0, row = 0; power < HT_SIZE_POWERS; power++) {
        row += power > limits[row];
        rows[row] = ht_tally_plus(rows[row], sizes->bins[power]);
        all = ht_tally_plus(all, sizes->bins[power]);
    }
    if (ht_tally_is_zero(all))
        return;
    struct ht_text_table table = {.columns = {{"size", HT_TONE_ACCENT},
                                              {"allocated", .is_number = true},
                                              {"blocks", HT_TONE_STRONG, .is_number = true},
                                              {.is_number = true, .is_close = true},
                                              {.tone = HT_TONE_ACCENT, .weight = 1}},
                                  .column_count = 5};
    for (size_t row = 0; row < HT_COUNT(limits); row++) {
        if (ht_tally_is_zero(rows[row]))
            continue;
        ht_text_table_take(&table, size_range(row));
        ht_text_table_add(&table, ht_size_label(rows[row].bytes).text);
        ht_text_table_add(&table, ht_count_label(ht_block_count(rows[row])).text);
        ht_text_table_add(&table, ht_share_label(rows[row].blocks, all.blocks).text);
        ht_text_table_take(&table, bar(screen, ht_share(rows[row].blocks, all.blocks)));
    }
    ht_text_table_finish(&table, screen);
}

static void show_allocators(struct ht_screen *screen, const struct ht_overview *overview) {
    ht_screen_phrase(screen, HT_TONE_FAINT, "allocated by");
    for (size_t allocator = 0; allocator < HT_ALLOCATOR_COUNT; allocator++) {
        int64_t bytes = overview->by_allocator[allocator].tally.bytes;
        if (bytes)
            ht_screen_phrase(screen, HT_TONE_PLAIN, "%s %s", ht_allocator_names[allocator], ht_size_label(bytes).text);
    }
    ht_screen_new_line(screen);
}

void ht_show_churn(struct ht_screen *screen, const struct ht_query *query, const struct ht_overview *overview) {
    if (!overview->allocated.tally.bytes)
        return;
    ht_screen_new_line(screen);
    if (ht_selection_has_sizes(&query->selection, query->capture)) {
        struct ht_sizes sizes = ht_sizes_of(query->capture, &query->selection);
        show_sizes(screen, &sizes);
    }
    if (query->by != HT_BY_ALLOCATOR)
        show_allocators(screen, overview);
}
