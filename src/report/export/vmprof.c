// A sample of vmprof's has no weight: it stands for one period. So each row's time is cut into periods again.
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/tree.h"
#include "report/export/writers.h"

enum { SAMPLE = 1, PYTHON_NAME = 2, TRAILER = 3, HEADER = 5, START = 6, METADATA = 7, NATIVE_NAME = 8 };
enum { WITH_MEMORY = 1, WITH_LINES = 2, WITH_NATIVE = 4, IN_REAL_TIME = 16 };
enum { VERSION = 6, MOST_FRAMES = (1 << 15) - 1 };

// vmprof's tree has one root, and is shown from the first <module> on. So every stack hangs from this.
#define ROOT_NAME "py:<module>:0:[all threads]"
enum { ROOT_ID = 2 };

// vmprof's reader makes a Python object of each word. Beyond this many, the period is made longer.
#define MOST_WORDS 0x1p24

struct writer {
    FILE *out;
    const struct ht_query *query;
    const struct ht_places *places;
    ht_tree tree;
    uint32_t *branch_of_row;
    uint32_t *function_of_place; // The place at which the same function has its first line. 0 if it is not shown.
};

static void put_word(FILE *out, int64_t word) {
    fwrite(&word, sizeof word, 1, out);
}

static void put_string(FILE *out, const char *text) {
    put_word(out, (int64_t)strlen(text));
    fputs(text, out);
}

static void put_time(FILE *out, int marker, const struct ht_capture *capture, int64_t time_ns) {
    int64_t unix_ns = ht_max(ht_plus(ht_capture_run(capture)->start_unix_ns, time_ns), 0);
    fputc(marker, out);
    put_word(out, unix_ns / HT_SECOND);
    put_word(out, unix_ns % HT_SECOND / HT_MICROSECOND);
    fwrite((char[8]){"UTC"}, 8, 1, out);
}

static void put_metadata(FILE *out, const char *key, const char *value) {
    ht_auto_free char *printable = ht_text_printable(value);
    fputc(METADATA, out);
    put_string(out, key);
    put_string(out, printable);
}

static void write_header(const struct writer *writer, double period_ns) {
    static const char interpreter[] = "cpython";
    const struct ht_capture *capture = writer->query->capture;
    const struct ht_selection *selection = &writer->query->selection;
    const int64_t start[] = {0, 3, 0, (int64_t)fmin(period_ns / HT_MICROSECOND, 0x1p62), 0};
    fwrite(start, sizeof start, 1, writer->out);
    uint8_t flags = WITH_MEMORY | WITH_LINES | WITH_NATIVE | (selection->view == HT_VIEW_WALL ? IN_REAL_TIME : 0);
    const uint8_t header[] = {HEADER, 0, VERSION, flags, sizeof interpreter - 1};
    fwrite(header, sizeof header, 1, writer->out);
    fputs(interpreter, writer->out);
    put_time(writer->out, START, capture, ht_selection_period(selection, capture).from_ns);
    put_metadata(writer->out, "os", "linux");
    put_metadata(writer->out, "bits", "64");
    put_metadata(writer->out, "argv", ht_capture_string(capture, ht_selection_process(selection, capture)->command));
}

// Odd ids are those of native functions.
static int64_t function_id(const struct writer *writer, uint32_t place) {
    uint32_t function = writer->function_of_place[place];
    return ROOT_ID + 2 * (int64_t)function + (ht_place_at(writer->places, function)->kind != HT_FRAME_PYTHON);
}

// A name's fields are separated by colons, which cannot be escaped. "a::b" becomes "a.b".
static char *as_field(const char *text) {
    char *field = ht_text_printable(text), *end = field;
    for (const char *next = field; *next; next++) {
        next += next[0] == ':' && next[1] == ':';
        *end++ = (char)(*next == ':' ? '.' : *next);
    }
    *end = '\0';
    return field;
}

static void put_name(FILE *out, int64_t id, const char *name) {
    fputc(id % 2 ? NATIVE_NAME : PYTHON_NAME, out);
    put_word(out, id);
    put_string(out, name);
}

static void write_name(const struct writer *writer, uint32_t id) {
    const struct ht_place *place = ht_place_at(writer->places, id);
    const char *path = ht_place_path(writer->places, place);
    ht_auto_free char *function = ht_place_function(writer->places, place);
    ht_auto_free char *name = as_field(function), *file = as_field(*path ? path : "-");
    const char *language = place->kind == HT_FRAME_PYTHON ? "py" : "n";
    ht_auto_free char *text = ht_format("%s:%s:%u:%s", language, name, place->line, file);
    put_name(writer->out, function_id(writer, id), text);
}

static uint32_t *first_place_of_function(struct ht_map *firsts, const struct ht_places *places, uint32_t id) {
    return ht_map_insert_record(firsts, ht_place_at(places, 1), sizeof(struct ht_place), ht_place_at(places, id),
                                offsetof(struct ht_place, line));
}

// A capture does not know where a function begins. The first of its lines that any stack has stands for that.
static void write_names(struct writer *writer) {
    const struct ht_places *places = writer->places;
    put_name(writer->out, ROOT_ID, ROOT_NAME);
    ht_auto_map struct ht_map firsts = {0};
    for (uint32_t id = 1; id < places->all.count; id++) {
        uint32_t *first = first_place_of_function(&firsts, places, id);
        if (!*first || ht_place_at(places, id)->line - 1 < ht_place_at(places, *first)->line - 1)
            *first = id;
    }
    for (size_t branch = 1; branch < writer->tree.count; branch++) {
        uint32_t id = writer->tree.items[branch].key;
        if (writer->function_of_place[id])
            continue;
        uint32_t first = *first_place_of_function(&firsts, places, id);
        bool is_new = !writer->function_of_place[first];
        writer->function_of_place[id] = writer->function_of_place[first] = first;
        if (is_new)
            write_name(writer, first);
    }
}

// 0 if the step is not shown.
static uint32_t branch_of_step(const struct writer *writer, const struct ht_step *step) {
    const struct ht_selection *selection = &writer->query->selection;
    bool is_shown = ht_view_is_time(selection->view) && ht_view_has_series(selection->view, step->series) &&
                    ht_selection_covers_tick(selection, step->time_ns);
    return is_shown ? writer->branch_of_row[step->row] : 0;
}

static double choose_period_ns(const struct writer *writer) {
    enum { WORDS_BESIDE_FRAMES = 6 };
    const struct ht_capture *capture = writer->query->capture;
    ht_auto_free uint32_t *depths = ht_new(uint32_t, writer->tree.count);
    for (size_t branch = 1; branch < writer->tree.count; branch++)
        depths[branch] = depths[writer->tree.items[branch].parent] + 1;
    double word_ns = 0;
    ht_vector_each (step, &capture->steps) {
        uint32_t branch = branch_of_step(writer, step);
        if (branch && step->change.ns > 0)
            word_ns += (double)step->change.ns * (double)(2 * (size_t)depths[branch] + WORDS_BESIDE_FRAMES);
    }
    double sampled_ns = (double)HT_SECOND / ht_max(ht_capture_run(capture)->cpu_rate, 1);
    return ceil(fmax(sampled_ns, word_ns / MOST_WORDS) / HT_MICROSECOND) * HT_MICROSECOND;
}

typedef HT_VECTOR(int64_t) words;

static void encode_sample(const struct writer *writer, uint32_t row, int64_t resident_bytes, words *sample) {
    sample->count = 0;
    ht_vector_push(sample, 1);
    ht_vector_push(sample, 0);
    uint32_t branch = writer->branch_of_row[row];
    for (size_t frames = 0; branch && frames < MOST_FRAMES; frames++) {
        uint32_t place = writer->tree.items[branch].key;
        ht_vector_push(sample, ht_place_at(writer->places, place)->line);
        ht_vector_push(sample, function_id(writer, place));
        branch = writer->tree.items[branch].parent;
    }
    ht_vector_push(sample, 0);
    ht_vector_push(sample, ROOT_ID);
    sample->items[1] = (int64_t)sample->count - 2;
    ht_vector_push(sample, writer->query->capture->rows.items[row].thread);
    ht_vector_push(sample, resident_bytes / (int64_t)HT_KIB);
}

static void write_samples(const struct writer *writer, double period_ns) {
    const struct ht_capture *capture = writer->query->capture;
    ht_auto_free int64_t *resident_bytes = ht_new(int64_t, capture->images.count);
    // What each row has towards its next sample. The starts are spread evenly, so rows under a period get their share.
    ht_auto_free double *periods = ht_new(double, capture->rows.count);
    for (size_t row = 0; row < capture->rows.count; row++)
        periods[row] = (double)(row * HT_GOLDEN_RATIO >> 32) * 0x1p-32;
    ht_auto_vector words sample = {0};
    size_t next = 1;
    ht_vector_each (step, &capture->steps) {
        for (; next < capture->readings.count && capture->readings.items[next].usage.time_ns <= step->time_ns; next++) {
            const struct ht_reading *reading = &capture->readings.items[next];
            // A process's last samples come in the tick that finds its memory gone.
            if (reading->usage.resident_bytes > 0)
                resident_bytes[reading->image] = reading->usage.resident_bytes;
        }
        if (!branch_of_step(writer, step) || ferror(writer->out))
            continue;
        periods[step->row] += (double)step->change.ns / period_ns;
        size_t count = (size_t)fmax(periods[step->row], 0);
        periods[step->row] -= (double)count;
        if (count)
            encode_sample(writer, step->row, resident_bytes[capture->rows.items[step->row].image], &sample);
        while (count--) {
            fputc(SAMPLE, writer->out);
            fwrite(sample.items, sizeof *sample.items, sample.count, writer->out);
        }
    }
}

void ht_write_vmprof(FILE *out, const struct ht_query *query) {
    HT_AUTO_ANSWER struct ht_answer answer;
    ht_answer_init(&answer, query);
    ht_auto_free uint32_t *branch_of_row = ht_new(uint32_t, query->capture->rows.count);
    ht_auto_free uint32_t *function_of_place = ht_new(uint32_t, answer.stacks.places.all.count);
    ht_auto_vector ht_tree tree = ht_tree_of(&answer.profile, &answer.stacks, branch_of_row);
    struct writer writer = {out, query, &answer.stacks.places, tree, branch_of_row, function_of_place};
    double period_ns = choose_period_ns(&writer);
    write_header(&writer, period_ns);
    write_names(&writer);
    write_samples(&writer, period_ns);
    put_time(out, TRAILER, query->capture, ht_selection_period(&query->selection, query->capture).to_ns);
}
