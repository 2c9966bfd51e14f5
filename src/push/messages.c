#include "push/messages.h"

#include "base/text.h"
#include "push/otlp.h"

static void put_resource(ht_buffer *out, const ht_pairs *attributes) {
    ht_auto_vector ht_buffer resource = {0}, attribute = {0}, any = {0};
    ht_vector_each (pair, attributes) {
        ht_auto_free char *key = ht_text_printable(pair->key), *value = ht_text_printable(pair->value);
        ht_proto_text(&attribute, OTLP_ATTRIBUTE_KEY, key);
        ht_proto_text(&any, OTLP_ANY_TEXT, value);
        ht_proto_nest(&attribute, OTLP_ATTRIBUTE_VALUE, &any);
        ht_proto_nest(&resource, OTLP_RESOURCE_ATTRIBUTES, &attribute);
    }
    ht_proto_nest(out, OTLP_RESOURCE_PROFILES_RESOURCE, &resource);
}

// The samples from `kept` on are folded into the first. Returns the last that has a value, and adds to `pprof_bytes`.
static const struct ht_batch_sample *put_samples(ht_buffer *out, const struct ht_batch *batch,
                                                 const struct ht_batch_profile *profile, size_t kept,
                                                 size_t *pprof_bytes) {
    ht_auto_vector ht_buffer fields = {0}, numbers = {0};
    const struct ht_batch_sample *last = batch->samples.items;
    struct ht_tally so_far = {0};
    for (size_t i = 0; i < kept; i++) {
        const struct ht_batch_sample *sample = &batch->samples.items[i];
        struct ht_tally before = so_far;
        so_far = ht_tally_plus(so_far, sample->values[profile->metric]);
        for (size_t folded = kept; !i && folded < batch->samples.count; folded++)
            so_far = ht_tally_plus(so_far, batch->samples.items[folded].values[profile->metric]);
        // Fractions of a block are carried over, so that the counts add up.
        int64_t value = profile->counts_blocks ? ht_block_count(so_far) - ht_block_count(before)
                                               : ht_minus(so_far.value, before.value);
        if (value <= 0)
            continue;
        ht_proto_number(&fields, OTLP_SAMPLE_STACK, sample->stack);
        ht_proto_number(&fields, OTLP_SAMPLE_ATTRIBUTES, sample->process);
        ht_proto_number(&fields, OTLP_SAMPLE_ATTRIBUTES, sample->thread);
        for (size_t tag = 0; tag < HT_COUNT(sample->tags); tag++)
            ht_proto_number(&fields, OTLP_SAMPLE_ATTRIBUTES, sample->tags[tag]);
        ht_put_varint(&numbers, (uint64_t)value);
        ht_proto_nest(&fields, OTLP_SAMPLE_VALUES, &numbers);
        ht_proto_nest(out, OTLP_PROFILE_SAMPLES, &fields);
        *pprof_bytes += sample->pprof_bytes;
        last = sample;
    }
    return last;
}

// Returns a bound on its size as pprof.
static size_t put_request(ht_buffer *out, const struct ht_batch *batch, const struct ht_batch_profile *profile,
                          const ht_pairs *resource, size_t kept) {
    ht_auto_vector ht_buffer resource_profiles = {0}, scope_profiles = {0}, inner = {0};
    ht_proto_text(&inner, OTLP_SCOPE_NAME, "heaptide");
    ht_proto_text(&inner, OTLP_SCOPE_VERSION, HT_VERSION);
    ht_proto_nest(&scope_profiles, OTLP_SCOPE_PROFILES_SCOPE, &inner);
    put_resource(&resource_profiles, resource);
    size_t pprof_bytes = resource_profiles.count + scope_profiles.count + profile->heading.count;
    ht_put_bytes(&inner, profile->heading.items, profile->heading.count);
    const struct ht_batch_sample *last = put_samples(&inner, batch, profile, kept, &pprof_bytes);
    ht_proto_nest(&scope_profiles, OTLP_SCOPE_PROFILES_PROFILES, &inner);
    ht_proto_nest(&resource_profiles, OTLP_RESOURCE_PROFILES_SCOPES, &scope_profiles);
    out->count = 0;
    ht_proto_nest(out, OTLP_REQUEST_RESOURCE_PROFILES, &resource_profiles);
    ht_proto_bytes(out, OTLP_REQUEST_DICTIONARY, batch->dictionary.items, last->dictionary_end);
    return pprof_bytes + last->pprof_tables_bytes;
}

bool ht_otlp_request(ht_buffer *out, const struct ht_batch *batch, const struct ht_batch_profile *profile,
                     const ht_pairs *resource, size_t max_bytes) {
    for (size_t kept = batch->samples.count;;) {
        size_t pprof_bytes = put_request(out, batch, profile, resource, kept);
        double room = fmin((double)max_bytes / (double)out->count, (double)HT_PUSH_MAX_BYTES / (double)pprof_bytes);
        if (room >= 1 || kept == 1)
            return room >= 1;
        kept = (size_t)fmax(0.95 * (double)kept * room, 1);
    }
}

struct field {
    uint64_t number;
    struct ht_cursor bytes;
};

// The answers have no field of a fixed size.
static struct field find_field(struct ht_cursor message, unsigned wanted) {
    while (ht_cursor_left(&message)) {
        uint64_t tag = ht_get_varint(&message);
        struct field field = {0};
        if ((tag & 7) == HT_WIRE_NUMBER)
            field.number = ht_get_varint(&message);
        else if ((tag & 7) == HT_WIRE_BYTES)
            field.bytes = ht_get_run(&message);
        else
            break;
        if (tag >> 3 == wanted)
            return field;
    }
    return (struct field){0};
}

struct ht_otlp_response ht_otlp_response(const ht_buffer *body, bool is_success) {
    struct ht_cursor message = {body->items, body->count ? body->items + body->count : body->items};
    if (!is_success)
        return (struct ht_otlp_response){.message = find_field(message, OTLP_STATUS_MESSAGE).bytes};
    struct ht_cursor partial = find_field(message, OTLP_RESPONSE_PARTIAL_SUCCESS).bytes;
    return (struct ht_otlp_response){find_field(partial, OTLP_PARTIAL_REJECTED).number,
                                     find_field(partial, OTLP_PARTIAL_MESSAGE).bytes};
}
