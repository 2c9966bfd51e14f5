// Finds the agent in the environment of a program that is about to be started, and takes it out.
// Allocates nothing, so the agent may use it in a child of vfork. An environment may be NULL.
#pragma once

#include <string.h>

#include "exec/executable.h"

#define HT_AGENT_NAME "libheaptide.so"
#define HT_PRELOAD_VARIABLE "LD_PRELOAD"
#define HT_PRELOAD_SEPARATORS " :"

// The value of `entry` if it sets the variable `name`, or NULL.
static inline char *ht_entry_value(char *entry, const char *name) {
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

// The last entry for `name`, which is the one that the loader uses; or NULL.
static inline char **ht_last_entry(char *const *environment, const char *name) {
    char *const *last = NULL;
    for (; environment && *environment; environment++)
        last = ht_entry_value(*environment, name) ? environment : last;
    return (char **)last;
}

static inline char *ht_last_value(char *const *environment, const char *name) {
    char **last = ht_last_entry(environment, name);
    return last ? ht_entry_value(*last, name) : NULL;
}

static inline size_t ht_entry_count(char *const *environment) {
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

// The first path in a value of LD_PRELOAD that names any copy of the agent, with its length; or NULL. `list` may be
// NULL.
static inline const char *ht_agent_in_list(const char *list, size_t *length) {
    size_t name_length = strlen(HT_AGENT_NAME);
    for (; list && *list; list += ht_max(*length, 1)) {
        *length = strcspn(list, HT_PRELOAD_SEPARATORS);
        const char *name = list + *length - ht_min(*length, name_length);
        if (*length >= name_length && memcmp(name, HT_AGENT_NAME, name_length) == 0 &&
            (name == list || name[-1] == '/'))
            return list;
    }
    return NULL;
}

// Whether the agent must stay out of this program: its loader would reject it, or is only asked to list libraries, as
// by ldd. Tools that bundle a program would ship whatever is on that list.
bool ht_must_omit_agent(enum ht_executable kind, char *const *arguments, char *const *environment);

// A copy of the environment without the agent and its settings. `room` has the size that the first of these gives.
size_t ht_environment_copy_bytes(char *const *environment);
char **ht_environment_without_agent(char *const *environment, void *room);
