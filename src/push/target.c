#include "push/target.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "push/warnings.h"

#define PROFILES_PATH "/v1development/profiles"
#define DIGITS "0123456789"
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS

struct variable {
    char name[64];
    const char *value; // Empty if it is not set.
    bool is_for_profiles;
};

static struct variable variable_named(const char *option, bool is_for_profiles) {
    struct variable variable = {.is_for_profiles = is_for_profiles};
    snprintf(variable.name, sizeof variable.name, "OTEL_EXPORTER_OTLP_%s%s", is_for_profiles ? "PROFILES_" : "",
             option);
    variable.value = ht_variable(variable.name);
    return variable;
}

// The variable for profiles, or else the one for all signals.
static struct variable variable_for(const char *option) {
    struct variable variable = variable_named(option, true);
    return *variable.value ? variable : variable_named(option, false);
}

static bool check_host(struct ht_push_target *target, const char *host, struct ht_error *error) {
    size_t length = *host == '[' ? strcspn(host, "]") + (strchr(host, ']') != NULL) : strcspn(host, ":");
    if (!length)
        return ht_fail(error, "the URL has no host");
    const char *port = host + length;
    uint64_t number = 0;
    if (*port && (*port != ':' || !ht_parse_whole_number(port + 1, &number, error) || !number || number > UINT16_MAX))
        return ht_fail(error, "the URL's port is not a number from 1 to 65535");
    ht_auto_free char *name = ht_format("%.*s", (int)length, host);
    target->is_loopback = strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0 ||
                          (ht_starts_with(name, "127.") && strspn(name, DIGITS ".") == length);
    return true;
}

static bool take_url(struct ht_push_target *target, const char *url, bool is_whole, struct ht_error *error) {
    bool is_secure = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!is_secure && strncasecmp(url, "http://", strlen("http://")) != 0)
        return ht_fail(error, "the URL must start with http:// or https://");
    for (const char *at = url; *at; at++)
        if ((uint8_t)*at <= ' ' || *at == '\\' || *at == 0x7f)
            return ht_fail(error, "the URL has a space, a backslash or a control character");
    const char *authority = strchr(url, ':') + strlen("://"), *path = authority + strcspn(authority, "/?#");
    const char *query = path + strcspn(path, "?#"), *at_sign = strrchr(authority, '@');
    // Otherwise the start of such a password would pass for the host, and be shown.
    if (at_sign && at_sign > path)
        return ht_fail(error, "the URL has an @ after a /, ? or #; write those as %%40, %%2F, %%3F and %%23");
    const char *host_start = at_sign ? at_sign + 1 : authority;
    ht_auto_free char *host = ht_format("%.*s", (int)(path - host_start), host_start);
    if (!check_host(target, host, error))
        return false;

    ht_auto_free char *folder = ht_format("%.*s", (int)(query - path), path);
    while (ht_ends_with(folder, "/"))
        *strrchr(folder, '/') = 0;
    is_whole |= ht_ends_with(folder, "/profiles");
    target->url =
        is_whole ? ht_copy_text(url) : ht_format("%.*s%s" PROFILES_PATH "%s", (int)(path - url), url, folder, query);
    target->name = ht_format("%s://%s", is_secure ? "https" : "http", host);
    target->has_secrets = at_sign || strchr(url, '?');
    return true;
}

static bool take_endpoint(struct ht_push_target *target, struct ht_error *error) {
    struct variable endpoint = variable_for("ENDPOINT"), protocol = variable_for("PROTOCOL");
    if (!*endpoint.value)
        return ht_fail(error, "there is nowhere to push to: give a URL such as http://localhost:4318, or set %s",
                       endpoint.name);
    if (strcasecmp(protocol.value, "grpc") == 0)
        return ht_fail(error,
                       "%s is grpc, and heaptide speaks http/protobuf; give the URL of the HTTP port, often 4318",
                       protocol.name);
    return take_url(target, endpoint.value, endpoint.is_for_profiles, error) ||
           ht_fail_while(error, "%s", endpoint.name);
}

static bool check_header(const struct ht_key_value *header, struct ht_error *error) {
    static const char *const ours[] = {"Content-Type", "Content-Length", "Content-Encoding", "Transfer-Encoding"};
    if (header->key[strspn(header->key, LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~")])
        return ht_fail(error, "a header's name has a character that HTTP does not allow; write NAME=VALUE");
    for (const char *at = header->value; *at; at++)
        if (iscntrl((uint8_t)*at) && *at != '\t')
            return ht_fail(error, "a header's value has a line break or another control character");
    for (size_t i = 0; i < HT_COUNT(ours); i++)
        if (strcasecmp(header->key, ours[i]) == 0)
            return ht_fail(error, "heaptide sets %s itself", ours[i]);
    return true;
}

static bool take_headers(struct ht_push_target *target, const char *value, struct ht_error *error) {
    bool is_valid = ht_pairs_parse(&target->headers, value, error);
    ht_vector_each (header, &target->headers)
        is_valid = is_valid && check_header(header, error);
    if (!is_valid)
        ht_pairs_free(&target->headers);
    ht_vector_each (header, &target->headers)
        target->has_secrets |= strcasecmp(header->key, "X-Scope-OrgID") != 0;
    return is_valid;
}

static bool take_timeout(struct ht_push_target *target, const char *value, struct ht_error *error) {
    uint64_t timeout_ms = 0;
    if (!ht_parse_whole_number(value, &timeout_ms, error) || timeout_ms > INT32_MAX)
        return ht_fail(error, "'%.40s' is not a number of milliseconds", value);
    target->timeout_ms = timeout_ms;
    return true;
}

static bool take_compression(struct ht_push_target *target, const char *value, struct ht_error *error) {
    target->compresses = strcasecmp(value, "none") != 0;
    return !target->compresses || strcasecmp(value, "gzip") == 0 ||
           ht_fail(error, "'%.40s' is not gzip or none", value);
}

// With a URL of its own, --push is meant for another port than the variable that says grpc.
static bool check_protocol(__attribute__((unused)) struct ht_push_target *target, const char *value,
                           struct ht_error *error) {
    return strcasecmp(value, "http/protobuf") == 0 || strcasecmp(value, "grpc") == 0 ||
           ht_fail(error, "heaptide speaks http/protobuf, and not '%.40s'", value);
}

// Takes the first of the option's two variables that is set and understood.
static void take_option(struct ht_push_target *target, const char *option,
                        bool take(struct ht_push_target *, const char *value, struct ht_error *),
                        struct ht_error *warning) {
    for (int round = 0; round < 2; round++) {
        struct variable variable = variable_named(option, !round);
        struct ht_error cause;
        if (!*variable.value)
            continue;
        if (take(target, variable.value, &cause))
            return;
        ht_warn_of_variable(warning, variable.name, &cause);
    }
}

// The value is not quoted, since people put the key itself there.
static bool take_file(const char *option, const char **path, struct ht_error *error) {
    struct variable file = variable_for(option);
    *path = *file.value ? file.value : NULL;
    return !*path || !access(file.value, R_OK) ||
           ht_fail_os(error, errno, "cannot read the file that %s names", file.name);
}

bool ht_push_target_init(struct ht_push_target *target, const char *url, struct ht_error *warning,
                         struct ht_error *error) {
    *target = (struct ht_push_target){.timeout_ms = 10000, .compresses = true};
    if (!(url ? take_url(target, url, false, error) || ht_fail_while(error, "--push") : take_endpoint(target, error)))
        return false;
    take_option(target, "PROTOCOL", check_protocol, warning);
    take_option(target, "HEADERS", take_headers, warning);
    take_option(target, "TIMEOUT", take_timeout, warning);
    take_option(target, "COMPRESSION", take_compression, warning);
    return take_file("CERTIFICATE", &target->authority_file, error) &&
           take_file("CLIENT_CERTIFICATE", &target->certificate_file, error) &&
           take_file("CLIENT_KEY", &target->key_file, error);
}

void ht_push_target_deinit(struct ht_push_target *target) {
    free(target->url);
    free(target->name);
    ht_pairs_free(&target->headers);
}
