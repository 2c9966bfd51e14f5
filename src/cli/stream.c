// heaptide stream
#include "report/stream.h"

#include "cli/command.h"
#include "cli/input.h"

static bool stream(const struct ht_arguments *arguments, struct ht_error *error) {
    if (isatty(STDOUT_FILENO))
        return ht_fail(error,
                       "a stream is not for a terminal: pipe it to heaptide top -, and give ssh or kubectl exec no -t");
    ht_auto_free char *path = ht_capture_operand(arguments, error);
    struct ht_feed feed;
    struct ht_output output;
    if (!path || !ht_feed_open(&feed, path, HT_FEED_FOLLOWS, error))
        return false;
    bool is_sent = ht_output_open(&output, NULL, false, path, error);
    if (is_sent) {
        is_sent = ht_write_stream(output.stream, output.fd, &feed, error) ||
                  ht_fail_while(error, "cannot read %s", ht_feed_name(&feed));
        is_sent &= ht_output_close(&output, error);
    }
    ht_feed_close(&feed);
    return is_sent;
}

const struct ht_command ht_stream_command = {
    .name = "stream",
    .purpose = "copy a growing capture to standard output, for ssh or kubectl exec",
    .usage = "heaptide stream [FILE]\n"
             "       ssh HOST heaptide stream FILE | heaptide top -",
    .details = "Writes a capture to standard output, and then whatever is added to it, until the run ends or its "
               "recorder dies. The output is itself a capture, which any command can read from a pipe or a file. FILE "
               "is by default the newest *.heaptide in this folder.",
    .perform = stream,
};
