// heaptide merge
#include "profile/merge/merge.h"

#include <errno.h>
#include <fcntl.h>

#include "capture/reader.h"
#include "capture/redaction.h"
#include "capture/renumbering.h"
#include "cli/command.h"

static bool open_sources(const struct ht_arguments *arguments, ht_merge_sources *sources, struct ht_error *error) {
    ht_vector_each (operand, &arguments->operands) {
        struct ht_merge_source source = {*operand};
        if (!ht_capture_open(&source.capture, *operand, error))
            return false;
        if (ht_argument(arguments, HT_SET_NO_SOURCE))
            ht_omit_source(&source.capture);
        // Every string is copied, and one that is no longer used may hold what was masked or dropped.
        HT_AUTO_RENUMBERING struct ht_renumbering renumbering = {0};
        ht_drop_unreferenced_strings(&source.capture, false, &renumbering);
        ht_vector_push(sources, source);
    }
    return true;
}

static bool write_merged(struct ht_capture *merged, const ht_merge_sources *sources, const struct ht_output *output,
                         struct ht_error *error) {
    int fd = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return ht_fail_os(error, errno, "cannot write %s", output->name);
    // As with every report, a reader that went away is no failure.
    return ht_merge_write(merged, sources, fd, error) || error->os_errno == EPIPE;
}

static bool merge_into(const struct ht_arguments *arguments, const struct ht_output *output, struct ht_error *error) {
    if (isatty(output->fd))
        return ht_fail(error, "a capture is binary, and not for a terminal; name a file with -o");
    ht_merge_sources sources = {0};
    struct ht_capture merged;
    ht_capture_init(&merged);
    bool is_merged = open_sources(arguments, &sources, error) && ht_merge(&merged, &sources, error) &&
                     write_merged(&merged, &sources, output, error);
    ht_vector_each (source, &sources)
        if (is_merged && source->omission)
            ht_tell("left out %s: %s", source->name, source->omission);
    ht_merge_sources_free(&sources);
    ht_capture_deinit(&merged);
    return is_merged;
}

static bool merge(const struct ht_arguments *arguments, struct ht_error *error) {
    const char *path = ht_argument(arguments, HT_SET_OUTPUT);
    if (!arguments->operands.count || !path)
        return ht_fail(error, "merge needs captures and an output: heaptide merge FILE... -o OUT");
    struct ht_output output;
    // A pattern such as *.heaptide takes in the output when the command is run a second time.
    ht_vector_each (operand, &arguments->operands)
        if (ht_output_is_input(path, *operand))
            return ht_fail(error, "%s is both the output and one of the captures to merge", *operand);
    return ht_output_open(&output, path, ht_argument(arguments, HT_SET_FORCE), NULL, error) &&
           ht_output_finish(&output, merge_into(arguments, &output, error), error);
}

const struct ht_command ht_merge_command = {
    .name = "merge",
    .purpose = "join the captures of several hosts or ranks into one",
    .usage = "heaptide merge FILE... -o OUT [-f]",
    .details = "Lays captures side by side on wall-clock time, and writes one that every command can read. Its peak is "
               "the moment when they held most together. The hosts' clocks must agree.",
    .groups = HT_GROUP_MERGE,
    .perform = merge,
};
