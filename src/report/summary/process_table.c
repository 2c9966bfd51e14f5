#include "base/units.h"
#include "report/summary/parts.h"
#include "report/text/table.h"
#include "report/wording.h"

// Shares of the highest size. Below the first are the likes of the shell scripts that launch a program.
#define LEAST_SHARE 0.01
#define LEAST_RIVAL_SHARE 0.1

// What a shell has resident before it does anything.
#define BARE_PROCESS_BYTES ((int64_t)(4 * HT_MIB))

struct ranked_process {
    const struct ht_process *process;
    int64_t peak_bytes, cpu_ns;
    // Its share of the most resident memory or of the most time, whichever is greater. `size` leaves out what every
    // process has resident.
    double weight, size;
};

// The peak of the heap stands in where /proc said nothing.
static int64_t resident_bytes_of(const struct ranked_process *ranked) {
    return ranked->process->peak_resident_bytes > 0 ? ranked->process->peak_resident_bytes : ranked->peak_bytes;
}

static int64_t used_bytes_of(const struct ranked_process *ranked) {
    int64_t bytes = resident_bytes_of(ranked);
    return ht_max(ht_minus(bytes, BARE_PROCESS_BYTES), ht_min(bytes, ranked->peak_bytes));
}

static int highest_first(const void *a, const void *b) {
    const struct ranked_process *first = a, *second = b;
    int order = ht_order(second->size >= LEAST_SHARE, first->size >= LEAST_SHARE);
    order = order ? order : ht_order(second->weight, first->weight);
    order = order ? order : ht_order(second->process->folded_count, first->process->folded_count);
    return order ? order : ht_order(first->process, second->process);
}

static bool has_several_hosts(const struct ht_capture *capture) {
    const char *first = ht_capture_string(capture, capture->processes.items[1].host);
    for (size_t id = 2; id < capture->processes.count; id++)
        if (strcmp(ht_capture_string(capture, capture->processes.items[id].host), first) != 0)
            return true;
    return false;
}

static void show_rows(struct ht_screen *screen, const struct ht_capture *capture, const struct ranked_process *ranked,
                      size_t count) {
    struct ht_text_table table = {.columns = {{"own peak", HT_TONE_STRONG, .is_number = true},
                                              {"resident", .is_number = true},
                                              {"CPU time", .is_number = true},
                                              {"pid", HT_TONE_ACCENT, .is_number = true},
                                              {"host", .weight = 1},
                                              {"ending", .weight = 1},
                                              {"command", .weight = 1}},
                                  .column_count = 7};
    const struct ht_run *run = ht_capture_run(capture);
    bool has_hosts = has_several_hosts(capture);
    for (size_t i = 0; i < count; i++) {
        const struct ht_process *process = ranked[i].process;
        int64_t resident_bytes = process->peak_resident_bytes;
        ht_text_table_add(&table, run->lacks_memory ? "" : ht_size_label(ranked[i].peak_bytes).text);
        ht_text_table_add(&table, resident_bytes ? ht_size_label(resident_bytes).text : "");
        ht_text_table_add(&table, run->cpu_rate ? ht_duration_label(ranked[i].cpu_ns).text : "");
        ht_text_table_take(&table, process->folded_count
                                       ? ht_format("[%s folded]", ht_count_label(process->folded_count).text)
                                       : ht_format("%u", process->pid));
        ht_text_table_add(&table, has_hosts ? ht_capture_string(capture, process->host) : "");
        ht_text_table_take(&table, ht_short_ending(process));
        ht_text_table_add(&table, ht_short_command(capture, process));
    }
    ht_text_table_finish(&table, screen);
}

static void show_rest(struct ht_screen *screen, enum ht_view view, const struct ranked_process *rest, size_t count) {
    int64_t processes = 0, killed = 0, most = 0;
    bool is_resident = false;
    for (size_t i = 0; i < count; i++) {
        processes = ht_plus(processes, ht_process_count(rest[i].process));
        killed = ht_plus(killed, ht_process_was_killed(rest[i].process) ? ht_process_count(rest[i].process) : 0);
        most = ht_max(most, ht_view_is_time(view) ? rest[i].cpu_ns : resident_bytes_of(&rest[i]));
        is_resident |= !ht_view_is_time(view) && rest[i].process->peak_resident_bytes > 0;
    }
    ht_auto_free char *deaths = ht_format("; %s killed by a signal", ht_count_label(killed).text);
    ht_auto_free char *text =
        ht_format("%s more processes, none above %s%s%s", ht_count_label(processes).text,
                  ht_value_label(view, most).text, is_resident ? " resident" : "", killed ? deaths : "");
    ht_screen_words(screen, HT_TONE_FAINT, HT_MARGIN, text);
    ht_screen_new_line(screen);
}

// The caller frees them.
static struct ranked_process *rank(const struct ht_capture *capture, size_t count) {
    ht_auto_free int64_t *peaks = ht_process_peaks(capture);
    ht_auto_free int64_t *times_ns = ht_process_cpu_times(capture);
    struct ranked_process *ranked = ht_new(struct ranked_process, count);
    int64_t most_resident_bytes = 0, most_used_bytes = 0, most_ns = 0;
    for (size_t i = 0; i < count; i++) {
        ranked[i] = (struct ranked_process){&capture->processes.items[i + 1], peaks[i + 1], times_ns[i + 1]};
        most_resident_bytes = ht_max(most_resident_bytes, resident_bytes_of(&ranked[i]));
        most_used_bytes = ht_max(most_used_bytes, used_bytes_of(&ranked[i]));
        most_ns = ht_max(most_ns, ranked[i].cpu_ns);
    }
    bool has_memory = !ht_capture_run(capture)->lacks_memory;
    for (struct ranked_process *each = ranked; each < ranked + count; each++) {
        double time_share = ht_share(each->cpu_ns, most_ns);
        each->weight = fmax(has_memory ? ht_share(resident_bytes_of(each), most_resident_bytes) : 0, time_share);
        each->size = fmax(has_memory ? ht_share(used_bytes_of(each), most_used_bytes) : 0, time_share);
    }
    qsort(ranked, count, sizeof *ranked, highest_first);
    return ranked;
}

uint32_t ht_rival_pid(const struct ht_query *query) {
    size_t count = query->capture->processes.count - 1, largest = 0;
    if (count < 2 || query->selection.pid)
        return 0;
    ht_auto_free struct ranked_process *ranked = rank(query->capture, count);
    while (largest + 1 < count && ranked[largest].process->folded_count)
        largest++;
    return ranked[1].size >= LEAST_RIVAL_SHARE ? ranked[largest].process->pid : 0;
}

void ht_show_processes(struct ht_screen *screen, const struct ht_capture *capture, size_t most_rows) {
    size_t count = capture->processes.count - 1;
    ht_auto_free struct ranked_process *ranked = rank(capture, count);
    size_t notable = 1;
    while (notable < ht_min(count, most_rows) && ranked[notable].size >= LEAST_SHARE)
        notable++;
    size_t shown = notable + 1 == count ? count : notable;
    show_rows(screen, capture, ranked, shown);
    if (shown < count)
        show_rest(screen, ht_default_view(capture), ranked + shown, count - shown);
}
