#include "report/blind_spots.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/profile.h"

// A smaller process is a helper such as ldconfig, unless the recorded ones are as small.
#define LEAST_WORKER_BYTES ((int64_t)(4 * HT_MIB))

// A launcher such as uv is no larger.
#define MOST_WRAPPER_BYTES ((int64_t)(64 * HT_MIB))

static bool is_parent(const struct ht_capture *capture, unsigned long pid) {
    ht_vector_each (process, &capture->processes)
        if (process->parent_pid == pid)
            return true;
    return false;
}

// Only the warnings tell of processes that were not recorded.
static bool tells_of_unseen_work(const struct ht_capture *capture, const struct ht_selection *selection,
                                 const char *warning) {
    static const char with_size[] = ") was not recorded, and had ";
    if (!ht_starts_with(warning, "process "))
        return false;
    char *words;
    unsigned long pid = strtoul(warning + strlen("process "), &words, 10);
    if (selection->pid && selection->pid != pid)
        return false;
    const char *size = strstr(words, with_size);
    if (!size)
        return ht_starts_with(words, " was not recorded") || ht_starts_with(words, " ran on unrecorded");
    int64_t bytes = ht_whole(strtod(size + strlen(with_size), NULL) * (double)HT_MIB);
    return bytes >= (is_parent(capture, pid) ? MOST_WRAPPER_BYTES : LEAST_WORKER_BYTES) ||
           (!is_parent(capture, pid) && ht_capture_run(capture)->peak_resident_bytes < 2 * LEAST_WORKER_BYTES);
}

bool ht_check_nothing_unseen(const struct ht_capture *capture, const struct ht_selection *selection,
                             struct ht_error *error) {
    const struct ht_run *run = ht_capture_run(capture);
    int64_t until_ns = ht_selection_is_moment(selection) ? selection->at_ns : ht_selection_window(selection).to_ns;
    if (!run->complete && (until_ns >= run->duration_ns || capture->cut.has_lost_ticks))
        return ht_fail(error,
                       "the capture is incomplete: it stops at %s, because the run is still going, the recorder was "
                       "killed or the file was cut short",
                       ht_duration_label(run->duration_ns).text);
    ht_vector_each (warning, &capture->warnings) {
        const char *text = ht_capture_string(capture, warning->text);
        if (tells_of_unseen_work(capture, selection, text))
            return ht_fail(error, "%s", text);
    }
    return true;
}
