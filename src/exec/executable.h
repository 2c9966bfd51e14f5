// Tells from a program's file whether the agent can be preloaded into it.
//
// The agent's exec hooks use this in children of vfork, so it allocates nothing and is no cancellation point.
// Every function changes errno.
#pragma once

#include "base/compiler.h"

enum ht_executable {
    HT_EXECUTABLE_UNKNOWN, // The file is missing, or cannot be read.
    HT_EXECUTABLE_GLIBC,
    HT_EXECUTABLE_GLIBC_LOADER, // ld.so itself, which runs or lists the program that its arguments name.
    // Static and set-id programs ignore LD_PRELOAD.
    HT_EXECUTABLE_STATIC,
    HT_EXECUTABLE_SET_ID,
    // Foreign programs' loaders complain of the agent, or fail on it.
    HT_EXECUTABLE_OTHER_LIBC,
    HT_EXECUTABLE_OTHER_MACHINE,
};

// `path` is relative to the descriptor `folder`, which is the program itself if `path` is empty. A script is judged by
// its interpreter.
enum ht_executable ht_executable_at(int folder, const char *path);

// For a command that is looked up in `search_path` as by execvp, which is NULL if PATH is not set.
enum ht_executable ht_executable_in_path(int folder, const char *command, const char *search_path);

static inline bool ht_executable_loads_agent(enum ht_executable kind) {
    return kind == HT_EXECUTABLE_GLIBC || kind == HT_EXECUTABLE_GLIBC_LOADER;
}

static inline bool ht_executable_rejects_agent(enum ht_executable kind) {
    return kind == HT_EXECUTABLE_OTHER_LIBC || kind == HT_EXECUTABLE_OTHER_MACHINE;
}
