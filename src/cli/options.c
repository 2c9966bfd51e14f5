#include "cli/options.h"

#include <ctype.h>
#include <string.h>

const struct ht_option ht_options[] = {
    {HT_GROUP_RUN, HT_SET_MODULE, "module", "MODULE", "run a Python module, as python3 -m does", .letter = 'm'},

    {HT_GROUP_SERVE, HT_SET_FOR, "for", "PID", "the process to record"},
    {HT_GROUP_SERVE, HT_SET_TO_FD, "to-fd", NULL, "write the capture to descriptor 4"},

    {HT_GROUP_RECORD, HT_SET_OUTPUT, "output", "FILE", "where to save the capture (default NAME-PID.heaptide)",
     .letter = 'o'},
    {HT_GROUP_RECORD, HT_SET_FORCE, "force", NULL, "overwrite FILE if it exists", .letter = 'f'},
    {HT_GROUP_RECORD, HT_SET_LEVEL, "level", "LEVEL",
     "sample (default); count for exact totals; exact for a stack on every block too"},
    {HT_GROUP_RECORD, HT_SET_LEVEL, "exact", NULL, "the same as --level exact", "exact"},
    {HT_GROUP_RECORD, HT_SET_EVENTS, "events", NULL, "also log every allocation and free; implies --exact"},
    {HT_GROUP_RECORD, HT_SET_SAMPLE_BYTES, "sample-bytes", "SIZE", "the mean gap between samples (default 64KiB)"},
    {HT_GROUP_RECORD, HT_SET_TRACK_ABOVE, "track-above", "SIZE",
     "record every block of this size or more (default 256KiB)"},
    {HT_GROUP_RECORD, HT_SET_SEED, "seed", "N", "draw the same samples on every run"},
    {HT_GROUP_RECORD, HT_SET_NATIVE, "native", NULL, "record native frames beside Python's at the exact level too",
     "always"},
    {HT_GROUP_RECORD, HT_SET_NATIVE, "no-native", NULL, "record no native frames", "never"},
    {HT_GROUP_RECORD, HT_SET_DEPTH, "depth", "N", "the frames to keep of each stack (default 512)"},
    {HT_GROUP_RECORD, HT_SET_NO_CHILDREN, "no-children", NULL, "record the first process alone"},
    {HT_GROUP_RECORD, HT_SET_WAIT, "wait", NULL, "wait for daemons that outlive the first process"},
    {HT_GROUP_RECORD, HT_SET_INTERVAL, "interval", "TIME", "the finest tick of the timeline, such as 10ms"},
    {HT_GROUP_RECORD, HT_SET_MAX_SIZE, "max-size", "SIZE",
     "thin the timeline to keep the capture this small (default 64MiB, or 1GiB with --events)"},
    {HT_GROUP_RECORD, HT_SET_MAX_LEDGER, "max-ledger", "SIZE",
     "the most memory for each process's stacks (default 256MiB)"},
    {HT_GROUP_RECORD, HT_SET_NO_SOURCE, "no-source", NULL, "store no source lines in the capture"},
    {HT_GROUP_RECORD, HT_SET_QUIET, "quiet", NULL, "print no summary at the end", .letter = 'q'},
    {HT_GROUP_RECORD, HT_SET_NOTHING, "follow-fork", NULL, "accepted for memray's users; it is the default"},
    {HT_GROUP_RECORD, HT_SET_NOTHING, "trace-python-allocators", NULL,
     "accepted for memray's users; it is the default"},

    {HT_GROUP_SUMMARY, HT_SET_JSON, "json", NULL, "write JSON instead of text"},
    {HT_GROUP_SUMMARY, HT_SET_TOP, "top", "N", "the rows to show (default up to 10, or 100 in JSON)"},

    {HT_GROUP_EXPORT, HT_SET_FORMAT, "format", "FORMAT", "collapsed, events, json or pprof"},
    {HT_GROUP_EXPORT, HT_SET_OUTPUT, "output", "OUT", "write to this file instead of standard output", .letter = 'o'},
    {HT_GROUP_EXPORT, HT_SET_FORCE, "force", NULL, "overwrite OUT if it exists", .letter = 'f'},

    {HT_GROUP_SELECT, HT_SET_VIEW, "view", "VIEW",
     "peak (default) or end for what was live then, or allocated for all"},
    {HT_GROUP_SELECT, HT_SET_AT, "at", "TIME", "what was live at this moment, such as 12s"},
    {HT_GROUP_SELECT, HT_SET_FROM, "from", "TIME", "take the view within a window that starts here"},
    {HT_GROUP_SELECT, HT_SET_TO, "to", "TIME", "take the view within a window that ends here"},
    {HT_GROUP_SELECT, HT_SET_PID, "pid", "N", "one process, with its own peak and end"},
    {HT_GROUP_SELECT, HT_SET_THREAD, "thread", "NAME", "the threads of this name"},
    {HT_GROUP_SELECT, HT_SET_BY, "by", "KEY",
     "group tables by line (default), function, file, package, thread or process"},
    {HT_GROUP_SELECT, HT_SET_FRAMES, "frames", "WHICH",
     "mine, all, or useful (default): all but the insides of the interpreter, the import system and allocators"},

    {HT_GROUP_COMMON, HT_SET_HELP, "help", NULL, "show this help", .letter = 'h'},
    {0},
};

struct ht_variable_name ht_option_variable(const struct ht_option *option) {
    struct ht_variable_name name = {"HEAPTIDE_"};
    char *end = name.text + strlen(name.text);
    for (const char *letter = option->name; *letter; letter++)
        *end++ = (char)(*letter == '-' ? '_' : toupper(*letter));
    return name;
}
