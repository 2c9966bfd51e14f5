// heaptide completion
#include "cli/command.h"
#include "report/objects/report.h"

static bool takes_path(const struct ht_option *option) {
    static const char *const values[] = {"FILE", "OUT", "OLD", "PATH"};
    for (size_t i = 0; option->value && i < HT_COUNT(values); i++)
        if (strcmp(option->value, values[i]) == 0)
            return true;
    return false;
}

struct operands {
    const char *in_bash, *in_zsh; // What compgen is given, and the specification for _arguments.
};

static struct operands operands_of(const struct ht_command *command) {
    if (command->groups & HT_GROUP_RUN)
        return (struct operands){
            "-c -f",
            "'(-)1:command: _alternative \"c:command:_command_names -e\" f:script:_files' '*::argument:_normal'"};
    if (command->groups & (HT_GROUP_ATTACH | HT_GROUP_STACKS))
        return (struct operands){"-W \"$(cd /proc && echo [0-9]*)\"", "'1:process:_pids'"};
    if (command == &ht_completion_command)
        return (struct operands){"-W 'bash zsh'", "'1:shell:(bash zsh)'"};
    return (struct operands){"-f", "'*:capture:_files'"};
}

// With spaces between.
static void write_choices(FILE *out, const struct ht_command *command, const struct ht_option *option) {
    for (unsigned i = 0; option->choices && i < option->choices->count; i++)
        fprintf(out, "%s%s", i ? " " : "", option->choices->names[i]);
    if (command == &ht_diff_command && option->setting == HT_SET_BY)
        for (unsigned i = 0; i < ht_objects_by_choices.count; i++)
            fprintf(out, " %s", ht_objects_by_choices.names[i]);
}

static void write_bash_option(FILE *out, const struct ht_command *command, const struct ht_option *option) {
    fprintf(out, "                --%s", option->name);
    if (option->letter)
        fprintf(out, " | -%c", option->letter);
    if (takes_path(option)) {
        fputs(") values=(-f) ;;\n", out);
    } else {
        fputs(") values=(-W '", out);
        write_choices(out, command, option);
        fputs("') ;;\n", out);
    }
}

static void write_bash_command(FILE *out, const struct ht_command *command) {
    unsigned groups = command->groups | HT_GROUP_COMMON;
    fprintf(out, "        %s)\n            operands=(%s)\n            options='", command->name,
            operands_of(command).in_bash);
    ht_each_option_in (option, groups)
        fprintf(out, " --%s", option->name);
    fputs("'\n            case $option in\n", out);
    ht_each_option_in (option, groups)
        if (option->value)
            write_bash_option(out, command, option);
    fputs("            esac ;;\n", out);
}

// Bash splits --view=end into three words.
static void write_bash(FILE *out) {
    fputs(
        "_heaptide() {\n"
        "    local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} options= operands=() values=()\n"
        "    if [[ $word == = ]]; then word=; elif [[ $option == = ]]; then option=${COMP_WORDS[COMP_CWORD - 2]}; fi\n"
        "    case ${COMP_WORDS[1]} in\n",
        out);
    ht_each_listed_command (command)
        write_bash_command(out, *command);
    fputs("    esac\n    if ((COMP_CWORD == 1)); then\n        values=(-W '", out);
    ht_each_listed_command (command)
        fprintf(out, "%s ", (*command)->name);
    fputs("--help --version')\n"
          "    elif ((!${#values[@]})); then\n"
          "        if [[ $word == -* ]]; then values=(-W \"$options\"); else values=(\"${operands[@]}\"); fi\n"
          "    fi\n"
          "    mapfile -t COMPREPLY < <(compgen \"${values[@]}\" -- \"$word\")\n"
          "}\n"
          "complete -o filenames -F _heaptide heaptide\n",
          out);
}

// Within single quotes, and within a specification.
static void write_zsh_text(FILE *out, const char *text) {
    for (; *text; text++) {
        if (strchr("[]:\\", *text))
            fputc('\\', out);
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fputc(*text, out);
    }
}

static void write_zsh_option(FILE *out, const struct ht_command *command, const struct ht_option *option) {
    fputs(" \\\n            '*'", out);
    if (option->letter)
        fprintf(out, "{-%c%s,--%s%s}'[", option->letter, option->value ? "+" : "", option->name,
                option->value ? "=" : "");
    else
        fprintf(out, "'--%s%s[", option->name, option->value ? "=" : "");
    write_zsh_text(out, option->help);
    if (option->choices) {
        fprintf(out, "]:%s:(", option->value);
        write_choices(out, command, option);
        fputs(")'", out);
    } else if (option->value) {
        fprintf(out, "]:%s:%s'", option->value, takes_path(option) ? "_files" : " ");
    } else {
        fputs("]'", out);
    }
}

// The last lines make it work both as a file in $fpath and when it is sourced.
static void write_zsh(FILE *out) {
    fputs("#compdef heaptide\n_heaptide() {\n    local -a subcommands=(\n", out);
    ht_each_listed_command (command) {
        fprintf(out, "        '%s:", (*command)->name);
        write_zsh_text(out, (*command)->purpose);
        fputs("'\n", out);
    }
    fputs("    )\n    if ((CURRENT == 2)); then\n        _describe command subcommands\n        return\n    fi\n"
          "    shift words\n    ((CURRENT--))\n    case $words[1] in\n",
          out);
    ht_each_listed_command (command) {
        fprintf(out, "        %s) _arguments -S %s", (*command)->name, operands_of(*command).in_zsh);
        ht_each_option_in (option, (*command)->groups | HT_GROUP_COMMON)
            write_zsh_option(out, *command, option);
        fputs(" ;;\n", out);
    }
    fputs("    esac\n}\nif [[ $funcstack[1] == _heaptide ]]; then _heaptide \"$@\"; else compdef _heaptide heaptide; "
          "fi\n",
          out);
}

static bool write_completion(const struct ht_arguments *arguments, struct ht_error *error) {
    const char *shell = arguments->operands.count == 1 ? arguments->operands.items[0] : "";
    bool is_bash = strcmp(shell, "bash") == 0;
    if (!is_bash && strcmp(shell, "zsh") != 0)
        return ht_fail(error, "completion needs one shell: bash or zsh");
    struct ht_output output;
    ht_output_to_standard(&output);
    (is_bash ? write_bash : write_zsh)(output.stream);
    return ht_output_close(&output, error);
}

const struct ht_command ht_completion_command = {
    .name = "completion",
    .purpose = "write a script that completes commands and options in bash or zsh",
    .usage = "heaptide completion bash|zsh",
    .details = "Writes the script to standard output. To use it, put this in ~/.bashrc, or the like in ~/.zshrc after "
               "compinit: source <(heaptide completion bash)",
    .perform = write_completion,
};
