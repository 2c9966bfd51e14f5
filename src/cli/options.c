#include "cli/options.h"

#include <ctype.h>
#include <string.h>

#include "report/export/formats.h"
#include "report/objects/report.h"

const struct ht_option ht_options[] = {
    {HT_GROUP_RUN, HT_SET_MODULE, "module", "MODULE", "run a Python module, as python3 -m does", .letter = 'm'},

    {HT_GROUP_SERVE, HT_SET_FOR, "for", "PID", "the process to record"},
    {HT_GROUP_SERVE, HT_SET_TO_FD, "to-fd", NULL, "write the capture to descriptor 4"},

    {HT_GROUP_RECORD, HT_SET_OUTPUT, "output", "FILE",
     "where to save the capture (default NAME-PID.heaptide); it may hold {host}, {pid}, {rank} and {time}",
     .letter = 'o'},
    {HT_GROUP_RECORD, HT_SET_FORCE, "force", NULL, "overwrite FILE if it exists", .letter = 'f'},
    {HT_GROUP_RECORD, HT_SET_LEVEL, "level", "LEVEL",
     "sample (default); count for exact totals; exact for a stack on every block too", .choices = &ht_level_choices},
    {HT_GROUP_RECORD, HT_SET_LEVEL, "exact", NULL, "the same as --level exact", "exact"},
    {HT_GROUP_RECORD, HT_SET_EVENTS, "events", NULL, "also log every allocation and free; implies --exact"},
    {HT_GROUP_RECORD, HT_SET_OBJECTS, "objects", NULL,
     "also find who holds the memory, at new heights and at the end; implies --level count"},
    {HT_GROUP_RECORD, HT_SET_SAMPLE_BYTES, "sample-bytes", "SIZE", "the mean gap between samples (default 64KiB)"},
    {HT_GROUP_RECORD, HT_SET_TRACK_ABOVE, "track-above", "SIZE",
     "record every block of this size or more (default 256KiB)"},
    {HT_GROUP_RECORD, HT_SET_SEED, "seed", "N", "draw the same samples on every run"},
    {HT_GROUP_RECORD, HT_SET_NATIVE, "native", NULL, "record native frames beside Python's at the exact level too",
     "always"},
    {HT_GROUP_RECORD, HT_SET_NATIVE, "no-native", NULL, "record no native frames", "never"},
    {HT_GROUP_RECORD, HT_SET_DEPTH, "depth", "N", "the frames to keep of each stack (default 512)"},
    {HT_GROUP_RECORD, HT_SET_CPU, "cpu", NULL, "also sample where threads use the processor"},
    {HT_GROUP_RECORD, HT_SET_WALL, "wall", NULL, "also sample where threads wait; implies --cpu"},
    {HT_GROUP_RECORD, HT_SET_CPU_RATE, "cpu-rate", "HZ",
     "samples a second for each thread (default 100); implies --cpu"},
    {HT_GROUP_RECORD, HT_SET_NO_MEMORY, "no-memory", NULL, "record time alone; implies --cpu"},
    {HT_GROUP_RECORD, HT_SET_NO_CHILDREN, "no-children", NULL, "record the first process alone"},
    {HT_GROUP_RECORD, HT_SET_WAIT, "wait", NULL, "wait for daemons that outlive the first process"},
    {HT_GROUP_RECORD, HT_SET_INTERVAL, "interval", "TIME", "the finest tick of the timeline, such as 10ms"},
    {HT_GROUP_RECORD, HT_SET_MAX_SIZE, "max-size", "SIZE",
     "give up detail to keep the capture this small (default 64MiB, or 1GiB with --events)"},
    {HT_GROUP_RECORD, HT_SET_MAX_LEDGER, "max-ledger", "SIZE",
     "the most memory for each process's stacks (default 256MiB)"},
    {HT_GROUP_RECORD, HT_SET_NO_SOURCE, "no-source", NULL,
     "store no source lines in the capture, nor the code of python -c"},
    {HT_GROUP_RECORD, HT_SET_QUIET, "quiet", NULL, "print no summary at the end", .letter = 'q'},
    {HT_GROUP_RECORD, HT_SET_LIVE, "live", NULL, "show heaptide top meanwhile"},
    {HT_GROUP_RECORD, HT_SET_PUSH, "push", "URL",
     "send profiles to this OpenTelemetry back end; without a URL, to OTEL_EXPORTER_OTLP_ENDPOINT", "1"},
    {HT_GROUP_RECORD, HT_SET_PUSH_EVERY, "push-every", "TIME", "how often to send them (default 10s)"},
    {HT_GROUP_RECORD, HT_SET_LABEL, "label", "KEY=VALUE", "an attribute to send with them; may be repeated"},
    {HT_GROUP_RECORD, HT_SET_NOTHING, "follow-fork", NULL, "accepted for memray's users; it is the default"},
    {HT_GROUP_RECORD, HT_SET_NOTHING, "trace-python-allocators", NULL,
     "accepted for memray's users; it is the default"},

    {HT_GROUP_ATTACH, HT_SET_DURATION, "duration", "TIME", "stop after this long, instead of at Ctrl-C"},

    {HT_GROUP_SUMMARY | HT_GROUP_LEAKS | HT_GROUP_DIFF, HT_SET_JSON, "json", NULL, "write JSON instead of text"},
    {HT_GROUP_SUMMARY | HT_GROUP_LEAKS | HT_GROUP_DIFF, HT_SET_TOP, "top", "N",
     "the rows to show (default up to 10, or 100 in JSON)"},

    {HT_GROUP_LEAKS, HT_SET_FAIL_ABOVE, "fail-above", "LIMIT",
     "exit with 1 if the leaks grow faster than a rate such as 1MiB/min, or if more than a size was never freed; "
     "with 2 if the capture cannot show that"},
    {HT_GROUP_LEAKS, HT_SET_LOST, "lost", NULL,
     "limit that size to the blocks that nothing points to; needs run --objects"},
    {HT_GROUP_LEAKS, HT_SET_SUPPRESS, "suppress", "FILE",
     "leave out the stacks that match these LeakSanitizer suppressions; may be repeated"},

    {HT_GROUP_DIFF, HT_SET_MARKDOWN, "markdown", NULL, "write Markdown for a pull request instead of text"},
    {HT_GROUP_DIFF, HT_SET_FAIL_ABOVE, "fail-above", "LIMIT",
     "exit with 1 if NEW has grown by more than 10%, 20MiB or, for time, 500ms; with 2 if a capture lacks some work"},
    {HT_GROUP_DIFF, HT_SET_SAVE_BASELINE, "save-baseline", "FILE", "save a small baseline, to give as OLD later"},
    {HT_GROUP_DIFF, HT_SET_FORCE, "force", NULL, "overwrite the baseline if it exists", .letter = 'f'},

    {HT_GROUP_REPORT, HT_SET_OUTPUT, "output", "OUT", "the page to write (default: FILE's name with .html)",
     .letter = 'o'},
    {HT_GROUP_REPORT, HT_SET_OPEN, "open", NULL, "open the page in a browser"},
    {HT_GROUP_REPORT, HT_SET_BASE, "base", "OLD", "colour what has grown and shrunk since this capture"},

    {HT_GROUP_MERGE, HT_SET_OUTPUT, "output", "OUT", "the capture to write", .letter = 'o'},

    {HT_GROUP_EXPORT, HT_SET_FORMAT, "format", "FORMAT",
     "collapsed, csv, events, json, massif, pprof, speedscope, timeline or vmprof", .choices = &ht_format_choices},
    {HT_GROUP_EXPORT, HT_SET_OUTPUT, "output", "OUT", "write to this file instead of standard output", .letter = 'o'},
    {HT_GROUP_EXPORT | HT_GROUP_REPORT | HT_GROUP_MERGE, HT_SET_FORCE, "force", NULL, "overwrite OUT if it exists",
     .letter = 'f'},

    {HT_GROUP_SUMMARY | HT_GROUP_LEAKS | HT_GROUP_DIFF | HT_GROUP_REPORT | HT_GROUP_EXPORT | HT_GROUP_MERGE,
     HT_SET_NO_SOURCE, "no-source", NULL, "leave out source lines, and the code of python -c"},

    {HT_GROUP_SELECT, HT_SET_VIEW, "view", "VIEW",
     "peak (default) or end for what was live then, allocated or temporary for churn, resident for the pages in use, "
     "or cpu or wall for time",
     .choices = &ht_view_choices},
    {HT_GROUP_SELECT, HT_SET_AT, "at", "TIME", "what was live at this moment, such as 12s"},
    {HT_GROUP_SELECT, HT_SET_FROM, "from", "TIME", "take the view within a window that starts here"},
    {HT_GROUP_SELECT, HT_SET_TO, "to", "TIME", "take the view within a window that ends here"},
    {HT_GROUP_SELECT, HT_SET_PID, "pid", "N", "one process, with its own peak and end"},
    {HT_GROUP_SELECT, HT_SET_THREAD, "thread", "NAME", "the threads of this name"},
    {HT_GROUP_SELECT, HT_SET_TAG, "tag", "KEY=VALUE", "the work that has this tag; may be repeated"},
    {HT_GROUP_SELECT, HT_SET_BY, "by", "KEY",
     "group tables by line (default), function, file, package, thread, process, allocator, task, or a tag such as "
     "tag:route; diff also takes holder and type",
     .choices = &ht_grouping_choices},
    {HT_GROUP_SELECT | HT_GROUP_STACKS, HT_SET_FRAMES, "frames", "WHICH",
     "mine, all, or useful (default): all but the insides of the interpreter, the import system and allocators",
     .choices = &ht_frames_choices},
    {HT_GROUP_SELECT | HT_GROUP_STACKS, HT_SET_MINE, "mine", "PATH",
     "count this file, folder or package as your own code; may be repeated"},
    {HT_GROUP_SELECT | HT_GROUP_STACKS, HT_SET_NOT_MINE, "not-mine", "PATH", "count it as a library; may be repeated"},

    {HT_GROUP_OBJECTS, HT_SET_VIEW, "view", "VIEW", "peak (default) for the largest snapshot, or end for the last",
     .choices = &ht_snapshot_view_choices},
    {HT_GROUP_OBJECTS, HT_SET_AT, "at", "TIME", "the snapshot nearest to this moment, such as 12s"},
    {HT_GROUP_OBJECTS, HT_SET_PID, "pid", "N", "one process of the capture, instead of the largest"},
    {HT_GROUP_OBJECTS, HT_SET_OBJECTS_BY, "by", "KEY", "list by holder (default) or type",
     .choices = &ht_objects_by_choices},
    {HT_GROUP_OBJECTS, HT_SET_HOLDING, "holding", "FILE:LINE", "only the holders of what this line allocated"},
    {HT_GROUP_OBJECTS, HT_SET_TOP, "top", "N", "the rows to show (default up to 10, or all in JSON)"},
    {HT_GROUP_OBJECTS, HT_SET_JSON, "json", NULL, "write JSON instead of text"},
    {HT_GROUP_OBJECTS, HT_SET_OUTPUT, "output", "OUT",
     "with a PID, keep the snapshot as this capture; otherwise write the report here", .letter = 'o'},
    {HT_GROUP_OBJECTS, HT_SET_FORCE, "force", NULL, "overwrite OUT if it exists", .letter = 'f'},
    {HT_GROUP_OBJECTS, HT_SET_MINE, "mine", "PATH",
     "count this file, folder or package as your own code; may be repeated"},
    {HT_GROUP_OBJECTS, HT_SET_NOT_MINE, "not-mine", "PATH", "count it as a library; may be repeated"},
    {HT_GROUP_OBJECTS, HT_SET_NO_SOURCE, "no-source", NULL, "leave out the code of python -c"},

    {HT_GROUP_STACKS, HT_SET_JSON, "json", NULL, "write JSON instead of text"},
    {HT_GROUP_STACKS, HT_SET_NO_SOURCE, "no-source", NULL, "leave out the text of source lines"},

    {HT_GROUP_COMMON, HT_SET_HELP, "help", NULL, "show this help", .letter = 'h'},
    {0},
};

const struct ht_option *ht_option_of(enum ht_setting setting) {
    const struct ht_option *option = ht_options;
    while (option->setting != setting)
        option++;
    return option;
}

struct ht_variable_name ht_option_variable(const struct ht_option *option) {
    struct ht_variable_name name = {"HEAPTIDE_"};
    char *end = name.text + strlen(name.text);
    for (const char *letter = option->name; *letter; letter++)
        *end++ = (char)(*letter == '-' ? '_' : toupper(*letter));
    return name;
}
