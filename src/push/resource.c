#include "push/resource.h"

#include <limits.h>

#include "base/text.h"
#include "push/warnings.h"

// OpenTelemetry's default limit on the count, and Pyroscope's on the lengths.
enum { MOST_ATTRIBUTES = 128, MOST_KEY_BYTES = 1024, MOST_VALUE_BYTES = 2048 };

static bool take_label(ht_pairs *attributes, const char *label, struct ht_error *error) {
    const char *equals = strchr(label, '=');
    if (!equals || equals == label)
        return ht_fail(error, "--label: '%s' is not KEY=VALUE", label);
    ht_auto_free char *key = ht_format("%.*s", (int)(equals - label), label);
    ht_pairs_set(attributes, key, equals + 1);
    return true;
}

static bool check_limits(const ht_pairs *attributes, struct ht_error *error) {
    if (attributes->count > MOST_ATTRIBUTES)
        return ht_fail(error, "there are %zu labels and resource attributes; the most is %d", attributes->count,
                       MOST_ATTRIBUTES);
    ht_vector_each (attribute, attributes)
        if (strlen(attribute->key) > MOST_KEY_BYTES || strlen(attribute->value) > MOST_VALUE_BYTES)
            return ht_fail(error, "the label %.40s is too long; the most is %d bytes for a key and %d for a value",
                           attribute->key, MOST_KEY_BYTES, MOST_VALUE_BYTES);
    return true;
}

static void take_variables(ht_pairs *attributes, struct ht_error *warning) {
    struct ht_error cause;
    if (!ht_pairs_parse(attributes, ht_variable("OTEL_RESOURCE_ATTRIBUTES"), &cause) ||
        !check_limits(attributes, &cause)) {
        ht_pairs_free(attributes);
        ht_warn_of_variable(warning, "OTEL_RESOURCE_ATTRIBUTES", &cause);
    }
    const char *service = ht_variable("OTEL_SERVICE_NAME");
    if (strlen(service) > MOST_VALUE_BYTES) {
        ht_fail(&cause, "it is longer than %d bytes", MOST_VALUE_BYTES);
        ht_warn_of_variable(warning, "OTEL_SERVICE_NAME", &cause);
    } else if (*service) {
        ht_pairs_set(attributes, "service.name", service);
    }
}

bool ht_resource_read(ht_pairs *attributes, const ht_texts *labels, bool are_lists, struct ht_error *warning,
                      struct ht_error *error) {
    take_variables(attributes, warning);
    ht_vector_each (label, labels) {
        if (are_lists && !ht_pairs_parse(attributes, *label, error))
            return ht_fail_while(error, "HEAPTIDE_LABEL");
        if (!are_lists && !take_label(attributes, *label, error))
            return false;
    }
    return !labels->count || check_limits(attributes, error);
}

static void set_default(ht_pairs *attributes, const char *key, const char *value) {
    if (!ht_pairs_get(attributes, key))
        ht_pairs_set(attributes, key, value);
}

void ht_resource_complete(ht_pairs *attributes, const struct ht_capture *capture) {
    const struct ht_run *run = ht_capture_run(capture);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    // The program alone, since its arguments may hold secrets.
    const char *command = ht_capture_string(capture, run->command);
    bool is_quoted = *command == '\'';
    ht_auto_free char *program =
        ht_format("%.*s", (int)strcspn(command + is_quoted, is_quoted ? "'" : " "), command + is_quoted);
    const char *name = ht_base_name(program);
    ht_auto_free char *service = ht_format("unknown_service:%.*s", (int)ht_min(strcspn(name, " :"), NAME_MAX), name);
    ht_auto_free char *instance = ht_format("%s:%u", host, capture->processes.items[run->first_process].pid);
    set_default(attributes, "service.name", service);
    set_default(attributes, "service.instance.id", instance);
    set_default(attributes, "host.name", host);
}
