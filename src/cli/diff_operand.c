#include "cli/diff_operand.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "cli/output.h"
#include "report/blind_spots.h"

// The select options that a baseline keeps beside its view and its grouping. A pid is another in every run.
static const enum ht_setting kept_settings[] = {HT_SET_FRAMES, HT_SET_AT,  HT_SET_FROM, HT_SET_TO,
                                                HT_SET_THREAD, HT_SET_TAG, HT_SET_MINE, HT_SET_NOT_MINE};

static bool is_capture(const ht_buffer *start) {
    return memcmp(start->items, HT_CAPTURE_MAGIC, ht_min(start->count, strlen(HT_CAPTURE_MAGIC))) == 0;
}

// A file is opened again by the captures' own reader, which skips its event log. A pipe can be read only once.
static bool read_capture(struct ht_operand *operand, int fd, const char *name, struct ht_error *error) {
    struct stat status;
    ht_buffer *bytes = &operand->text;
    if (name == operand->path && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return ht_capture_open(&operand->input.capture, operand->path, error);
    if (!ht_read_up_to(fd, bytes, SIZE_MAX))
        return ht_fail_os(error, errno, "cannot read %s", name);
    return ht_capture_parse(&operand->input.capture, bytes->items, bytes->count, error) ||
           ht_fail_while(error, "cannot read %s", name);
}

bool ht_operand_read(struct ht_operand *operand, const char *path, struct ht_error *error) {
    bool is_input = ht_is_dash(path);
    const char *name = is_input ? "standard input" : path;
    ht_auto_close int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    operand->path = path;
    ht_vector_reserve(&operand->text, 1);
    if (fd < 0 || !ht_read_up_to(fd, &operand->text, strlen(HT_CAPTURE_MAGIC)))
        return ht_fail_os(error, errno, "cannot read %s", name);
    if (is_capture(&operand->text))
        return operand->input.has_capture = read_capture(operand, fd, name, error);
    operand->is_baseline = true;
    struct ht_lines lines;
    if (!ht_read_up_to(fd, &operand->text, HT_MOST_TEXT_FILE_BYTES))
        return ht_fail_os(error, errno, "cannot read %s", name);
    if (!ht_lines_init(&lines, &operand->text, error))
        return ht_fail_while(error, "%s is not a capture, nor a baseline", name);
    return ht_read_baseline(&lines, &operand->side, &operand->options, error) ||
           ht_fail_while(error, "cannot read %s", name);
}

void ht_operand_close(struct ht_operand *operand) {
    ht_side_deinit(&operand->side);
    ht_stacks_deinit(&operand->stacks);
    ht_input_close(&operand->input);
    ht_vector_free(&operand->options);
    ht_vector_free(&operand->text);
}

static bool require(const struct ht_operand *baseline, enum ht_setting setting, const char *value,
                    struct ht_arguments *arguments, struct ht_error *error) {
    const char *given = ht_argument(arguments, setting), *name = ht_option_of(setting)->name;
    if (given && strcmp(given, value) != 0)
        return ht_fail(error, "%s was saved with --%s %s, and cannot be compared with --%s %s", baseline->path, name,
                       value, name, given);
    arguments->given[setting] = (struct ht_given){value, ht_option_of(setting)};
    return true;
}

static bool is_time(enum ht_setting setting) {
    return setting == HT_SET_AT || setting == HT_SET_FROM || setting == HT_SET_TO;
}

bool ht_operand_lend_options(const struct ht_operand *baseline, struct ht_arguments *arguments,
                             struct ht_error *error) {
    const struct ht_arguments typed = *arguments;
    bool has_time =
        ht_argument(&typed, HT_SET_AT) || ht_argument(&typed, HT_SET_FROM) || ht_argument(&typed, HT_SET_TO);
    ht_vector_each (option, &baseline->options) {
        const enum ht_setting *setting = kept_settings, *end = setting + HT_COUNT(kept_settings);
        while (setting < end && strcmp(ht_option_of(*setting)->name, option->name) != 0)
            setting++;
        if (setting == end)
            return ht_fail(error, "cannot read %s: line %zu: a baseline has no key '%.80s'", baseline->path,
                           option->line, option->name);
        if (ht_argument(&typed, *setting) || (has_time && is_time(*setting)))
            continue;
        arguments->given[*setting] = (struct ht_given){option->value, ht_option_of(*setting)};
        ht_vector_push(&arguments->lists[*setting], option->value);
    }
    const struct ht_side *side = &baseline->side;
    return require(baseline, HT_SET_BY, side->typed_by ? side->typed_by : ht_grouping_names[side->by], arguments,
                   error) &&
           (side->view == HT_VIEW_MOMENT ||
            require(baseline, HT_SET_VIEW, ht_view_names[side->view], arguments, error));
}

bool ht_operand_select(struct ht_operand *operand, const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_input *input = &operand->input;
    if (!ht_read_query(arguments, &input->query, error))
        return false;
    if (!ht_input_select(input, arguments, error))
        return ht_fail_while(error, "%s", operand->path);
    ht_stacks_init_for(&operand->stacks, &input->query);
    return true;
}

bool ht_operand_save(struct ht_operand *operand, const struct ht_arguments *arguments, struct ht_error *error) {
    ht_auto_vector ht_baseline_options options = {0};
    for (const enum ht_setting *setting = kept_settings; setting < kept_settings + HT_COUNT(kept_settings); setting++)
        ht_vector_each (value, &arguments->lists[*setting])
            ht_vector_push(&options, (struct ht_baseline_option){ht_option_of(*setting)->name, *value});
    struct ht_output output;
    if (!ht_output_open(&output, ht_argument(arguments, HT_SET_SAVE_BASELINE), ht_argument(arguments, HT_SET_FORCE),
                        operand->path, error))
        return false;
    ht_spell_for_baseline(&operand->side);
    ht_write_baseline(output.stream, &operand->side, &options);
    return ht_output_close(&output, error);
}

static bool has_seen_all(const struct ht_operand *operand, struct ht_error *error) {
    const struct ht_query *query = &operand->input.query;
    return !operand->input.has_capture || ht_check_nothing_unseen(query->capture, &query->selection, error) ||
           ht_fail_while(error, "%s", operand->path);
}

bool ht_operands_have_seen_enough(const struct ht_operand *old, const struct ht_operand *new, bool is_above_limit,
                                  struct ht_error *error) {
    // What the new run is seen to have gained is too much, whatever more there was.
    return has_seen_all(old, error) && (is_above_limit || has_seen_all(new, error));
}
