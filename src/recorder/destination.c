#include "recorder/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/lock.h"
#include "recorder/output_name.h"

static int create_private(const char *path) {
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

int ht_create_numbered(const char *wanted, char **path) {
    const char *ending = strrchr(ht_base_name(wanted), '.');
    ending = ending ? ending : wanted + strlen(wanted);
    *path = ht_copy_text(wanted);
    for (unsigned number = 2;; number++) {
        int fd = create_private(*path);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        free(*path);
        *path = ht_format("%.*s-%u%s", (int)(ending - wanted), wanted, number, ending);
    }
}

static bool create_new(struct ht_destination *output, const char *wanted, bool is_numbered) {
    if (!is_numbered)
        output->path = ht_copy_text(wanted);
    output->fd = is_numbered ? ht_create_numbered(wanted, &output->path) : create_private(wanted);
    if (output->fd >= 0)
        output->real_path = ht_copy_text(output->path);
    return output->fd >= 0;
}

static bool open_existing(struct ht_destination *output, const struct ht_destination_options *options,
                          struct ht_error *error) {
    struct stat status;
    if (stat(output->path, &status))
        return ht_fail_os(error, errno, "cannot follow the link %s", output->path);
    if (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)) {
        // Not waiting for a reader turns a hang into an error.
        output->fd = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (output->fd >= 0 && !isatty(output->fd) && !fcntl(output->fd, F_SETFL, 0))
            return true;
        return ht_fail(error, "cannot write a capture to %s: it is a terminal, or nothing reads it", output->path);
    }
    if (!S_ISREG(status.st_mode)) {
        ht_fail(error, "cannot write %s: it is %s", output->path, S_ISDIR(status.st_mode) ? "a directory" : "no file");
        error->os_errno = S_ISDIR(status.st_mode) ? EISDIR : 0;
        return false;
    }
    if (!ht_check_is_not_live(output->path, error))
        return false;
    if (!options->overwrite) {
        ht_fail(error, "%s already exists; %s overwrites it", output->path, options->how_to_overwrite);
        error->os_errno = EEXIST;
        return false;
    }
    output->real_path = realpath(output->path, NULL);
    if (output->real_path && !access(output->real_path, W_OK))
        output->fd = ht_create_beside(output->real_path, &output->temporary);
    return output->fd >= 0 || ht_fail_os(error, errno, "cannot overwrite %s", output->path);
}

bool ht_destination_create(struct ht_destination *output, const struct ht_destination_options *options, int pid,
                           struct ht_error *error) {
    const char *path = options->path;
    *output = (struct ht_destination){.fd = -1};
    if (path && strcmp(path, "-") == 0)
        return ht_fail(error, "-o - is not possible: standard output is the program's");
    bool has_time = false;
    ht_auto_free char *wanted = NULL;
    if (path)
        wanted = options->has_fields ? ht_fill_output_name(path, pid, &has_time, error) : ht_copy_text(path);
    else
        wanted = ht_format("%s-%d.heaptide", options->name, pid);
    if (!wanted)
        return false;
    // In a container the command has the same pid at every start, and a restart may come within the second.
    if (create_new(output, wanted, has_time || (!path && !options->overwrite)))
        return true;
    return errno == EEXIST ? open_existing(output, options, error)
                           : ht_fail_os(error, errno, "cannot create %s", output->path);
}

bool ht_destination_keep(struct ht_destination *output, struct ht_error *error) {
    if (output->temporary && rename(output->temporary, output->real_path)) {
        output->keep_errno = errno;
        ht_fail_os(error, errno, "cannot overwrite %s", output->path);
        ht_destination_discard(output);
        return false;
    }
    free(output->temporary);
    output->temporary = NULL;
    return true;
}

void ht_destination_discard(const struct ht_destination *output) {
    if (output->real_path)
        unlink(output->temporary ? output->temporary : output->real_path);
}

void ht_destination_deinit(struct ht_destination *output) {
    free(output->path);
    free(output->real_path);
    free(output->notice);
    free(output->temporary);
}
