#include "report/wording.h"

#include <signal.h>

#include "base/text.h"
#include "profile/profile.h"
#include "report/encoding/digits.h"

struct ht_label ht_counted(int64_t count, const char *noun) {
    struct ht_label label;
    snprintf(label.text, sizeof label.text, "%.15s %.14s%s", ht_count_label(count).text, noun, count == 1 ? "" : "s");
    return label;
}

struct ht_label ht_share_label(int64_t part, int64_t whole) {
    double share = ht_share(part, whole);
    struct ht_label label;
    snprintf(label.text, sizeof label.text, "%3.8s", share < 0.0095 ? "<1%" : ht_percent_label(share).text);
    return label;
}

// Put together by hand, since an export may want a million of them.
char *ht_place_label(const struct ht_places *places, const struct ht_place *place) {
    char *function = ht_place_function(places, place);
    const char *name = ht_base_name(ht_place_path(places, place));
    if (!*name && !place->line)
        return function;
    struct ht_digits digits;
    size_t length = strlen(function);
    char *label = ht_reallocate(function, length + strlen(name) + sizeof " (:)" + sizeof digits, 1);
    char *end = stpcpy(stpcpy(label + length, " ("), name);
    if (place->line)
        end = stpcpy(stpcpy(end, ":"), ht_digits_of(place->line, &digits));
    stpcpy(end, ")");
    return label;
}

#define NAMED(signal) [signal] = #signal

// sigabbrev_np would need glibc 2.32.
char *ht_signal_name(uint32_t number) {
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT),   NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
        NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),   NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF),
        NAMED(SIGIO),   NAMED(SIGPWR),  NAMED(SIGVTALRM), NAMED(SIGSYS)};
    return number < HT_COUNT(names) && names[number] ? ht_copy_text(names[number]) : ht_format("signal %u", number);
}

char *ht_ending_words(const struct ht_process *process, bool is_complete) {
    if (process->ending == HT_ENDING_KILLED) {
        ht_auto_free char *signal = ht_signal_name(process->code);
        return ht_format("was %s by %s after", ht_process_was_killed(process) ? "killed" : "stopped", signal);
    }
    if (process->ending == HT_ENDING_EXITED)
        return process->code ? ht_format("exited with status %u after", process->code) : ht_copy_text("finished in");
    if (process->ending == HT_ENDING_STOPPED)
        return ht_copy_text("was recorded for");
    if (process->end_ns)
        return ht_copy_text("ended after");
    return ht_copy_text(is_complete ? "was still running after" : "was recorded for");
}

char *ht_short_ending(const struct ht_process *process) {
    if (process->ending == HT_ENDING_KILLED)
        return ht_signal_name(process->code);
    if (process->ending == HT_ENDING_EXITED)
        return ht_format("exit %u", process->code);
    if (process->ending == HT_ENDING_STOPPED)
        return ht_copy_text("went on");
    return ht_copy_text(process->end_ns ? "unknown" : "running");
}

char *ht_killings_words(const struct ht_capture *capture) {
    int64_t count = 0;
    uint32_t signal = 0;
    for (size_t id = 1; id < capture->processes.count; id++) {
        const struct ht_process *process = &capture->processes.items[id];
        if (id == ht_capture_run(capture)->first_process || !ht_process_was_killed(process))
            continue;
        signal = !count || signal == process->code ? process->code : 0;
        count = ht_plus(count, ht_process_count(process));
    }
    ht_auto_free char *name = signal ? ht_signal_name(signal) : ht_copy_text("signals");
    return count ? ht_format("%s %s killed by %s", ht_count_label(count).text,
                             count == 1 ? "child process was" : "child processes were", name)
                 : NULL;
}
