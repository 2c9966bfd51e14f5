#include "recorder/launch/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/hash.h"
#include "exec/environment.h"

char *ht_find_agent(struct ht_error *error) {
    ht_auto_free char *folder = realpath("/proc/self/exe", NULL);
    if (!folder) {
        ht_fail_os(error, errno, "cannot find " HT_AGENT_NAME " without /proc/self/exe");
        return NULL;
    }
    *strrchr(folder, '/') = '\0';
    ht_auto_free char *path = ht_format("%s/../lib/" HT_AGENT_NAME, folder);
    char *agent = realpath(path, NULL);
    if (!agent)
        ht_fail_os(error, errno, "cannot find %s", path);
    return agent;
}

static bool anyone_can_read(const char *path) {
    ht_auto_free char *part = ht_copy_text(path);
    mode_t needed = S_IROTH;
    for (char *end = strchr(part, '\0'); end != part; end = strrchr(part, '/'), needed = S_IXOTH) {
        *end = '\0';
        struct stat status;
        if (stat(part, &status) || !(status.st_mode & needed))
            return false;
    }
    return true;
}

// Other users share these places, so the folder must be one that only we can write.
static bool make_own_folder(const char *folder) {
    struct stat status;
    struct statvfs filesystem;
    if (!mkdir(folder, 0755))
        chmod(folder, 0755);
    return !lstat(folder, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & 022) && !statvfs(folder, &filesystem) && !(filesystem.f_flag & ST_NOEXEC);
}

static bool write_copy(const char *path, const ht_buffer *contents) {
    ht_auto_free char *temporary = NULL;
    ht_auto_close int fd = ht_create_beside(path, &temporary);
    if (fd >= 0 && ht_write_all(fd, contents->items, contents->count) && !fchmod(fd, 0644) && !rename(temporary, path))
        return true;
    if (fd >= 0)
        unlink(temporary);
    return false;
}

// The copy is left in place: a daemon may start programs long after the run, and the loader complains if it is missing.
static char *public_copy(const char *agent) {
    static const char *const places[] = {"/tmp", "/var/tmp", "/dev/shm"};
    ht_auto_close int fd = open(agent, O_RDONLY | O_CLOEXEC);
    ht_auto_vector ht_buffer contents = {0};
    if (fd < 0 || !ht_read_up_to(fd, &contents, SIZE_MAX))
        return NULL;
    uint64_t hash = ht_hash_bytes(contents.items, contents.count);
    for (size_t i = 0; i < HT_COUNT(places); i++) {
        ht_auto_free char *folder = ht_format("%s/heaptide-%u-%016" PRIx64, places[i], geteuid(), hash);
        char *copy = ht_format("%s/" HT_AGENT_NAME, folder);
        if (make_own_folder(folder) && (!access(copy, R_OK) || write_copy(copy, &contents)))
            return copy;
        free(copy);
    }
    return NULL;
}

char *ht_preload_list(struct ht_error *error) {
    ht_auto_free char *agent = ht_find_agent(error);
    if (!agent)
        return NULL;
    // LD_PRELOAD has no quoting, and a child of root may become another user.
    bool is_nameable = !strpbrk(agent, HT_PRELOAD_SEPARATORS "$");
    ht_auto_free char *copy = !is_nameable || (!geteuid() && !anyone_can_read(agent)) ? public_copy(agent) : NULL;
    if (!is_nameable && !copy) {
        ht_fail(error, "LD_PRELOAD cannot name %s, which has a space, a colon or a dollar sign", agent);
        return NULL;
    }

    char *list = ht_copy_text(copy ? copy : agent);
    const char *inherited = getenv(HT_PRELOAD_VARIABLE);
    ht_auto_free char *words = ht_copy_text(inherited ? inherited : "");
    for (char *rest = words, *word; (word = strsep(&rest, HT_PRELOAD_SEPARATORS));) {
        if (*word && strcmp(basename(word), HT_AGENT_NAME) != 0) {
            ht_auto_free char *shorter = list;
            list = ht_format("%s:%s", shorter, word);
        }
    }
    return list;
}
