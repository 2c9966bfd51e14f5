#include "reader/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>

#include "base/units.h"
#include "capture/events.h"
#include "capture/reader.h"
#include "report/export/writers.h"
#include "report/objects/report.h"
#include "report/summary/summary.h"

// The program may have set a locale in which the decimal point is a comma.
static locale_t enter_plain_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", NULL));
}

static void restore_locale(const locale_t *previous) {
    freelocale(uselocale(*previous));
}

#define IN_PLAIN_LOCALE __attribute__((cleanup(restore_locale), unused)) locale_t previous_locale = enter_plain_locale()

const char *heaptide_reader_version(void) {
    return HT_VERSION;
}

struct ht_capture *heaptide_reader_open(const char *path, struct ht_error *error) {
    struct ht_capture *capture = ht_new(struct ht_capture, 1);
    if (ht_capture_open(capture, path, error))
        return capture;
    free(capture);
    return NULL;
}

void heaptide_reader_close(struct ht_capture *capture) {
    ht_capture_deinit(capture);
    free(capture);
}

static bool choose(const char *option, const char *word, const struct ht_choices *choices, unsigned *index,
                   struct ht_error *error) {
    *index = ht_choice_index(choices, word);
    if (*index < choices->count)
        return true;
    ht_auto_free char *list = ht_choices_listed(choices);
    return ht_fail(error, "%s must be %s, not '%s'", option, list, word);
}

// The vector borrows them.
static ht_texts texts_in(const char **texts) {
    size_t count = 0;
    while (texts && texts[count])
        count++;
    return (ht_texts){texts, count, count};
}

static bool read_query(const struct ht_capture *capture, const struct heaptide_reader_query *asked,
                       struct ht_query *query, struct ht_error *error) {
    unsigned view = ht_default_view(capture), by = 0, frames = 0;
    const char *tag_key = ht_grouping_key(asked->by);
    bool is_named =
        (!asked->view || choose("view", asked->view, &ht_view_choices, &view, error)) &&
        choose("by", tag_key ? ht_grouping_names[HT_BY_TAG] : asked->by, &ht_grouping_choices, &by, error) &&
        choose("frames", asked->frames, &ht_frames_choices, &frames, error);
    *query = (struct ht_query){.capture = capture,
                               .selection = {.view = view, .pid = asked->pid, .thread = asked->thread},
                               .frames = frames,
                               .by = by,
                               .top_rows = asked->top_rows,
                               .own_code = {texts_in(asked->mine), texts_in(asked->not_mine)},
                               .has_chosen_view = asked->view,
                               .tag_key = tag_key};
    for (const char **pair = asked->tags; is_named && pair && *pair; pair++)
        is_named = ht_tag_filter_add(&query->selection.tags, *pair, error);
    struct ht_given_time at = {"at_s", asked->at_ns}, from = {"from_s", asked->from_ns}, to = {"to_s", asked->to_ns};
    return is_named && ht_selection_set_times(&query->selection, at, from, to, error) && ht_query_check(query, error);
}

bool heaptide_reader_check(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                           struct ht_error *error) {
    struct ht_query checked;
    return read_query(capture, query, &checked, error);
}

struct text {
    FILE *out;
    char *bytes;
    size_t length;
};

static bool begin_text(struct text *text) {
    text->bytes = NULL;
    text->out = open_memstream(&text->bytes, &text->length);
    return text->out;
}

// NULL on failure, that of begin_text too.
static char *end_text(struct text *text, struct ht_error *error) {
    if (text->out) {
        bool is_whole = !ferror(text->out);
        if (fclose(text->out) == 0 && is_whole)
            return text->bytes;
    }
    free(text->bytes);
    ht_fail_os(error, ENOMEM, "cannot hold the result");
    return NULL;
}

static char *text_of(void write_report(FILE *, const struct ht_query *), const struct ht_capture *capture,
                     const struct heaptide_reader_query *asked, struct ht_error *error) {
    IN_PLAIN_LOCALE;
    struct ht_query query;
    if (!read_query(capture, asked, &query, error))
        return NULL;
    struct text text;
    if (begin_text(&text))
        write_report(text.out, &query);
    return end_text(&text, error);
}

char *heaptide_reader_summary(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                              struct ht_error *error) {
    return text_of(ht_write_summary_json, capture, query, error);
}

char *heaptide_reader_stacks(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                             struct ht_error *error) {
    return text_of(ht_write_stacks_json, capture, query, error);
}

char *heaptide_reader_objects(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                              const struct ht_capture *old, const struct heaptide_reader_query *old_query,
                              size_t columns, struct ht_error *error) {
    IN_PLAIN_LOCALE;
    struct heaptide_reader_query asked = *query;
    struct ht_query checked, old_checked;
    unsigned by;
    asked.by = ht_grouping_names[HT_BY_LINE];
    HT_AUTO_OBJECTS struct ht_objects objects = {0};
    if (!choose("by", query->by, &ht_objects_by_choices, &by, error) || !read_query(capture, &asked, &checked, error) ||
        (old && !read_query(old, old_query, &old_checked, error)) ||
        !ht_objects_init(&objects, &checked, old ? &old_checked : NULL, error))
        return NULL;
    objects.by = by;
    struct text text;
    if (begin_text(&text) && columns)
        ht_write_objects(text.out, &objects, (struct ht_terminal){columns});
    else if (text.out)
        ht_write_objects_json(text.out, &objects);
    return end_text(&text, error);
}

struct ht_usage *heaptide_reader_timeline(const struct ht_capture *capture, const struct heaptide_reader_query *query,
                                          size_t *count, struct ht_error *error) {
    struct ht_query checked;
    if (!read_query(capture, query, &checked, error))
        return NULL;
    ht_usage_series history = ht_usage_series_of(capture, &checked.selection);
    ht_vector_reserve(&history, 1); // An empty history is not a failure.
    *count = history.count;
    return history.items;
}

void heaptide_reader_free(void *result) {
    free(result);
}

bool heaptide_reader_has_events(const struct ht_capture *capture, struct ht_error *error) {
    return ht_events_check(capture, error);
}

bool heaptide_reader_events(const struct ht_capture *capture, const struct heaptide_reader_query *query, int fd,
                            struct ht_error *error) {
    struct ht_query checked;
    if (!read_query(capture, query, &checked, error))
        return false;
    ht_auto_close int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (!out)
        return ht_fail_os(error, errno, "cannot pass the events on");
    ht_take_fd(&copy);
    bool is_sound = ht_write_events(out, &checked, error), is_written = !ferror(out);
    is_written &= fclose(out) == 0;
    return is_sound && (is_written || ht_fail_os(error, errno, "cannot pass the events on"));
}

bool heaptide_reader_parse_size(const char *text, uint64_t *bytes, struct ht_error *error) {
    IN_PLAIN_LOCALE;
    return ht_parse_size(text, bytes, error);
}

void heaptide_reader_format_size(int64_t bytes, char *text, size_t capacity) {
    IN_PLAIN_LOCALE;
    snprintf(text, capacity, "%s", ht_size_label(bytes).text);
}
