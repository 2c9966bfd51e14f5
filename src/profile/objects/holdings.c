#include "profile/objects/holdings.h"

#include "base/hash.h"
#include "base/text.h"

// Deeper than any recorder's, so that a made-up capture cannot make names long.
enum { MOST_DEPTH = 64 };

struct loading {
    struct ht_holdings *holdings;
    struct ht_map known;
    ht_ids depths;
    const struct ht_capture *capture;
    uint32_t *ids; // For each holder of the capture.
    bool is_old;
};

static uint32_t text_of(const struct loading *loading, uint32_t string) {
    return ht_dictionary_add(&loading->holdings->texts, ht_capture_string(loading->capture, string));
}

static struct ht_held held_of(const struct loading *loading, int64_t bytes, int64_t count) {
    return loading->is_old ? (struct ht_held){ht_minus(0, bytes), ht_minus(0, count), bytes, count}
                           : (struct ht_held){bytes, count};
}

// Lines move, and checkouts lie elsewhere, so neither tells two holders apart.
static uint64_t identity_of(struct ht_holdings *holdings, const struct ht_holding *holding) {
    uint32_t file = ht_dictionary_add(&holdings->texts, ht_base_name(ht_holdings_text(holdings, holding->file)));
    uint32_t key[] = {holding->parent,
                      holding->kind,
                      holding->name,
                      holding->function,
                      holding->kind == HT_HOLDER_MODULE ? 0 : file,
                      holding->kind == HT_HOLDER_WITHIN ? holding->type : 0};
    return ht_hash_bytes(key, sizeof key);
}

static uint32_t holding_for(struct loading *loading, const struct ht_holder *holder) {
    struct ht_holding holding = {loading->ids[holder->parent], holder->kind, .line = holder->line,
                                 .has_more_sharers = holder->has_more_sharers, .repeats = holder->repeats};
    holding.name = text_of(loading, holder->name);
    holding.function = text_of(loading, holder->function);
    holding.file = text_of(loading, holder->file);
    holding.type = text_of(loading, holder->type);
    for (size_t i = 0; holder->kind == HT_HOLDER_SHARED && i < HT_MOST_SHARERS; i++)
        holding.sharers[i] = loading->ids[holder->sharers[i]];
    if (holding.kind >= HT_HOLDER_KIND_COUNT || (holding.kind == HT_HOLDER_SHARED && !holding.sharers[0]))
        holding.kind = HT_HOLDER_WITHIN;
    if (loading->holdings->is_difference && holding.sharers[0])
        return holding.sharers[0];
    uint32_t depth = ht_max(loading->depths.items[holding.parent], loading->depths.items[holding.sharers[0]]) + 1;
    if (depth > MOST_DEPTH)
        return holding.sharers[0] ? holding.sharers[0] : holding.parent;
    uint32_t alone = 0, *id = &alone;
    if (loading->holdings->is_difference)
        id = ht_map_insert(&loading->known, identity_of(loading->holdings, &holding));
    if (!*id) {
        *id = (uint32_t)ht_vector_push(&loading->holdings->all, holding);
        ht_vector_push(&loading->depths, depth);
    }
    return *id;
}

static void load(struct loading *loading, struct ht_snapshot_source source) {
    struct ht_holdings *holdings = loading->holdings;
    const struct ht_capture *capture = loading->capture = source.stacks->places.capture;
    ht_auto_free uint32_t *ids = ht_new(uint32_t, capture->holders.count);
    loading->ids = ids;
    for (size_t id = 1; id < capture->holders.count; id++) {
        const struct ht_holder *holder = &capture->holders.items[id];
        if (holder->snapshot != source.id)
            continue;
        ids[id] = holding_for(loading, holder);
        ht_held_add(&holdings->all.items[ids[id]].own, held_of(loading, holder->bytes, holder->count));
    }
    ht_vector_each (type, &capture->holder_types) {
        if (type->snapshot != source.id)
            continue;
        struct ht_held_type held = {ids[type->holder], .held = held_of(loading, type->bytes, type->count)};
        held.name = text_of(loading, type->name);
        held.dtype = text_of(loading, type->dtype);
        // Small arrays lose their shapes, so in a difference they would seem to have gone.
        held.shape = loading->holdings->is_difference ? 0 : text_of(loading, type->shape);
        ht_vector_push(&holdings->types, held);
    }
    ht_vector_each (stack, &capture->holder_stacks)
        if (ids[stack->holder])
            ht_vector_push(&holdings->stacks, (struct ht_held_stack){ids[stack->holder], stack->node, source.stacks,
                                                                     held_of(loading, stack->bytes, 0).bytes});
    loading->ids = NULL;
}

void ht_holdings_init(struct ht_holdings *holdings, struct ht_snapshot_source source, struct ht_snapshot_source old) {
    *holdings =
        (struct ht_holdings){.is_difference = old.id != 0, .has_python = ht_source_snapshot(source)->has_python};
    struct loading loading = {holdings};
    ht_vector_resize(&holdings->all, 1);
    ht_vector_resize(&loading.depths, 1);
    load(&loading, source);
    loading.is_old = true;
    if (old.id)
        load(&loading, old);
    ht_map_free(&loading.known);
    ht_vector_free(&loading.depths);
}

void ht_holdings_deinit(struct ht_holdings *holdings) {
    ht_dictionary_free(&holdings->texts);
    ht_vector_free(&holdings->all);
    ht_vector_free(&holdings->types);
    ht_vector_free(&holdings->stacks);
}

bool ht_holding_is_own(const struct ht_holdings *holdings, const struct ht_holding *holding) {
    if (holding->kind == HT_HOLDER_MODULE && strcmp(ht_holdings_text(holdings, holding->name), "__main__") == 0)
        return true;
    return (holding->kind == HT_HOLDER_MODULE || holding->kind == HT_HOLDER_LOCAL) && holding->file &&
           ht_role_of_python_file(ht_holdings_text(holdings, holding->file)) > HT_ROLE_LIBRARY;
}

bool ht_holding_is_array(const struct ht_holdings *holdings, const struct ht_holding *holding) {
    static const char *const starts[] = {"numpy.",   "pandas.",      "polars.",
                                         "pyarrow.", "torch.Tensor", "torch.nn.parameter."};
    for (size_t i = 0; i < HT_COUNT(starts); i++)
        if (ht_starts_with(ht_holdings_text(holdings, holding->type), starts[i]))
            return true;
    return false;
}
