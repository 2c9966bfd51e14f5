#include "cli/input.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/reader.h"
#include "capture/redaction.h"
#include "cli/output.h"
#include "profile/places.h"

static bool read_times(const struct ht_arguments *arguments, struct ht_selection *selection, struct ht_error *error) {
    struct ht_given_time at = {"--at", -1}, from = {"--from", -1}, to = {"--to", -1};
    if (!ht_argument_duration(arguments, HT_SET_AT, 0, &at.ns, error) ||
        !ht_argument_duration(arguments, HT_SET_FROM, 0, &from.ns, error) ||
        !ht_argument_duration(arguments, HT_SET_TO, 0, &to.ns, error))
        return false;
    // Units make it hard to see that two times are out of order, so the error repeats them.
    ht_auto_free char *from_as_typed = from.ns < 0 ? NULL : ht_format("--from %s", ht_argument(arguments, HT_SET_FROM));
    ht_auto_free char *to_as_typed = to.ns < 0 ? NULL : ht_format("--to %s", ht_argument(arguments, HT_SET_TO));
    if (to.ns >= 0 && from.ns > to.ns) {
        from.name = from_as_typed;
        to.name = to_as_typed;
    }
    return ht_selection_set_times(selection, at, from, to, error);
}

bool ht_read_query(const struct ht_arguments *arguments, struct ht_query *query, struct ht_error *error) {
    unsigned view = HT_VIEW_PEAK, by = HT_BY_LINE, frames = HT_FRAMES_USEFUL;
    uint64_t pid = 0, top_rows = 0;
    const char *tag_key = ht_grouping_key(ht_argument(arguments, HT_SET_BY));
    if (!ht_argument_choice(arguments, HT_SET_VIEW, &view, error) ||
        (!tag_key && !ht_argument_choice(arguments, HT_SET_BY, &by, error)) ||
        !ht_argument_choice(arguments, HT_SET_FRAMES, &frames, error) ||
        !ht_argument_number(arguments, HT_SET_PID, 1, UINT32_MAX, &pid, error) ||
        !ht_argument_number(arguments, HT_SET_TOP, 1, UINT32_MAX, &top_rows, error))
        return false;
    *query = (struct ht_query){
        .selection = {.view = view, .pid = (uint32_t)pid, .thread = ht_argument(arguments, HT_SET_THREAD)},
        .frames = frames,
        .by = tag_key ? HT_BY_TAG : by,
        .tag_key = tag_key,
        .top_rows = top_rows,
        .own_code = {arguments->lists[HT_SET_MINE], arguments->lists[HT_SET_NOT_MINE]},
        .has_chosen_view = ht_has_chosen_view(arguments)};
    ht_vector_each (pair, &arguments->lists[HT_SET_TAG])
        if (!ht_tag_filter_add(&query->selection.tags, *pair, error))
            return ht_fail_while(error, "--tag");
    return read_times(arguments, &query->selection, error);
}

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

char *ht_newest_capture(struct ht_error *error) {
    DIR *folder = opendir(".");
    if (!folder) {
        ht_fail_os(error, errno, "cannot look for a capture in this folder");
        return NULL;
    }
    char *newest = NULL;
    struct timespec newest_time = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (!ht_ends_with(entry->d_name, ".heaptide") || stat(entry->d_name, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        if (!newest || is_later(status.st_mtim, newest_time)) {
            free(newest);
            newest = ht_copy_text(entry->d_name);
            newest_time = status.st_mtim;
        }
    }
    closedir(folder);
    if (newest)
        ht_tell("reading %s, the newest capture in this folder", newest);
    else
        ht_fail(error, "there is no *.heaptide file in this folder; name a capture, or make one with heaptide run");
    return newest;
}

// No error, since a run in which some code happened not to be sampled must not fail a script.
static void tell_of_unused_names(const char *option, const ht_texts *names, const struct ht_capture *capture) {
    ht_vector_each (name, names)
        if (!ht_own_code_is_found(*name, capture))
            ht_tell("%s '%s' names no file, folder or package in this capture's stacks", option, *name);
}

char *ht_capture_operand(const struct ht_arguments *arguments, struct ht_error *error) {
    char *const *operands = arguments->operands.items;
    if (arguments->operands.count <= 1)
        return arguments->operands.count ? ht_copy_text(operands[0]) : ht_newest_capture(error);
    ht_fail(error, "one capture at a time: '%s' follows '%s'", operands[1], operands[0]);
    return NULL;
}

bool ht_input_select(struct ht_input *input, const struct ht_arguments *arguments, struct ht_error *error) {
    input->query.capture = &input->capture;
    input->query.path = input->path && !ht_is_dash(input->path) ? input->path : NULL;
    if (ht_argument(arguments, HT_SET_NO_SOURCE))
        ht_omit_source(&input->capture);
    if (!ht_has_chosen_view(arguments))
        input->query.selection.view = ht_default_view(&input->capture);
    if (!ht_query_check(&input->query, error))
        return false;
    tell_of_unused_names("--mine", &input->query.own_code.mine, &input->capture);
    tell_of_unused_names("--not-mine", &input->query.own_code.not_mine, &input->capture);
    return true;
}

bool ht_input_open(struct ht_input *input, const struct ht_arguments *arguments, struct ht_error *error) {
    if (!ht_read_query(arguments, &input->query, error))
        return false;
    input->path = ht_capture_operand(arguments, error);
    input->has_capture = input->path && ht_capture_open(&input->capture, input->path, error);
    return input->has_capture && ht_input_select(input, arguments, error);
}

void ht_input_close(struct ht_input *input) {
    if (input->has_capture)
        ht_capture_deinit(&input->capture);
    free(input->path);
}
