// Picks numbers out of the text of /proc files. Allocates nothing and leaves errno alone, so the agent may use it.
#pragma once

#include <string.h>

#include "base/compiler.h"

// Field numbers of /proc/PID/stat, as in proc(5).
enum ht_stat_field {
    HT_STAT_PARENT = 4,
    HT_STAT_FLAGS = 9,
    HT_STAT_MINOR_FAULTS = 10,
    HT_STAT_MAJOR_FAULTS = 12,
    HT_STAT_USER_TIME = 14,
    HT_STAT_SYSTEM_TIME = 15,
    HT_STAT_THREADS = 20,
    HT_STAT_START_TIME = 22,
    HT_STAT_CODE_START = 26,
    HT_STAT_CODE_END = 27,
    HT_STAT_STACK_START = 28,
    HT_STAT_EXIT_SIGNAL = 38,
    HT_STAT_PROCESSOR = 39,
    HT_STAT_DATA_START = 45,
    HT_STAT_DATA_END = 46,
    HT_STAT_HEAP_START = 47,
    HT_STAT_ARGUMENTS_START = 48,
    HT_STAT_ARGUMENTS_END = 49,
    HT_STAT_ENVIRONMENT_START = 50,
    HT_STAT_ENVIRONMENT_END = 51
};

// Reads digits in base 10 or 16 and moves `text` past them.
static inline uint64_t ht_scan_number(const char **text, unsigned base) {
    uint64_t value = 0;
    for (;; ++*text) {
        char letter = **text;
        if (letter >= '0' && letter <= '9')
            value = value * base + (uint64_t)(letter - '0');
        else if (base == 16 && letter >= 'a' && letter <= 'f')
            value = value * base + (uint64_t)(letter - 'a' + 10);
        else
            return value;
    }
}

// Writes digits in base 10 or 16, without a zero byte, and returns their end.
static inline char *ht_put_number(char *out, uint64_t value, unsigned base) {
    uint64_t unit = 1;
    while (value / unit >= base)
        unit *= base;
    for (; unit; unit /= base)
        *out++ = "0123456789abcdef"[value / unit % base];
    return out;
}

// The process's state letter, or 0. The name before it may hold spaces and brackets of its own.
static inline char ht_stat_state(const char *stat) {
    const char *name_end = strrchr(stat, ')');
    if (!name_end || !name_end[1])
        return 0;
    return name_end[2];
}

static inline uint64_t ht_stat_number(const char *stat, enum ht_stat_field field) {
    const char *next = strrchr(stat, ')');
    for (unsigned passed = 2; next && passed < field; passed++)
        next = strchr(next + 1, ' ');
    if (!next)
        return 0;
    next++;
    return ht_scan_number(&next, 10);
}

// The number after `label` in a file of labelled lines, or 0.
static inline uint64_t ht_labelled_number(const char *text, const char *label) {
    const char *next = strstr(text, label);
    if (!next)
        return 0;
    next += strlen(label);
    next += strspn(next, " \t");
    return ht_scan_number(&next, 10);
}

// How a user from outside the namespace appears inside it. Each line of `map`, from /proc/PID/uid_map, is "inner outer
// count".
static inline uint64_t ht_uid_inside(const char *map, uint64_t uid) {
    enum { UNMAPPED_UID = 65534 };
    for (const char *next = map; *next;) {
        uint64_t numbers[3];
        for (size_t i = 0; i < HT_COUNT(numbers); i++) {
            next += strcspn(next, "0123456789");
            numbers[i] = ht_scan_number(&next, 10);
        }
        if (uid - numbers[1] < numbers[2])
            return numbers[0] + uid - numbers[1];
    }
    return UNMAPPED_UID;
}

// From a thread's `status`. Linux counts the filters since 5.9, and before that says only whether there is one.
static inline uint64_t ht_seccomp_filter_count(const char *status) {
    uint64_t count = ht_labelled_number(status, "\nSeccomp_filters:");
    return count ? count : ht_labelled_number(status, "\nSeccomp:") != 0;
}
