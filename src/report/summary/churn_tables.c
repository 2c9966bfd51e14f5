// All that was allocated, by the size of the blocks and by allocator.
#include "profile/sizes.h"
#include "report/summary/parts.h"
#include "report/text/table.h"
#include "report/wording.h"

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
                                              {"allocated", .is_figure = true},
                                              {"blocks", HT_TONE_STRONG, .is_figure = true},
                                              {.is_figure = true, .is_close = true},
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
