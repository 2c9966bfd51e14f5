#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/lock.h"
#include "report/encoding/streams.h"

// Where a signal handler can find it.
static char *temporary_path;

void ht_survive_failed_writes(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

void ht_tell(const char *format, ...) {
    char message[2 * sizeof(struct ht_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ht_auto_free char *printable = ht_text_printable(message);
    ht_survive_failed_writes();
    fprintf(stderr, "heaptide: %s\n", printable);
}

// stdio forgets why a write failed, so the stream goes through here.
static ssize_t write_or_remember(void *context, const char *bytes, size_t length) {
    struct ht_output *output = context;
    if (!output->write_errno && !ht_write_all(output->fd, bytes, length))
        output->write_errno = errno;
    return output->write_errno ? 0 : (ssize_t)length;
}

static void start_stream(struct ht_output *output) {
    ht_survive_failed_writes();
    output->stream = ht_stream_through(write_or_remember, output);
}

void ht_output_to_standard(struct ht_output *output) {
    *output = (struct ht_output){.fd = STDOUT_FILENO, .name = "standard output"};
    start_stream(output);
}

static void remove_temporary(void) {
    if (temporary_path)
        unlink(temporary_path);
}

static void die_tidily(int number) {
    remove_temporary();
    raise(number);
}

static void tidy_up_on_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < HT_COUNT(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = die_tidily, .sa_flags = (int)SA_RESETHAND}, NULL);
    }
}

// Reports hold source lines and command lines, so the file is private even where the one that it replaces was not.
static int create_temporary(struct ht_output *output) {
    // Replace what a symbolic link points to, and not the link.
    char *path = realpath(output->name, NULL);
    output->path = path ? path : ht_copy_text(output->name);
    int folder_length = (int)(ht_base_name(output->path) - output->path);
    temporary_path =
        ht_format("%.*s.heaptide-%d-%llx.tmp", folder_length, output->path, getpid(), (unsigned long long)ht_now_ns());
    tidy_up_on_signals();
    ht_before_out_of_memory = remove_temporary;
    return open(temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int status_of(const char *path, int fd_for_dash, struct stat *status) {
    return ht_is_dash(path) ? fstat(fd_for_dash, status) : stat(path, status);
}

bool ht_is_standard_output(const char *path) {
    return !path || ht_is_dash(path) || strcmp(path, "/dev/stdout") == 0;
}

bool ht_output_is_input(const char *path, const char *input_path) {
    struct stat output, input;
    return status_of(ht_is_standard_output(path) ? "-" : path, STDOUT_FILENO, &output) == 0 &&
           S_ISREG(output.st_mode) && status_of(input_path, STDIN_FILENO, &input) == 0 &&
           ht_is_same_file(&output, &input);
}

bool ht_output_spares(const char *path, const char *input_path, const char *what, struct ht_error *error) {
    return !ht_output_is_input(path, input_path) ||
           ht_fail(error, "%s is %s itself", ht_is_standard_output(path) ? "standard output" : path, what);
}

bool ht_output_open(struct ht_output *output, const char *path, bool may_overwrite, const char *capture_path,
                    struct ht_error *error) {
    if (capture_path && !ht_output_spares(path, capture_path, "the capture", error))
        return false;
    if (ht_is_standard_output(path)) {
        ht_output_to_standard(output);
        return true;
    }
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && S_ISREG(existing.st_mode) && !ht_check_is_not_live(path, error))
        return false;
    if (exists && S_ISREG(existing.st_mode) && !may_overwrite)
        return ht_fail(error, "%s exists; -f overwrites it", path);

    *output = (struct ht_output){.name = path, .may_overwrite = may_overwrite};
    if (exists && !S_ISREG(existing.st_mode))
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else
        output->fd = create_temporary(output);
    if (output->fd < 0) {
        ht_fail_os(error, errno, "cannot write %s", path);
        free(output->path);
        return false;
    }
    start_stream(output);
    return true;
}

static bool put_in_place(const struct ht_output *output) {
    // Some file systems cannot refuse to replace. There the check at the start has to do.
    if (!output->may_overwrite && renameat2(AT_FDCWD, temporary_path, AT_FDCWD, output->path, RENAME_NOREPLACE) == 0)
        return true;
    return (output->may_overwrite || errno != EEXIST) && rename(temporary_path, output->path) == 0;
}

bool ht_output_close(struct ht_output *output, struct ht_error *error) {
    fclose(output->stream);
    int cause = output->write_errno;
    if (close(output->fd) != 0 && !cause)
        cause = errno;
    if (output->path && !cause && !put_in_place(output))
        cause = errno;
    if (cause)
        remove_temporary();
    free(output->path);
    return !cause || cause == EPIPE || ht_fail_os(error, cause, "cannot write %s", output->name);
}

bool ht_output_finish(struct ht_output *output, bool is_whole, struct ht_error *error) {
    if (is_whole)
        return ht_output_close(output, error);
    fflush(output->stream);
    output->write_errno = ECANCELED;
    ht_output_close(output, &(struct ht_error){0});
    return false;
}
