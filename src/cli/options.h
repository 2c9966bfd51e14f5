// The one table of options, from which parsing, variables and help all follow.
#pragma once

#include "base/choices.h"
#include "base/compiler.h"

// What options set. Several may set the same thing, as --level and --exact do; the last one given wins.
enum ht_setting {
    HT_SET_NOTHING,
    HT_SET_HELP,
    HT_SET_OUTPUT,
    HT_SET_FORCE,

    HT_SET_LEVEL,
    HT_SET_EVENTS,
    HT_SET_OBJECTS,
    HT_SET_SAMPLE_BYTES,
    HT_SET_TRACK_ABOVE,
    HT_SET_SEED,
    HT_SET_NATIVE,
    HT_SET_DEPTH,
    HT_SET_NO_CHILDREN,
    HT_SET_WAIT,
    HT_SET_INTERVAL,
    HT_SET_MAX_SIZE,
    HT_SET_MAX_LEDGER,
    HT_SET_NO_SOURCE,
    HT_SET_QUIET,
    HT_SET_CPU,
    HT_SET_WALL,
    HT_SET_CPU_RATE,
    HT_SET_NO_MEMORY,
    HT_SET_LIVE,
    HT_SET_PUSH,
    HT_SET_PUSH_EVERY,
    HT_SET_LABEL,
    HT_SET_DURATION,
    HT_SET_MODULE,
    HT_SET_FOR,
    HT_SET_TO_FD,

    HT_SET_VIEW,
    HT_SET_AT,
    HT_SET_FROM,
    HT_SET_TO,
    HT_SET_PID,
    HT_SET_THREAD,
    HT_SET_TAG,
    HT_SET_BY,
    HT_SET_FRAMES,
    HT_SET_MINE,
    HT_SET_NOT_MINE,

    HT_SET_JSON,
    HT_SET_TOP,
    HT_SET_FORMAT,
    HT_SET_MARKDOWN,
    HT_SET_FAIL_ABOVE,
    HT_SET_LOST,
    HT_SET_SUPPRESS,
    HT_SET_SAVE_BASELINE,
    HT_SET_OPEN,
    HT_SET_BASE,
    HT_SET_OBJECTS_BY,
    HT_SET_HOLDING,
    HT_SETTING_COUNT
};

// Bits. A command takes the options of some groups.
enum ht_option_group {
    HT_GROUP_COMMON = 1,
    HT_GROUP_RUN = 2,    // The first operand ends the options, since the rest is the program's.
    HT_GROUP_RECORD = 4, // Each has a variable.
    HT_GROUP_SELECT = 8,
    HT_GROUP_SUMMARY = 16,
    HT_GROUP_EXPORT = 32,
    HT_GROUP_SERVE = 64,
    HT_GROUP_LEAKS = 128,
    HT_GROUP_DIFF = 256,
    HT_GROUP_REPORT = 512,
    HT_GROUP_ATTACH = 1024,
    HT_GROUP_MERGE = 2048,
    HT_GROUP_OBJECTS = 4096,
    HT_GROUP_STACKS = 8192,
};

struct ht_option {
    unsigned group; // enum ht_option_group; one or more.
    enum ht_setting setting;
    const char *name;  // Without its dashes. NULL ends the table.
    const char *value; // What help calls the value. NULL for a switch.
    const char *help;
    // The value that a switch gives its setting, if that matters. An option with a value has this one when no URL
    // follows it.
    const char *implied;
    char letter;
    const struct ht_choices *choices; // NULL if the value is free.
};

extern const struct ht_option ht_options[];

// The first that has this setting.
const struct ht_option *ht_option_of(enum ht_setting setting);

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ht_each_option_in(option, groups)                                                                              \
    for (const struct ht_option *option = ht_options; option->name; option++)                                          \
        if (option->group & (groups))
// NOLINTEND(bugprone-macro-parentheses)

struct ht_variable_name {
    char text[48];
};

// HEAPTIDE_MAX_SIZE for --max-size.
struct ht_variable_name ht_option_variable(const struct ht_option *option);
