// The memory limit that the run is under, and how often the kernel has killed for want of memory there.
#pragma once

#include "base/compiler.h"

struct ht_cgroup_memory {
    int64_t limit_bytes; // The tightest of the cgroup and those above it; 0 if there is none.
    int64_t oom_kills;   // Since the cgroup was made; -1 if the system does not say.
};

// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. Reads version 1 or 2.
struct ht_cgroup_memory ht_cgroup_memory(const char *membership, const char *mount);

struct ht_cgroup_room {
    int64_t limit_bytes; // Of the cgroup that has the least room; 0 if none has a limit.
    int64_t free_bytes;  // With the cached files that the kernel can drop.
};

struct ht_cgroup_room ht_cgroup_room(const char *membership, const char *mount);
