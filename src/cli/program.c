#include "cli/program.h"

#include <fcntl.h>
#include <limits.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "profile/roles.h"
#include "recorder/launch/run.h"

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

static void choose_name(struct ht_program *program) {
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

int ht_program_init(struct ht_program *program, const struct ht_arguments *arguments, struct ht_error *error) {
    *program = (struct ht_program){0};
    const char *module = ht_argument(arguments, HT_SET_MODULE), *launcher_python = take_launcher_python();
    if (!module && !arguments->operands.count) {
        ht_fail(error, "run needs a command, as in: heaptide run python app.py");
        return HT_EXIT_RUN_FAILED;
    }
    if (module || needs_python(arguments->operands.items[0])) {
        const char *python = launcher_python ? launcher_python : conda_python();
        python = python ? python : python_in_path();
        if (!python) {
            ht_fail(error, "cannot run %s: there is no python3 or python in PATH",
                    module ? module : arguments->operands.items[0]);
            return HT_EXIT_NOT_FOUND;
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
    return 0;
}
