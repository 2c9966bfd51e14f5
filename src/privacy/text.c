#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "privacy/mask.h"
#include "privacy/names.h"

#define SPACES " \t\r\n"

enum { MOST_URL_BYTES = 2048, LEAST_RANDOM_BYTES = 16, LEAST_TOKEN_BYTES = 20 };

// How the tokens of AWS, Google, JWT, GitHub, GitLab, Hugging Face, npm, PyPI, OpenAI, Stripe and Slack begin.
static const char *const token_prefixes[] = {"AKIA",  "ASIA",  "AIza",        "eyJ",      "gho_",    "ghp_",  "ghs_",
                                             "ghu_",  "hf_",   "github_pat_", "glpat-",   "npm_",    "pypi-", "sk-",
                                             "xoxb-", "xoxp-", "sk_live_",    "sk_test_", "rk_live_"};

// What to mask. It is empty if there is nothing.
struct range {
    const char *start, *end;
};

size_t ht_name_length(const char *text) {
    size_t length = 0;
    while (isalnum((uint8_t)text[length]) || (text[length] && strchr("_-.", text[length])))
        length++;
    return length;
}

bool ht_looks_random(const char *text, size_t length) {
    size_t run = 0, digits = 0, capitals = 0;
    for (size_t i = 0; i < length; i++) {
        if (!isalnum((uint8_t)text[i])) {
            run = digits = capitals = 0;
            continue;
        }
        digits += isdigit((uint8_t)text[i]) != 0;
        capitals += isupper((uint8_t)text[i]) != 0;
        run++;
        if (run >= LEAST_RANDOM_BYTES && digits < run && (digits || 3 * capitals > run))
            return true;
    }
    return false;
}

static bool is_known_token(const char *name, size_t length) {
    for (size_t i = 0; length >= LEAST_TOKEN_BYTES && i < HT_COUNT(token_prefixes); i++)
        if (ht_starts_with(name, token_prefixes[i]))
            return ht_looks_random(name, length);
    return false;
}

static const char *first_of(const char *text, const char *end, const char *stops) {
    while (text < end && !strchr(stops, *text))
        text++;
    return text;
}

// A number, or a placeholder for one.
static bool is_port(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return strchr("/?#;,)'\"" SPACES, text[digits]) || (!digits && strchr("{$%", *text));
}

// Where a URL's query begins, or the next URL of a list.
static const char *path_end(const char *text, const char *end) {
    while (text < end && !ht_starts_with(text, "://") && !(*text == '?' && text[1 + ht_name_length(text + 1)] == '='))
        text++;
    return text;
}

// `authority` follows "://". A password may hold characters that ought to have been escaped. A web URL's path often has
// an @ of its own, and so there a number after the colon is taken for a port.
static struct range url_secret(const char *authority, bool is_web) {
    const char *end = first_of(authority, authority + strnlen(authority, MOST_URL_BYTES), SPACES);
    end = path_end(authority, end);
    const char *host_end = first_of(authority, end, "/?#'\"");
    const char *at = memrchr(authority, '@', (size_t)(host_end - authority));
    const char *colon = memchr(authority, ':', (size_t)((at ? at : host_end) - authority));
    if (colon && *authority != '[') {
        bool is_password = !at && !is_port(colon + 1);
        const char *later = is_password || !is_web ? memrchr(host_end, '@', (size_t)(end - host_end)) : NULL;
        at = later ? later : at;
        if (is_password && !*host_end) // The text was cut in the password.
            return (struct range){colon + 1, host_end};
    }
    if (!at)
        return (struct range){0};
    // Web services take a token in place of the user.
    if (is_web && (!colon || colon + 1 == at || colon - authority >= LEAST_TOKEN_BYTES))
        return (struct range){authority, at};
    return colon ? (struct range){colon + 1, at} : (struct range){0};
}

static bool is_quote(char letter) {
    return letter == '\'' || letter == '"';
}

static struct range quoted_value(const char *quote) {
    const char *end = quote + 1;
    while (*end && *end != *quote)
        end += end[0] == '\\' && end[1] ? 2 : 1;
    return (struct range){quote + 1, end};
}

// A separator ends a value only where more follows that can be read, as in a query or a connection string.
static bool ends_value(const char *at) {
    if (!*at || !strchr("&;,", *at))
        return strchr("'\"" SPACES, *at);
    size_t length = ht_name_length(at + 1);
    return length ? at[1 + length] == '=' : strchr("&'\"" SPACES, at[1]) != NULL;
}

static struct range bare_value(const char *start) {
    const char *end = start;
    while (!ends_value(end))
        end += end[0] == '\\' && end[1] && !is_quote(end[1]) ? 2 : 1;
    return (struct range){start, end};
}

// Where the value begins in name=value, name = value, x[name]=value, "name": value or Name: value. NULL if none
// follows, as in gunicorn's auth:app.
static const char *value_after(const char *name, size_t length, bool *is_header) {
    const char *sign = name + length;
    bool is_quoted = is_quote(*sign);
    sign += is_quoted;
    sign += *sign == ']' && (is_quoted || sign[1] == '=');
    sign += strspn(sign, " ");
    bool is_spaced = sign > name + length;
    *is_header = *sign == ':' && !is_quoted;
    bool is_like_header = *name == '-' || (isupper((uint8_t)*name) && !memchr(name, '.', length)) ||
                          ht_starts_with(name, "x-") ||
                          ht_is_listed(" api-key apikey authorization cookie private-token ", name, length);
    if (*sign == ':' && sign[1] != ':' && (is_quoted || sign[1] == ' ' || is_quote(sign[1]) || is_like_header))
        return sign + 1 + strspn(sign + 1, " ");
    if (*sign != '=')
        return NULL;
    sign += sign[1] == '>' ? 2 : 1;
    return sign + (is_spaced ? strspn(sign, " ") : 0);
}

static struct range assigned_secret(const char *name, size_t length) {
    bool is_header;
    const char *start = value_after(name, length, &is_header);
    if (!start || !ht_secrecy_of(name, length))
        return (struct range){0};
    start += *start && strchr("bfr$", *start) && is_quote(start[1]) && start[2] && !strchr(SPACES, start[2]);
    struct range value = is_header ? (struct range){start, start + strcspn(start, "'\"\n")} : bare_value(start);
    if (is_quote(*start))
        value = quoted_value(start);
    bool is_secret = ht_is_secret_value(name, length, value.start, (size_t)(value.end - value.start));
    return is_secret ? value : (struct range){0};
}

static bool begins_with_words(const char *text, const char *words) {
    return strncasecmp(text, words, strlen(words)) == 0;
}

static struct range secret_at(const char *name, size_t length) {
    const char *after = name + length;
    if (ht_starts_with(after, "://"))
        return url_secret(after + 3, memmem(name, length, "http", 4));
    if (is_known_token(name, length))
        return (struct range){name, after};
    if (begins_with_words(name, "bearer "))
        return bare_value(after + 1);
    // As in SQL.
    if (begins_with_words(name, "password '") || begins_with_words(name, "identified by '"))
        return quoted_value(strchr(name, '\''));
    return assigned_secret(name, length);
}

char *ht_mask_text(const char *text) {
    ht_buffer out = {0};
    while (*text) {
        size_t length = ht_name_length(text);
        struct range secret = length ? secret_at(text, length) : (struct range){0};
        if (secret.start == secret.end) {
            ht_put_bytes(&out, text, ht_max(length, 1));
            text += ht_max(length, 1);
        } else {
            ht_put_bytes(&out, text, (size_t)(secret.start - text));
            ht_put_text(&out, HT_MASK);
            text = secret.end;
        }
    }
    return ht_take_text(&out);
}
