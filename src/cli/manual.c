// heaptide manual
#include "cli/command.h"

enum { SHARED_GROUPS = HT_GROUP_RECORD | HT_GROUP_SELECT };

// One line of running text.
static void write_text(FILE *out, const char *text, size_t length) {
    fputs("\\&", out);
    for (const char *next = text; next < text + length; next++) {
        if (*next == '-' || *next == '\\')
            fputs(*next == '-' ? "\\-" : "\\e", out);
        else
            fputc(*next, out);
    }
    fputc('\n', out);
}

static void write_paragraph(FILE *out, const char *text) {
    fputs(".PP\n", out);
    write_text(out, text, strlen(text));
}

static void write_options(FILE *out, unsigned groups) {
    ht_each_option_in (option, groups) {
        char letter[] = {'-', option->letter, ',', ' ', '\0'};
        ht_auto_free char *term = ht_format("%s--%s%s%s", option->letter ? letter : "", option->name,
                                            option->value ? " " : "", option->value ? option->value : "");
        fputs(".TP\n.B\n", out);
        write_text(out, term, strlen(term));
        write_text(out, option->help, strlen(option->help));
    }
}

static void write_command(FILE *out, const struct ht_command *command) {
    fprintf(out, ".SS %s\n.nf\n", command->name);
    for (const char *line = command->usage; *line; line += strspn(line, "\n ")) {
        write_text(out, line, strcspn(line, "\n"));
        line += strcspn(line, "\n");
    }
    fputs(".fi\n", out);
    write_paragraph(out, command->details);
    if (command->groups & HT_GROUP_RECORD)
        write_paragraph(out, "It takes the record options.");
    if (command->groups & HT_GROUP_SELECT)
        write_paragraph(out, "It takes the select options.");
    write_options(out, command->groups & ~(unsigned)SHARED_GROUPS);
}

static bool write_manual(const struct ht_arguments *arguments, struct ht_error *error) {
    if (arguments->operands.count)
        return ht_fail(error, "manual takes no '%s'; for one command, use heaptide help COMMAND",
                       arguments->operands.items[0]);
    struct ht_output output;
    ht_output_to_standard(&output);
    FILE *out = output.stream;
    fputs(".TH HEAPTIDE 1 \"\" \"heaptide " HT_VERSION "\"\n.ad l\n.nh\n"
          ".SH NAME\nheaptide \\- memory and CPU profiler for Python and native programs\n"
          ".SH SYNOPSIS\n.B heaptide\nCOMMAND [OPTION...] [ARG...]\n.SH COMMANDS\n",
          out);
    ht_each_listed_command (command)
        write_command(out, *command);
    fputs(".SH RECORD OPTIONS\n", out);
    write_paragraph(out, "Each is also an environment variable, such as HEAPTIDE_MAX_SIZE=1GiB or HEAPTIDE_EXACT=1.");
    write_options(out, HT_GROUP_RECORD);
    fputs(".SH SELECT OPTIONS\n", out);
    write_options(out, HT_GROUP_SELECT);
    fputs(".SH EXIT STATUS\n", out);
    write_paragraph(
        out, "run ends as its program did, and its own failures are 125, 126 and 127. The other commands "
             "give 0, 1 for a failed --fail-above, and 2 for bad usage or input, or a limit that cannot be judged.");
    return ht_output_close(&output, error);
}

const struct ht_command ht_manual_command = {
    .name = "manual",
    .purpose = "write the man page",
    .usage = "heaptide manual",
    .details =
        "Writes the man page to standard output. To read it where it is not installed: heaptide manual | man -l -",
    .perform = write_manual,
};
