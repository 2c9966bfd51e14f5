// Finds the subcommand or shows help, and turns a failure into one line and a status.
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "report/text/screen.h"

const struct ht_command *const ht_commands[] = {
    &ht_run_command,        &ht_attach_command, &ht_summary_command, &ht_report_command,
    &ht_top_command,        &ht_leaks_command,  &ht_objects_command, &ht_stacks_command,
    &ht_diff_command,       &ht_export_command, &ht_stream_command,  &ht_merge_command,
    &ht_completion_command, &ht_manual_command, &ht_serve_command,   NULL};

enum { PURPOSE_COLUMN = 14, HELP_COLUMN = 28, WIDEST = 100 };

static struct ht_screen screen_for(FILE *out) {
    struct ht_screen screen = {out, ht_terminal_at(STDOUT_FILENO)};
    screen.terminal.columns = ht_min(screen.terminal.columns, WIDEST);
    return screen;
}

static void write_entry(struct ht_screen *screen, const char *term, size_t column, const char *meaning) {
    ht_screen_phrase(screen, HT_TONE_STRONG, "%s", term);
    if (screen->column >= column)
        ht_screen_new_line(screen);
    ht_screen_words(screen, HT_TONE_PLAIN, column, meaning);
    ht_screen_new_line(screen);
}

static void write_general_help(FILE *out) {
    struct ht_screen screen = screen_for(out);
    fputs("heaptide shows which lines of a Python or native program own its memory and its time.\n\n"
          "usage: heaptide COMMAND [OPTION...] [ARG...]\n"
          "       heaptide --version\n\n",
          out);
    ht_each_listed_command (command)
        write_entry(&screen, (*command)->name, PURPOSE_COLUMN, (*command)->purpose);
    fputs("\nStart with: heaptide run python app.py\n"
          "For a command's options: heaptide COMMAND --help\n",
          out);
}

static void write_options(struct ht_screen *screen, const char *title, unsigned groups) {
    if (groups)
        fprintf(screen->out, "\n%s:\n", title);
    ht_each_option_in (option, groups) {
        char letter[] = {'-', option->letter, ',', '\0'};
        ht_auto_free char *term = ht_format("%3s --%s%s%s", option->letter ? letter : "", option->name,
                                            option->value ? " " : "", option->value ? option->value : "");
        write_entry(screen, term, HELP_COLUMN, option->help);
    }
}

static void write_command_help(FILE *out, const struct ht_command *command) {
    struct ht_screen screen = screen_for(out);
    fprintf(out, "usage: %s\n\n", command->usage);
    ht_screen_words(&screen, HT_TONE_PLAIN, 0, command->details);
    ht_screen_new_line(&screen);
    write_options(&screen, "options",
                  (command->groups & ~(unsigned)(HT_GROUP_RECORD | HT_GROUP_SELECT)) | HT_GROUP_COMMON);
    write_options(&screen, "record options, each also a variable (HEAPTIDE_MAX_SIZE=1GiB, HEAPTIDE_EXACT=1)",
                  command->groups & HT_GROUP_RECORD);
    write_options(&screen, "select options", command->groups & HT_GROUP_SELECT);
}

static const struct ht_command *find_command(const char *name, struct ht_error *error) {
    struct ht_guess guess = {name + strspn(name, "-")};
    for (const struct ht_command *const *command = ht_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        if ((*command)->purpose)
            ht_guess_offer(&guess, (*command)->name);
    }
    const char *kind = *name == '-' ? "option" : "command";
    if (guess.best)
        ht_fail(error, "unknown %s '%s'; did you mean %s?", kind, name, guess.best);
    else if (*name != '-' && (strpbrk(name, "./") || ht_starts_with(name, "python")))
        ht_fail(error, "unknown command '%s'; did you mean heaptide %s %s?", name,
                ht_ends_with(name, ".heaptide") ? "summary" : "run", name);
    else
        ht_fail(error, "unknown %s '%s'; heaptide --help lists the commands", kind, name);
    return NULL;
}

// Shows the help of `command`, or with NULL the general help or the version.
static bool show_help(const struct ht_command *command, bool is_version, struct ht_error *error) {
    struct ht_output output;
    ht_output_to_standard(&output);
    if (command)
        write_command_help(output.stream, command);
    else if (is_version)
        fputs("heaptide " HT_VERSION "\n", output.stream);
    else
        write_general_help(output.stream);
    return ht_output_close(&output, error);
}

static bool perform(const struct ht_command *command, char *const *words, struct ht_error *error) {
    ht_failure_status = command->failure_status ? command->failure_status : HT_EXIT_BAD_INPUT;
    struct ht_arguments arguments;
    bool is_done =
        ht_arguments_parse(&arguments, command->groups, words, error) &&
        (ht_argument(&arguments, HT_SET_HELP) ? show_help(command, false, error) : command->perform(&arguments, error));
    if (!is_done && command->pass_on_failure)
        command->pass_on_failure(error);
    ht_arguments_deinit(&arguments);
    return is_done;
}

static bool dispatch(char *const *words, struct ht_error *error) {
    bool wants_version = strcmp(words[0], "--version") == 0 || strcmp(words[0], "-V") == 0;
    bool wants_help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0;
    if (wants_version || !words[wants_help])
        return show_help(NULL, wants_version, error);
    const struct ht_command *command = find_command(words[wants_help], error);
    return command && (wants_help ? show_help(command, false, error) : perform(command, words + 1, error));
}

int main(int count, char **words) {
    if (count < 2) {
        write_general_help(stderr);
        return HT_EXIT_BAD_INPUT;
    }
    struct ht_error error = {0};
    if (dispatch(words + 1, &error))
        return 0;
    ht_tell("%s", error.message);
    return ht_failure_status;
}
