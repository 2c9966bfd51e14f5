#include "report/objects/names.h"

#include "base/text.h"

#define ARROW "→"

enum { LONG_NAME_BYTES = 60 };

// A name is expressions with arrows between them. An expression may have words round it: local `rows[*]` of load.
struct spelling {
    const struct ht_holdings *holdings;
    ht_buffer text;
    char *closing; // The words that end the current expression, or NULL.
};

static void put(struct spelling *spelling, const char *text) {
    ht_put_bytes(&spelling->text, text, strlen(text));
}

static const char *text_of(const struct spelling *spelling, uint32_t text) {
    return ht_holdings_text(spelling->holdings, text);
}

static void close_expression(struct spelling *spelling) {
    put(spelling, spelling->closing ? spelling->closing : "");
    free(spelling->closing);
    spelling->closing = NULL;
}

// Takes over `closing`.
static void open_expression(struct spelling *spelling, const char *opening, const char *name, char *closing) {
    close_expression(spelling);
    put(spelling, spelling->text.count ? " " ARROW " " : "");
    put(spelling, opening);
    put(spelling, name);
    spelling->closing = closing;
}

static char *position_after(const struct spelling *spelling, const char *words, const struct ht_holding *holding) {
    const char *function = text_of(spelling, holding->function), *file = ht_base_name(text_of(spelling, holding->file));
    ht_auto_free char *line = holding->line ? ht_format(":%u", holding->line) : NULL;
    return ht_format("%s%s%s%s%s", words, function, *function && *file ? ", " : "", file, line ? line : "");
}

static const char *short_type(const struct spelling *spelling, const struct ht_holding *holding) {
    const char *type = text_of(spelling, holding->type), *dot = strrchr(type, '.');
    if (!*type)
        return "an object";
    return dot && dot[1] ? dot + 1 : type;
}

static void put_variable(struct spelling *spelling, const char *opening, const struct ht_holding *holding,
                         char *closing) {
    open_expression(spelling, opening, holding->name ? text_of(spelling, holding->name) : "?", closing);
}

static void put_native(struct spelling *spelling, const struct ht_holding *holding) {
    if (holding->kind == HT_HOLDER_NATIVE_STACK)
        open_expression(spelling, holding->file ? "the stack of " : "a thread's stack", "",
                        position_after(spelling, "", holding));
    else if (holding->name)
        put_variable(spelling, "global `", holding, position_after(spelling, "` of ", holding));
    else
        open_expression(spelling, holding->file ? "a global of " : "a native global", "",
                        position_after(spelling, "", holding));
    close_expression(spelling);
}

static void put_step(struct spelling *spelling, const struct ht_holding *holding, bool is_last) {
    static const char *const words[HT_HOLDER_KIND_COUNT] = {[HT_HOLDER_THREAD] = "a thread's state",
                                                            [HT_HOLDER_INTERPRETER] = "the interpreter",
                                                            [HT_HOLDER_NATIVE_CODE] = "native code",
                                                            [HT_HOLDER_CACHE] = "lru_cache",
                                                            [HT_HOLDER_GARBAGE] = "garbage, waiting for the collector",
                                                            [HT_HOLDER_CYCLE] = "cycles",
                                                            [HT_HOLDER_LOST] = "lost: nothing points to it"};
    const char *name = text_of(spelling, holding->name);
    switch (holding->kind) {
    case HT_HOLDER_SMALL:
        put(spelling, spelling->holdings->has_python ? "[imports and small holders]" : "[small holders]");
        break;
    case HT_HOLDER_MODULE:
        open_expression(spelling, is_last ? "module " : "", is_last || strcmp(name, "__main__") != 0 ? name : "", NULL);
        break;
    case HT_HOLDER_NATIVE_GLOBAL:
    case HT_HOLDER_NATIVE_STACK:
        put_native(spelling, holding);
        break;
    case HT_HOLDER_LOCAL:
        open_expression(spelling, *name ? "local `" : "a temporary", name,
                        position_after(spelling, *name ? "` of " : " of ", holding));
        break;
    case HT_HOLDER_ATTRIBUTE:
        put(spelling, spelling->text.count ? "." : "");
        put(spelling, *name ? name : "*");
        break;
    case HT_HOLDER_ITEM:
        put(spelling, "[*]");
        break;
    case HT_HOLDER_KEY:
        put(spelling, ".keys()[*]");
        break;
    case HT_HOLDER_THREAD_LOCAL:
        put(spelling, "[each thread]");
        break;
    case HT_HOLDER_CLOSURE:
        put_variable(spelling, "closure `", holding, ht_copy_text("`"));
        break;
    case HT_HOLDER_DEFAULT:
        put_variable(spelling, "default `", holding, ht_copy_text("`"));
        break;
    case HT_HOLDER_CONTEXT_VARIABLE:
        put_variable(spelling, "context variable `", holding, ht_copy_text("`"));
        break;
    default:
        open_expression(spelling, "", words[holding->kind] ? words[holding->kind] : short_type(spelling, holding),
                        NULL);
    }
}

static bool continues_expression(const struct ht_holding *holding) {
    return holding->kind == HT_HOLDER_ATTRIBUTE || holding->kind == HT_HOLDER_ITEM || holding->kind == HT_HOLDER_KEY ||
           holding->kind == HT_HOLDER_THREAD_LOCAL;
}

static bool has_type(const struct spelling *spelling, const struct ht_holding *holding, const char *type) {
    return strcmp(text_of(spelling, holding->type), type) == 0;
}

// The arrow before `next` says as much as this step would.
static bool goes_without_saying(const struct spelling *spelling, const struct ht_holding *holding,
                                const struct ht_holding *next) {
    if (!holding->parent || !next || continues_expression(next))
        return false;
    return holding->kind == HT_HOLDER_WITHIN ||
           (holding->kind == HT_HOLDER_ATTRIBUTE && has_type(spelling, holding, "frame") &&
            spelling->holdings->all.items[holding->parent].kind != HT_HOLDER_MODULE);
}

// `steps` run from the end of the path to its start.
static char *spell(const struct ht_holdings *holdings, const uint32_t *steps, size_t count) {
    struct spelling spelling = {holdings};
    while (count--) {
        const struct ht_holding *holding = &holdings->all.items[steps[count]];
        const struct ht_holding *next = count ? &holdings->all.items[steps[count - 1]] : NULL;
        if (goes_without_saying(&spelling, holding, next))
            continue;
        put_step(&spelling, holding, !next);
        if (holding->repeats && next && next->kind == HT_HOLDER_ATTRIBUTE && holding->kind != HT_HOLDER_WITHIN &&
            !has_type(&spelling, next, "frame") && !has_type(&spelling, holding, "type"))
            open_expression(&spelling, "", short_type(&spelling, holding), NULL);
    }
    close_expression(&spelling);
    ht_vector_push(&spelling.text, 0);
    return (char *)spelling.text.items;
}

// What is shared goes by its first sharer, and a path ends at an array. A path that runs through a library to a local
// of the user's starts there.
static char *path_of(const struct ht_holdings *holdings, uint32_t id) {
    ht_auto_vector ht_ids steps = {0};
    size_t own_count = 0;
    for (const struct ht_holding *holding; id; id = holding->sharers[0] ? holding->sharers[0] : holding->parent) {
        holding = &holdings->all.items[id];
        if (holding->kind != HT_HOLDER_SHARED && ht_holding_is_array(holdings, holding))
            steps.count = own_count = 0;
        if (holding->kind != HT_HOLDER_SHARED)
            ht_vector_push(&steps, id);
        own_count = ht_holding_is_own(holdings, holding) ? steps.count : own_count;
    }
    if (!own_count || own_count == steps.count)
        return spell(holdings, steps.items, steps.count);
    ht_auto_free char *own = spell(holdings, steps.items, own_count);
    while (own_count + 1 < steps.count && holdings->all.items[steps.items[own_count]].kind == HT_HOLDER_WITHIN)
        own_count++;
    ht_auto_free char *outer = spell(holdings, steps.items + own_count, steps.count - own_count);
    return ht_format("%s (under %s)", own, outer);
}

static void append(char **name, const char *joint, const char *more) {
    char *longer = ht_format("%s%s%s", *name, joint, more);
    free(*name);
    *name = longer;
}

// The sharers that matter are the outermost: without them, those further down would go too.
static const struct ht_holding *shared_step(const struct ht_holdings *holdings, const struct ht_holder_row *row) {
    const struct ht_holding *head = &holdings->all.items[row->head], *shared = &holdings->all.items[0];
    if (head->kind == HT_HOLDER_WITHIN && holdings->all.items[head->parent].kind == HT_HOLDER_SHARED)
        return &holdings->all.items[head->parent];
    for (uint32_t id = row->tail; id >= row->head; id = holdings->all.items[id].parent)
        shared = holdings->all.items[id].kind == HT_HOLDER_SHARED ? &holdings->all.items[id] : shared;
    return shared;
}

struct sharers {
    uint32_t ids[HT_MOST_SHARERS];
    size_t count;
    bool has_more;
};

static void add_sharers(struct sharers *sharers, const struct ht_holding *shared, size_t first) {
    sharers->has_more |= shared->has_more_sharers;
    for (size_t i = first; i < HT_MOST_SHARERS && shared->sharers[i]; i++) {
        bool is_new = true;
        for (size_t known = 0; known < sharers->count; known++)
            is_new &= sharers->ids[known] != shared->sharers[i];
        if (is_new && sharers->count < HT_MOST_SHARERS)
            sharers->ids[sharers->count++] = shared->sharers[i];
        else
            sharers->has_more |= is_new;
    }
}

static bool is_under(const struct ht_holdings *holdings, uint32_t id, uint32_t above) {
    while (id > above)
        id = holdings->all.items[id].parent;
    return id == above;
}

// A sharer's path may run through something that is shared in turn, whose other sharers then hold the row too.
static struct sharers sharers_of(const struct ht_holdings *holdings, const struct ht_holder_row *row) {
    const struct ht_holding *shared = shared_step(holdings, row);
    struct sharers sharers = {0};
    add_sharers(&sharers, shared, 0);
    for (size_t i = 0; i < sharers.count; i++) {
        for (uint32_t id = sharers.ids[i]; !is_under(holdings, shared->parent, id);) {
            const struct ht_holding *step = &holdings->all.items[id];
            add_sharers(&sharers, step, 1);
            id = step->sharers[0] ? step->sharers[0] : step->parent;
        }
    }
    return sharers;
}

char *ht_holder_row_sharer(const struct ht_holder_cut *cut, const struct ht_holder_row *row, size_t index) {
    struct sharers sharers = sharers_of(&cut->holdings, row);
    return index < sharers.count ? path_of(&cut->holdings, sharers.ids[index]) : NULL;
}

char *ht_holder_row_name(const struct ht_holder_cut *cut, const struct ht_holder_row *row) {
    struct sharers sharers = sharers_of(&cut->holdings, row);
    char *name = path_of(&cut->holdings, row->tail);
    append(&name, "", row->is_rest ? " (the rest)" : "");
    // An argument on its way through a library is a local of every frame.
    size_t named = 1;
    for (; named < sharers.count && strlen(name) < LONG_NAME_BYTES; named++) {
        ht_auto_free char *other = path_of(&cut->holdings, sharers.ids[named]);
        append(&name, " and ", other);
    }
    append(&name, "", sharers.has_more || named < sharers.count ? " and others" : "");
    return name;
}

void ht_spell_arrows(char *name, struct ht_terminal terminal) {
    for (char *arrow = strstr(name, ARROW); terminal.is_ascii && arrow; arrow = strstr(arrow, ARROW)) {
        memmove(arrow + 2, arrow + strlen(ARROW), strlen(arrow + strlen(ARROW)) + 1);
        arrow[0] = '-';
        arrow[1] = '>';
    }
}

const char *ht_held_type_name(const struct ht_holdings *holdings, const struct ht_held_type *type) {
    return type->name ? ht_holdings_text(holdings, type->name) : "[native block]";
}

char *ht_held_type_label(const struct ht_holdings *holdings, const struct ht_held_type *type) {
    return ht_format("%s%s%s%s%s", ht_held_type_name(holdings, type), type->dtype ? " " : "",
                     ht_holdings_text(holdings, type->dtype), type->shape ? " " : "",
                     ht_holdings_text(holdings, type->shape));
}
