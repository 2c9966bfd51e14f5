#include "capture/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/lock.h"

// The fields of a name, which give each member of a fleet a capture of its own from one command line.

enum field { HOST, PID, RANK, TIME, FIELD_COUNT };

static const char *const spellings[FIELD_COUNT] = {"{host}", "{pid}", "{rank}", "{time}"};

static enum field field_at(const char *text) {
    enum field field = 0;
    while (field < FIELD_COUNT && !ht_starts_with(text, spellings[field]))
        field++;
    return field;
}

// Slurm's comes last, since under its mpirun it is the rank of a daemon.
static const char *mpi_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"};
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank && *rank && strspn(rank, "0123456789") == strlen(rank))
            return rank;
    }
    return NULL;
}

// Replaces {host}, {pid}, {rank} and {time}. In doubled braces these stand for themselves in single ones, and all other
// text is left as it is. The caller frees the result. NULL on failure.
static char *fill_name(const char *pattern, int pid, bool *has_time, struct ht_error *error) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';
    ht_auto_free char *digits = ht_format("%d", pid);
    char now[32] = "";
    (void)strftime(now, sizeof now, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    const char *values[FIELD_COUNT] = {host, digits, mpi_rank(), now};
    ht_auto_vector ht_buffer name = {0};
    for (const char *at = pattern; *at;) {
        enum field field = field_at(at), inner = *at == '{' ? field_at(at + 1) : FIELD_COUNT;
        if (inner < FIELD_COUNT && at[strlen(spellings[inner]) + 1] == '}') {
            ht_put_bytes(&name, at + 1, strlen(spellings[inner]));
            at += strlen(spellings[inner]) + 2;
        } else if (field == FIELD_COUNT) {
            ht_put_bytes(&name, at++, 1);
        } else if (values[field]) {
            ht_put_bytes(&name, values[field], strlen(values[field]));
            at += strlen(spellings[field]);
            *has_time |= field == TIME;
        } else {
            ht_fail(error, "%s has {rank}, but no launcher such as mpirun or srun has given this process one", pattern);
            return NULL;
        }
    }
    ht_vector_push(&name, 0);
    return ht_copy_text((const char *)name.items);
}

static int create_private(const char *path) {
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

// Creates a private file at `wanted`, or if that is taken with -2, -3 and so on before its ending. Returns its
// descriptor, or -1. The caller frees `*path`, the last name tried, either way.
static int create_numbered(const char *wanted, char **path) {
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
    output->fd = is_numbered ? create_numbered(wanted, &output->path) : create_private(wanted);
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
        wanted = options->has_fields ? fill_name(path, pid, &has_time, error) : ht_copy_text(path);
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
    ht_free_all(output->path, output->real_path, output->notice, output->temporary);
}

// Returns the name that it took, or NULL.
static char *save_near(const char *wanted, struct ht_writer *writer, struct ht_error *error) {
    char *path;
    ht_auto_close int placeholder = create_numbered(wanted, &path);
    if (placeholder < 0)
        ht_fail_os(error, errno, "cannot create %s", path);
    else if (ht_writer_save_as(writer, path, error))
        return path;
    else
        unlink(path);
    free(path);
    return NULL;
}

static char *save_anywhere(const char *lost_path, struct ht_writer *writer, struct ht_error *error) {
    const char *name = ht_base_name(lost_path);
    ht_auto_free char *temporary = ht_format("%s/%s", *ht_variable("TMPDIR") ? ht_variable("TMPDIR") : "/tmp", name);
    const char *places[] = {lost_path, name, temporary};
    char *path = NULL;
    for (size_t i = 0; !path && i < HT_COUNT(places); i++)
        path = save_near(places[i], writer, error);
    return path;
}

bool ht_rescue_capture(struct ht_destination *output, struct ht_writer *writer, bool is_written,
                       struct ht_error *error) {
    if (!output->real_path || ht_path_leads_to(output->real_path, writer->fd))
        return is_written;
    char *path = ht_present_path(writer->fd);
    if (path) {
        output->notice = ht_format("%s was moved; the capture is now %s", output->path, path);
    } else {
        ht_auto_free char *cause =
            output->keep_errno ? ht_format("cannot overwrite %s: %s", output->path, strerror(output->keep_errno))
                               : ht_format("%s was removed or replaced", output->path);
        path = save_anywhere(output->real_path, writer, error);
        if (!path)
            return ht_fail_while(error, "%s, and the capture could not be saved elsewhere", cause);
        is_written = true;
        output->is_rescued = strcmp(path, output->real_path) != 0;
        output->notice = output->is_rescued ? ht_format("%s; the capture is saved as %s", cause, path) : NULL;
    }
    free(output->path);
    output->path = path;
    return is_written;
}
