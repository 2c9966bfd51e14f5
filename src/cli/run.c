// heaptide run
#include "recorder/launch/run.h"

#include <fcntl.h>
#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/live/console.h"
#include "cli/live/live.h"
#include "cli/record_options.h"
#include "cli/result.h"
#include "profile/roles.h"

// What is to be started, and what to call its capture.
struct program {
    HT_VECTOR(char *) words; // Ended by NULL. The words themselves are borrowed.
    char name[128];
};

static bool is_in_path(const char *name) {
    const char *folders = getenv("PATH");
    ht_auto_free char *list = ht_copy_text(folders ? folders : "/bin:/usr/bin");
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));) {
        ht_auto_free char *path = ht_format("%s/%s", *folder ? folder : ".", name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

// A script that the shell would run as typed keeps the interpreter that it names.
static bool needs_python(const char *word) {
    if (!ht_ends_with(word, ".py") || access(word, F_OK) != 0)
        return false;
    char start[3];
    ht_read_text_at(AT_FDCWD, word, start, access(word, X_OK) == 0 ? sizeof start : 1);
    return !strchr(word, '/') || strcmp(start, "#!") != 0;
}

// The script or module among Python's arguments, or NULL.
static const char *python_target(char *const *words, bool *is_module) {
    for (; *words && (*words)[0] == '-' && (*words)[1]; words++) {
        const char *letter = (*words)[1] == '-' ? NULL : strpbrk(*words, "cmWX");
        if (!letter)
            continue;
        const char *value = letter[1] ? letter + 1 : *++words;
        *is_module = *letter == 'm';
        if (*is_module || *letter == 'c' || !value)
            return *is_module ? value : NULL;
    }
    return *words && strcmp(*words, "-") != 0 ? *words : NULL;
}

static void choose_name(struct program *program) {
    char *const *words = program->words.items;
    bool is_module = false;
    const char *target = ht_is_python_program(words[0]) ? python_target(words + 1, &is_module) : NULL;
    const char *name = ht_base_name(target ? target : words[0]);
    // A leading dot would hide the capture, and a dash would make it look like an option.
    name += strspn(name, ".-");
    const char *extension = is_module ? NULL : strrchr(name, '.');
    int length = (int)(extension ? (size_t)(extension - name) : strlen(name));
    snprintf(program->name, sizeof program->name, "%.*s", length ? length : INT32_MAX, length ? name : "run");
}

// The wheel's launcher names the Python that it was installed for, which need not be in PATH. The program must not see
// that.
static const char *take_launcher_python(void) {
    static const char name[] = "HEAPTIDE_LAUNCHER_PYTHON";
    static char python[PATH_MAX];
    snprintf(python, sizeof python, "%s", ht_variable(name));
    unsetenv(name);
    return *python ? python : NULL;
}

// For a command that was installed without the wheel, straight into a conda environment's bin.
static const char *conda_python(void) {
    static char python[PATH_MAX];
    ht_auto_free char *folder = realpath("/proc/self/exe", NULL);
    if (!folder)
        return NULL;
    *strrchr(folder, '/') = '\0';
    ht_auto_free char *mark = ht_format("%s/../conda-meta", folder);
    snprintf(python, sizeof python, "%s/python", folder);
    return access(mark, F_OK) == 0 && access(python, X_OK) == 0 ? python : NULL;
}

static const char *python_in_path(void) {
    if (is_in_path("python3"))
        return "python3";
    return is_in_path("python") ? "python" : NULL;
}

// A module or a .py file gets a Python in front of it.
static bool choose_program(struct program *program, const struct ht_arguments *arguments, struct ht_error *error) {
    const char *module = ht_argument(arguments, HT_SET_MODULE), *launcher_python = take_launcher_python();
    if (!module && !arguments->operands.count)
        return ht_fail(error, "run needs a command, as in: heaptide run python app.py");
    if (module || needs_python(arguments->operands.items[0])) {
        const char *python = launcher_python ? launcher_python : conda_python();
        python = python ? python : python_in_path();
        if (!python) {
            ht_fail(error, "cannot run %s: there is no python3 or python in PATH",
                    module ? module : arguments->operands.items[0]);
            return ht_fail_with_status(HT_EXIT_NOT_FOUND);
        }
        ht_vector_push(&program->words, (char *)python);
    }
    if (module) {
        ht_vector_push(&program->words, (char *)"-m");
        ht_vector_push(&program->words, (char *)module);
    }
    ht_vector_each (operand, &arguments->operands)
        ht_vector_push(&program->words, *operand);
    ht_vector_push(&program->words, NULL);
    choose_name(program);
    return true;
}

static bool record(const struct ht_arguments *arguments, const struct ht_viewer *viewer, struct ht_run_result *result,
                   struct ht_error *error) {
    struct ht_record_options options;
    char *scratch = NULL;
    if (!ht_read_record_options(arguments, &options, error) ||
        (viewer && !ht_live_output(&options.output, true, &scratch, error)))
        return false;
    struct program program = {0};
    options.output.name = program.name;
    int status = choose_program(&program, arguments, error)
                     ? ht_run(program.words.items, &options, viewer, result, error)
                     : ht_failure_status;
    ht_vector_free(&program.words);
    ht_live_remove_scratch(scratch, status ? NULL : result);
    return !status || ht_fail_with_status(status);
}

static int program_wait_status;

static void end_without_summary(void) {
    ht_tell("there was not enough memory to show the summary");
    ht_exit_like(program_wait_status);
}

static bool run(const struct ht_arguments *arguments, struct ht_error *error) {
    struct ht_run_result result = {0};
    struct ht_console console;
    struct ht_viewer viewer = {ht_console_begin, ht_console_suspend, ht_console_resume, &console};
    bool is_live = ht_argument(arguments, HT_SET_LIVE);
    if (is_live && !ht_console_open(&console, error))
        return false;
    bool has_run = record(arguments, is_live ? &viewer : NULL, &result, error);
    if (is_live)
        ht_console_close(&console);
    if (!has_run)
        return false;
    program_wait_status = result.wait_status;
    ht_before_out_of_memory = end_without_summary;
    ht_show_result(arguments, &result);
    ht_exit_like(result.wait_status);
}

const struct ht_command ht_run_command = {
    .name = "run",
    .purpose = "run a program and its children, record their memory, and show a summary",
    .usage = "heaptide run [OPTION...] [--] COMMAND [ARG...]\n"
             "       heaptide run [OPTION...] SCRIPT.py [ARG...]\n"
             "       heaptide run [OPTION...] -m MODULE [ARG...]",
    .details = "Runs a program as it is, records its memory and that of its children in one capture, and prints a "
               "summary to standard error. It ends as the program did. Its own failures have the statuses 125, 126 "
               "and 127.",
    .groups = HT_GROUP_RUN | HT_GROUP_RECORD,
    .failure_status = HT_EXIT_RUN_FAILED,
    .perform = run,
};
