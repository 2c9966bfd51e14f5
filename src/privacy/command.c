// A command line is masked word by word. A word may itself be a command line, as after `sh -c` or `ssh HOST`, or in a
// process's title, so each is read again as one.
#include <strings.h>

#include "base/shell_word.h"
#include "base/text.h"
#include "privacy/mask.h"
#include "privacy/names.h"

#define COMMAND_ENDS ";&|()`\n"
#define WORD_ENDS COMMAND_ENDS "<> \t"

enum { MOST_NESTING = 5 };

enum placement {
    JOINED = 1,     // -pSECRET
    SEPARATE = 2,   // -p SECRET
    AFTER_USER = 4, // The value is USER:SECRET or USER%SECRET.
};

// The options of well-known programs whose names do not tell that they take a secret.
static const struct known_option {
    const char *programs, *options;
    unsigned placement;
} known_options[] = {
    {" 7z 7za mariadb mariadb-dump mysql mysqladmin mysqldump mysqlimport rar unrar ", " -p ", JOINED},
    {" cqlsh login mongo mongodump mongoexport mongoimport mongorestore mongosh sshpass ", " -p ", JOINED | SEPARATE},
    {" bcp ipmitool mosquitto_pub mosquitto_sub sqlcmd unzip zip ", " -P ", JOINED | SEPARATE},
    {" redis-benchmark redis-cli valkey-cli ", " -a AUTH auth ", SEPARATE},
    {" ldapadd ldapmodify ldapsearch ", " -w ", JOINED | SEPARATE},
    {" openssl ", " -k -K ", SEPARATE},
    {" curl ", " -b ", SEPARATE},
    {" curl smbclient ", " -u -U -su -sSu --user --proxy-user ", JOINED | SEPARATE | AFTER_USER},
};

// How far Python has come in reading its own options.
enum python_state { NOT_PYTHON, PYTHON_OPTIONS, PYTHON_OPTION_VALUE, PYTHON_CODE };

// What the earlier words of a simple command say of the next.
struct context {
    char *previous;
    bool follows_set;       // The previous word follows `set`, as in `aws configure set NAME VALUE`.
    unsigned known_options; // A bit for each that applies. Wrappers such as sudo may come before the program.
    enum python_state python;
};

struct manner {
    bool keeps_code;
    unsigned nesting;
};

// Reads the word at `*text` as a shell would, and moves past it.
static char *read_word(const char **text) {
    ht_buffer word = {0};
    const char *at = *text;
    for (char quote = 0; *at && (quote || !strchr(WORD_ENDS, *at)); at++) {
        if (quote ? *at == quote : *at == '\'' || *at == '"')
            quote = (char)(quote ? 0 : *at);
        else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            ht_put_bytes(&word, ++at, 1);
        else
            ht_put_bytes(&word, at, 1);
    }
    *text = at;
    return ht_take_text(&word);
}

// The mask itself needs no quotes, so that the result is the same whatever the secret held.
static void put_word(ht_buffer *out, const char *word, bool had_double_quotes) {
    if (!strpbrk(word, WORD_ENDS "\r!\"#$'?[\\]{}~")) {
        ht_put_text(out, word);
    } else if (had_double_quotes && !strpbrk(word, "\"\\")) {
        ht_auto_free char *quoted = ht_format("\"%s\"", word);
        ht_put_text(out, quoted);
    } else {
        ht_put_shell_word(out, word, strlen(word));
    }
}

// Such as python3.14t, ipython, pypy3 or $PYTHON.
static bool is_python(const char *word) {
    const char *name = strcasestr(ht_base_name(word), "python");
    name = name ? name + strlen("python") : strstr(ht_base_name(word), "pypy");
    return name && *word != '-' && !name[strspn(name, "0123456789.dmpty}")];
}

// Takes the next word, and returns where Python's code begins in it, or NULL.
static const char *follow_python(enum python_state *state, const char *word) {
    enum python_state before = *state;
    if (before == PYTHON_OPTION_VALUE) {
        *state = PYTHON_OPTIONS;
        return NULL;
    }
    if (before != PYTHON_OPTIONS || *word != '-') {
        *state = before != PYTHON_CODE && is_python(word) ? PYTHON_OPTIONS : NOT_PYTHON;
        return before == PYTHON_CODE ? word : NULL;
    }
    const char *letter = word[1] == '-' ? "" : word + strcspn(word, "cmWX");
    if (*letter == 'c' || *letter == 'm')
        *state = *letter == 'c' && !letter[1] ? PYTHON_CODE : NOT_PYTHON;
    else if (*letter && !letter[1])
        *state = PYTHON_OPTION_VALUE;
    return *letter == 'c' && letter[1] ? letter + 1 : NULL;
}

// Each of these returns where the secret begins in `word`, or NULL. The secret is all the rest of the word.

static const char *known_options_secret(struct context *context, const char *word) {
    for (size_t i = 0; i < HT_COUNT(known_options); i++) {
        const struct known_option *known = &known_options[i];
        if (!(context->known_options & 1U << i))
            continue;
        const char *secret = NULL;
        size_t option_length = ht_starts_with(word, "--") ? strcspn(word, "=") : strnlen(word, 2);
        if (known->placement & SEPARATE && ht_is_listed(known->options, context->previous, strlen(context->previous)))
            secret = word;
        else if (known->placement & JOINED && word[option_length] && ht_is_listed(known->options, word, option_length))
            secret = word + option_length;
        if (secret && known->placement & AFTER_USER)
            secret = strpbrk(secret, ":%") ? strpbrk(secret, ":%") + 1 : NULL;
        if (secret && *secret) {
            // In `sshpass -p SECRET ssh -p 22` the second is another program's.
            context->known_options &= ~(known->placement & AFTER_USER ? 0 : 1U << i);
            return secret;
        }
    }
    return NULL;
}

static const char *separate_secret(const struct context *context, const char *word) {
    const char *name = context->previous;
    size_t length = strlen(name);
    bool is_option = ht_starts_with(word, "--") || (*word == '-' && strlen(word) == 2);
    bool takes_value = (*name == '-' || context->follows_set) && ht_name_length(name) == length && !is_option;
    return takes_value && ht_is_secret_value(name, length, word, strlen(word)) && !ht_is_switch_name(name, length)
               ? word
               : NULL;
}

// As in --password=SECRET and --env=PASSWORD=SECRET.
static const char *assigned_secret(const char *word) {
    const char *end = word + strlen(word);
    for (size_t length; word[length = ht_name_length(word)] == '='; word += length + 1)
        if (ht_is_secret_value(word, length, word + length + 1, (size_t)(end - word) - length - 1))
            return word + length + 1;
    return NULL;
}

// USER:SECRET@HOST is a URL without its scheme, unless it is an image's digest. Returns NULL if there is none.
static char *mask_login(const char *word) {
    const char *user = word + ht_name_length(word);
    user = *user == '=' ? user + 1 : word;
    const char *colon = user + ht_name_length(user), *at = strrchr(colon, '@');
    if (colon == user || *colon != ':' || !at || at == colon + 1 || strchr(":/@", colon[1]) || strstr(colon, "://") ||
        strpbrk(word, " \n") || ht_starts_with(at, "@sha256:"))
        return NULL;
    return ht_format("%.*s" HT_MASK "%s", (int)(colon + 1 - word), word, at);
}

// As in sh -c and bash -lc.
static bool introduces_script(const char *option) {
    return *option == '-' && option[1] != '-' && strlen(option) <= 5 && ht_ends_with(option, "c");
}

static char *mask_words(const char *command, struct manner manner);

// NOLINTNEXTLINE(misc-no-recursion): MOST_NESTING bounds it.
static char *mask_word(const char *word, struct context *context, struct manner manner) {
    const char *code = follow_python(&context->python, word);
    if (code) {
        ht_auto_free char *masked = manner.keeps_code ? ht_mask_code(code, HT_SYNTAX_PYTHON) : ht_copy_text(HT_MASK);
        return ht_format("%.*s%s", (int)(code - word), word, masked);
    }
    const char *secret = known_options_secret(context, word);
    secret = secret ? secret : separate_secret(context, word);
    if (!secret && !introduces_script(context->previous))
        secret = assigned_secret(word);
    if (secret)
        return ht_format("%.*s" HT_MASK, (int)(secret - word), word);
    ht_auto_free char *login = mask_login(word);
    // Text first, since a shell would end a word in the middle of a URL.
    char *masked = ht_mask_text(login ? login : word);
    if (!strpbrk(masked, WORD_ENDS) || ++manner.nesting > MOST_NESTING)
        return masked;
    char *nested = mask_words(masked, manner);
    free(masked);
    return nested;
}

// Takes over `word`.
static void move_past(struct context *context, char *word) {
    const char *program = ht_base_name(word);
    for (size_t i = 0; i < HT_COUNT(known_options); i++)
        context->known_options |= (unsigned)ht_is_listed(known_options[i].programs, program, strlen(program)) << i;
    context->follows_set = strcasecmp(context->previous, "set") == 0;
    free(context->previous);
    context->previous = word;
}

// NOLINTNEXTLINE(misc-no-recursion)
static char *mask_words(const char *command, struct manner manner) {
    ht_buffer out = {0};
    struct context context = {ht_copy_text("")};
    while (*command) {
        size_t gap = ht_starts_with(command, "\\\n") ? 2 : strchr(WORD_ENDS, *command) != NULL;
        if (gap && strchr(COMMAND_ENDS, *command)) {
            *context.previous = '\0';
            context = (struct context){context.previous};
        }
        const char *start = command;
        command += gap;
        char *word = gap ? NULL : read_word(&command);
        ht_auto_free char *masked = word ? mask_word(word, &context, manner) : NULL;
        if (word && strcmp(masked, word) != 0)
            put_word(&out, masked, *start == '"');
        else
            ht_put_bytes(&out, start, (size_t)(command - start));
        if (word)
            move_past(&context, word);
    }
    free(context.previous);
    return ht_take_text(&out);
}

char *ht_mask_command(const char *command, bool keeps_code) {
    return mask_words(command, (struct manner){keeps_code});
}

bool ht_has_secret_option(const char *command) {
    struct context context = {ht_copy_text("")};
    bool has_secret = false;
    while (!has_secret && *(command += strspn(command, WORD_ENDS))) {
        char *word = read_word(&command);
        has_secret = known_options_secret(&context, word);
        move_past(&context, word);
    }
    free(context.previous);
    return has_secret;
}

char *ht_script_of_command(const char *command) {
    enum python_state state = NOT_PYTHON;
    do {
        char *word = read_word(&command);
        if (state == PYTHON_OPTIONS && *word != '-')
            return word;
        follow_python(&state, word);
        free(word);
    } while (state != NOT_PYTHON && *command++ == ' ');
    return NULL;
}
