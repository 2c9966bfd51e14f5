#include <ctype.h>

#include "base/text.h"
#include "privacy/mask.h"
#include "privacy/names.h"

// The inside of a string literal or a comment, and where the code goes on after its closing mark.
struct prose {
    const char *start, *end, *next;
};

static struct prose literal_at(const char *quote, size_t mark_length) {
    const char *end = quote + mark_length;
    while (*end && strncmp(end, quote, mark_length) != 0)
        end += end[0] == '\\' && end[1] ? 2 : 1;
    return (struct prose){quote + mark_length, end, *end ? end + mark_length : end};
}

static struct prose comment_at(const char *start, const char *closing_mark) {
    start += strspn(start, " ");
    const char *end = strstr(start, closing_mark);
    end = end ? end : start + strlen(start);
    return (struct prose){start, end, end};
}

// A field of an f-string may hold literals with the same quotes, as in f"{get("name", "default")}".
static struct prose formatted_literal_at(const char *quote) {
    const char *end = quote + 1;
    for (size_t depth = 0; *end && (depth || *end != *quote); end++) {
        if ((end[0] == '\\' && end[1]) || (!depth && ht_starts_with(end, "{{")))
            end++;
        else if (*end == '{')
            depth++;
        else if (*end == '}' && depth)
            depth--;
    }
    return (struct prose){quote + 1, end, *end ? end + 1 : end};
}

static bool follows_format_prefix(const char *code, const char *quote) {
    const char *prefix = quote;
    while (prefix > code && isalpha((uint8_t)prefix[-1]))
        prefix--;
    return ht_is_listed(" f F fr rf t ", prefix, (size_t)(quote - prefix));
}

static struct prose python_prose_at(const char *code, const char *at) {
    if (*at == '\'' || *at == '"') {
        if (at[1] == *at && at[2] == *at)
            return literal_at(at, 3);
        return follows_format_prefix(code, at) ? formatted_literal_at(at) : literal_at(at, 1);
    }
    return *at == '#' ? comment_at(at + 1, "\n") : (struct prose){0};
}

// A single quote opens nothing, since Rust's lifetimes do not close.
static struct prose c_prose_at(const char *at, char before) {
    if (*at == '/' && (at[1] == '/' || at[1] == '*'))
        return comment_at(at + 2, at[1] == '*' ? "*/" : "\n");
    if (*at != '`' && (*at != '"' || (at[1] == '\'' && (before == '\'' || before == '\\'))))
        return (struct prose){0};
    const char *last = before == 'R' || before == '#' ? strrchr(at, '"') : at;
    // A raw string of C++ or Rust may hold quotes.
    return last > at ? (struct prose){at + 1, last, last + 1} : literal_at(at, 1);
}

static size_t identifier_length(const char *text) {
    size_t length = 0;
    while (isalnum((uint8_t)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    return length;
}

// The value in name = value, "name": value or x["name"] = value. NULL if there is none.
static const char *value_after(const char *name_end) {
    const char *sign = name_end + strspn(name_end, *name_end == '\'' || *name_end == '"' ? "'\"] " : " ");
    return *sign == '=' || *sign == ':' ? sign + 1 + strspn(sign + 1, "= ") : NULL;
}

static bool is_given_a_secret(const char *name, size_t length) {
    const char *value = value_after(name + length);
    if (!value)
        return false;
    value += *value == 'b' || *value == 'r';
    if (*value == '\'' || *value == '"') {
        struct prose literal = literal_at(value, 1);
        return ht_is_secret_value(name, length, literal.start, (size_t)(literal.end - literal.start));
    }
    // As in key = bytes.fromhex("...").
    value += ht_name_length(value);
    return *value == '(' && ht_looks_random(value, strcspn(value, "),"));
}

static bool names_a_secret(const char *code) {
    for (size_t length; *code; code += ht_max(length, 1)) {
        length = identifier_length(code);
        enum ht_secrecy secrecy = length > 1 ? ht_secrecy_of(code, length) : HT_NOT_SECRET;
        if (secrecy && ht_is_listed(" pass ", code, length) && !value_after(code + length))
            continue; // Python's statement.
        if (secrecy == HT_SECRET || (secrecy && is_given_a_secret(code, length)))
            return true;
    }
    return false;
}

// As in system("mysql -pSECRET") and run(["redis-cli", "-a", "SECRET"]). The line that starts a process is shown
// beside its command, and must not give away what is masked there.
static bool runs_client_with_secret(const char *code) {
    if (!strchr(code, '-'))
        return false;
    ht_auto_free char *words = ht_copy_text(code);
    for (char *mark = words; (mark = strpbrk(mark, "'\"()[],"));)
        *mark = ' ';
    return ht_has_secret_option(words);
}

// One character, such as a separator, hides nothing.
static bool is_trivial(struct prose prose) {
    return prose.end - prose.start <= (*prose.start == '\\' ? 2 : 1);
}

char *ht_mask_code(const char *code, enum ht_syntax syntax) {
    if (!strpbrk(code, "'\"`#/"))
        return ht_copy_text(code);
    bool is_secret = names_a_secret(code) || runs_client_with_secret(code);
    ht_buffer out = {0};
    for (const char *at = code; *at;) {
        struct prose prose =
            syntax == HT_SYNTAX_PYTHON ? python_prose_at(code, at) : c_prose_at(at, at[at > code ? -1 : 0]);
        if (!prose.start) {
            ht_put_bytes(&out, at++, 1);
            continue;
        }
        ht_auto_free char *inside = ht_copy_part(prose.start, (size_t)(prose.end - prose.start));
        ht_auto_free char *masked = is_secret && !is_trivial(prose) ? ht_copy_text(HT_MASK) : ht_mask_text(inside);
        ht_put_bytes(&out, at, (size_t)(prose.start - at));
        ht_put_text(&out, masked);
        ht_put_bytes(&out, prose.end, (size_t)(prose.next - prose.end));
        at = prose.next;
    }
    return ht_take_text(&out);
}
