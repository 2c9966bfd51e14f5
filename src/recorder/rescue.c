#include "recorder/rescue.h"

#include <errno.h>

#include "base/file.h"
#include "base/text.h"

// Returns the name that it took, or NULL.
static char *save_near(const char *wanted, struct ht_writer *writer, struct ht_error *error) {
    char *path;
    ht_auto_close int placeholder = ht_create_numbered(wanted, &path);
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
    if (!output->real_path || ht_path_leads_to(output->real_path, ht_writer_fd(writer)))
        return is_written;
    char *path = ht_present_path(ht_writer_fd(writer));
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
