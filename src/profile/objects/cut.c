#include "profile/objects/cut.h"

#include "base/hash.h"
#include "profile/profile.h"

#define MOST_OF_A_ROW 0.8
#define WORTH_A_ROW 0.01 // Of the snapshot.

// The first holding is that of the small holders. Its row takes whatever is under no head.
enum { SMALL_HOLDING = 1 };

struct branch {
    double weight;     // Of the holding and all under it. In a difference, rises and falls both add to it.
    double row_weight; // The part of that which is in the holding's row.
    uint32_t heaviest; // The child with the most `row_weight`.
    bool is_own;       // Its path starts from a name of the user's.
    bool leads_to_own;
    bool is_many; // It stands for the items of a collection, or for something of each.
    bool is_head, has_heads_under;
};

static double size_of(int64_t bytes) {
    return fabs((double)bytes);
}

// A list or a tree is a collection too. An object that merely has another of its type is not.
static bool is_linked(const struct ht_holding *holding) {
    enum { LEAST_LINKS = 100 };
    return holding->repeats &&
           ht_max(ht_plus(holding->own.count, holding->own.old_count), holding->own.old_count) >= LEAST_LINKS;
}

// The caller frees them.
static struct branch *weigh(const struct ht_holdings *holdings) {
    struct branch *branches = ht_new(struct branch, holdings->all.count);
    for (size_t id = 1; id < holdings->all.count; id++) {
        const struct ht_holding *holding = &holdings->all.items[id];
        const struct branch *above = &branches[holding->sharers[0] ? holding->sharers[0] : holding->parent];
        branches[id].leads_to_own = ht_holding_is_own(holdings, holding);
        branches[id].is_own = above->is_own || branches[id].leads_to_own;
        branches[id].is_many = above->is_many || is_linked(&holdings->all.items[holding->parent]) ||
                               holding->kind == HT_HOLDER_ITEM || holding->kind == HT_HOLDER_KEY ||
                               (holding->kind == HT_HOLDER_ATTRIBUTE && !holding->name);
    }
    for (size_t id = holdings->all.count - 1; id; id--) {
        struct branch *parent = &branches[holdings->all.items[id].parent];
        branches[id].weight += size_of(holdings->all.items[id].own.bytes);
        parent->weight += branches[id].weight;
        parent->leads_to_own |= branches[id].leads_to_own;
    }
    return branches;
}

// Whether nobody would drop the holding itself to free what is under it.
static bool is_namespace(const struct ht_holdings *holdings, const struct branch *branches, uint32_t id) {
    const struct ht_holding *holding = &holdings->all.items[id];
    if (holding->kind == HT_HOLDER_WITHIN && holding->parent)
        holding = &holdings->all.items[holding->parent];
    if (holding->kind != HT_HOLDER_SHARED)
        return holding->kind == HT_HOLDER_MODULE || holding->kind == HT_HOLDER_THREAD;
    const char *type = ht_holdings_text(holdings, holding->type);
    bool is_common = holding->has_more_sharers || strcmp(type, "type") == 0 || strcmp(type, "function") == 0;
    for (size_t i = 0; i < HT_MOST_SHARERS; i++)
        is_common |= holding->sharers[i] && !branches[holding->sharers[i]].is_own;
    return is_common;
}

static bool is_marked(const struct ht_holdings *holdings, const struct ht_holding *holding) {
    for (size_t i = 0; i < HT_MOST_SHARERS; i++) {
        uint32_t variable = holdings->all.items[holding->sharers[i]].parent;
        if (strcmp(ht_holdings_text(holdings, holdings->all.items[variable].name), HT_MARKED_NAME) == 0)
            return true;
    }
    return false;
}

// The code and tables of hundreds of modules are one row, with the holders that were too small to keep.
static bool is_background(const struct ht_holdings *holdings, const struct branch *branches, uint32_t id) {
    const struct ht_holding *holding = &holdings->all.items[id];
    unsigned kind = holdings->all.items[holding->sharers[0] ? holding->sharers[0] : id].kind;
    double least = ht_max(WORTH_A_ROW * branches[0].weight, holdings->is_difference ? 0 : (double)HT_MIB);
    bool is_native = kind == HT_HOLDER_NATIVE_GLOBAL || kind == HT_HOLDER_NATIVE_STACK;
    bool is_own = (branches[id].is_own || branches[id].leads_to_own) && !holding->has_more_sharers;
    return !holding->parent && kind != HT_HOLDER_SMALL && kind < HT_HOLDER_GARBAGE && branches[id].weight < least &&
           !is_own && !(is_native && !holdings->has_python) && !is_marked(holdings, holding);
}

static bool starts_row(const struct ht_holdings *holdings, const struct branch *branches, uint32_t id) {
    const struct ht_holding *holding = &holdings->all.items[id], *parent = &holdings->all.items[holding->parent];
    const struct branch *branch = &branches[id], *above = &branches[holding->parent];
    if (!holding->parent || (parent->kind == HT_HOLDER_MODULE && above->is_own))
        return true;
    if (holding->kind == HT_HOLDER_CYCLE || branch->weight < WORTH_A_ROW * branches[0].weight ||
        ht_holding_is_array(holdings, parent))
        return false;
    // A library's collection, such as that of an event loop's tasks, is not the user's to bound.
    if (branch->is_many && (above->is_own || !branch->leads_to_own))
        return false;
    return is_namespace(holdings, branches, holding->parent) || branch->weight < MOST_OF_A_ROW * above->weight;
}

static void mark_heads(const struct ht_holdings *holdings, struct branch *branches) {
    ht_auto_free bool *is_inside = ht_new(bool, holdings->all.count);
    for (uint32_t id = 1; id < holdings->all.count; id++) {
        uint32_t parent = holdings->all.items[id].parent;
        is_inside[id] = is_inside[parent] || (parent && ht_holding_is_array(holdings, &holdings->all.items[parent]));
        is_inside[id] |= id != SMALL_HOLDING && is_background(holdings, branches, id);
        branches[id].is_head = !is_inside[id] && starts_row(holdings, branches, id);
    }
    for (uint32_t id = (uint32_t)holdings->all.count - 1; id; id--) {
        struct branch *branch = &branches[id], *parent = &branches[holdings->all.items[id].parent];
        branch->row_weight += size_of(holdings->all.items[id].own.bytes);
        parent->has_heads_under |= branch->is_head || branch->has_heads_under;
        if (branch->is_head)
            continue;
        parent->row_weight += branch->row_weight;
        if (!parent->heaviest || branch->row_weight >= branches[parent->heaviest].row_weight)
            parent->heaviest = id;
    }
}

static uint32_t tail_of(const struct ht_holdings *holdings, const struct branch *branches, uint32_t head) {
    uint32_t tail = head;
    for (uint32_t at = head; !ht_holding_is_array(holdings, &holdings->all.items[at]);) {
        at = branches[at].heaviest;
        if (!at || branches[at].row_weight < MOST_OF_A_ROW * branches[head].row_weight)
            break;
        unsigned kind = holdings->all.items[at].kind;
        tail = kind == HT_HOLDER_WITHIN || kind == HT_HOLDER_CYCLE ? tail : at;
    }
    return tail;
}

static int by_row_size(const void *a, const void *b) {
    const struct ht_holder_row *first = a, *second = b;
    int order = ht_order(size_of(second->held.bytes), size_of(first->held.bytes));
    return order ? order : ht_order(first->head, second->head);
}

static void add_rows(struct ht_holder_cut *cut, const struct branch *branches) {
    const struct ht_holdings *holdings = &cut->holdings;
    uint32_t *indexes = cut->row_indexes = ht_new(uint32_t, holdings->all.count + SMALL_HOLDING);
    for (uint32_t id = 1; id < holdings->all.count; id++) {
        indexes[id] = indexes[holdings->all.items[id].parent];
        if (branches[id].is_head) {
            uint32_t tail = tail_of(holdings, branches, id);
            indexes[id] =
                (uint32_t)ht_vector_push(&cut->rows, (struct ht_holder_row){id, tail, branches[tail].has_heads_under});
        }
        ht_held_add(&cut->rows.items[indexes[id]].held, holdings->all.items[id].own);
        ht_held_add(&cut->total, holdings->all.items[id].own);
    }
    ht_vector_sort(&cut->rows, by_row_size);
    for (uint32_t index = 0; index < cut->rows.count; index++)
        indexes[cut->rows.items[index].head] = index;
    indexes[0] = indexes[SMALL_HOLDING];
    for (size_t id = 1; id < holdings->all.count; id++)
        indexes[id] = branches[id].is_head ? indexes[id] : indexes[holdings->all.items[id].parent];
}

static void add_type(ht_held_types *types, struct ht_map *numbers, uint64_t list, const struct ht_held_type *type) {
    uint64_t key[] = {list, type->name, type->dtype, type->shape};
    uint32_t *number = ht_map_insert(numbers, ht_hash_bytes(key, sizeof key));
    if (*number && *number <= types->count)
        ht_held_add(&types->items[*number - 1].held, type->held);
    else
        *number = (uint32_t)ht_vector_push(types, *type) + 1;
}

static int by_type_size(const void *a, const void *b) {
    const struct ht_held_type *first = a, *second = b;
    int order = ht_order(size_of(second->held.bytes), size_of(first->held.bytes));
    return order ? order : ht_order(ht_pair(first->name, first->shape), ht_pair(second->name, second->shape));
}

// In a difference, drops the types that have not changed.
static void order_types(ht_held_types *types) {
    size_t kept = 0;
    ht_vector_each (type, types)
        if (type->held.bytes || type->held.count)
            types->items[kept++] = *type;
    types->count = kept;
    ht_vector_sort(types, by_type_size);
}

static void add_types(struct ht_holder_cut *cut) {
    enum { ALL, CYCLES, FIRST_ROW };
    ht_auto_map struct ht_map numbers = {0};
    ht_vector_each (type, &cut->holdings.types) {
        uint64_t index = cut->row_indexes[type->holding];
        if (!type->holding)
            add_type(&cut->types, &numbers, ALL, type);
        else
            add_type(&cut->rows.items[index].types, &numbers, FIRST_ROW + index, type);
        if (cut->holdings.all.items[type->holding].kind == HT_HOLDER_CYCLE)
            add_type(&cut->cycle_types, &numbers, CYCLES, type);
    }
    order_types(&cut->types);
    order_types(&cut->cycle_types);
    ht_vector_each (row, &cut->rows)
        order_types(&row->types);
}

static int by_line_size(const void *a, const void *b) {
    const struct ht_held_line *first = a, *second = b;
    int order = ht_order(size_of(second->bytes), size_of(first->bytes));
    return order ? order : ht_order(first->place, second->place);
}

// Samples are estimates, and a row's size is not. So its lines may not add up to more.
static void fit_lines(struct ht_holder_row *row) {
    double sum = 0;
    ht_vector_each (line, &row->lines)
        sum += (double)line->bytes;
    ht_vector_each (line, &row->lines)
        if (fabs(sum) > size_of(row->held.bytes))
            line->bytes = ht_whole(trunc((double)line->bytes * size_of(row->held.bytes) / fabs(sum)));
    ht_vector_sort(&row->lines, by_line_size);
}

static void add_lines(struct ht_holder_cut *cut) {
    struct ht_dictionary *texts = &cut->holdings.texts;
    ht_auto_map struct ht_map numbers = {0};
    ht_vector_each (stack, &cut->holdings.stacks) {
        struct ht_held_line line = {&stack->stacks->places, ht_stack_owner(stack->stacks, stack->node), stack->bytes};
        const struct ht_place *place = ht_place_at(line.places, line.place);
        uint32_t function = ht_dictionary_add(texts, ht_places_name(line.places, place->function));
        uint32_t file = ht_dictionary_add(texts, ht_place_path(line.places, place));
        uint32_t key[] = {cut->row_indexes[stack->holding], function, file, place->line, place->address};
        struct ht_holder_row *row = &cut->rows.items[key[0]];
        uint32_t *number = ht_map_insert(&numbers, ht_hash_bytes(key, sizeof key));
        if (*number && *number <= row->lines.count)
            row->lines.items[*number - 1].bytes = ht_plus(row->lines.items[*number - 1].bytes, line.bytes);
        else
            *number = (uint32_t)ht_vector_push(&row->lines, line) + 1;
    }
    ht_vector_each (row, &cut->rows)
        fit_lines(row);
}

void ht_holder_cut_init(struct ht_holder_cut *cut, struct ht_snapshot_source source, struct ht_snapshot_source old) {
    *cut = (struct ht_holder_cut){0};
    ht_holdings_init(&cut->holdings, source, old);
    ht_auto_free struct branch *branches = weigh(&cut->holdings);
    mark_heads(&cut->holdings, branches);
    add_rows(cut, branches);
    add_types(cut);
    add_lines(cut);
}

void ht_holder_rows_free(ht_holder_rows *rows) {
    ht_vector_each (row, rows)
        ht_vectors_free(&row->types, &row->lines);
    ht_vector_free(rows);
}

bool ht_holder_row_has(const struct ht_holder_cut *cut, const struct ht_holder_row *row, uint32_t holding) {
    uint32_t index = cut->row_indexes[row->head];
    if (!holding || cut->row_indexes[holding] != index)
        return false;
    while (holding > row->head)
        holding = cut->holdings.all.items[holding].parent;
    return holding == row->head || cut->rows.items[index].head == row->head;
}

static void describe_part(const struct ht_holder_cut *cut, struct ht_holder_row *part) {
    ht_auto_map struct ht_map types = {0}, lines = {0};
    ht_vector_each (type, &cut->holdings.types)
        if (ht_holder_row_has(cut, part, type->holding))
            add_type(&part->types, &types, 0, type);
    order_types(&part->types);
    ht_vector_each (stack, &cut->holdings.stacks) {
        if (!ht_holder_row_has(cut, part, stack->holding))
            continue;
        struct ht_held_line line = {&stack->stacks->places, ht_stack_owner(stack->stacks, stack->node)};
        uint32_t *number = ht_map_insert(&lines, line.place);
        *number = *number ? *number : (uint32_t)ht_vector_push(&part->lines, line) + 1;
        part->lines.items[*number - 1].bytes = ht_plus(part->lines.items[*number - 1].bytes, stack->bytes);
    }
    fit_lines(part);
}

ht_holder_rows ht_holder_parts(const struct ht_holder_cut *cut, const struct ht_holder_row *row) {
    enum { MOST_PARTS = 8 };
    const struct ht_holdings *holdings = &cut->holdings;
    ht_holder_rows parts = {0};
    if (ht_holding_is_array(holdings, &holdings->all.items[row->tail]))
        return parts;
    ht_auto_free struct ht_held *sums = ht_new(struct ht_held, holdings->all.count);
    ht_auto_free struct branch *branches = ht_new(struct branch, holdings->all.count);
    for (uint32_t id = (uint32_t)holdings->all.count - 1; id > row->tail; id--) {
        uint32_t parent = holdings->all.items[id].parent;
        if (cut->row_indexes[id] != cut->row_indexes[row->head])
            continue;
        ht_held_add(&sums[id], holdings->all.items[id].own);
        ht_held_add(&sums[parent], sums[id]);
        branches[id].row_weight = size_of(sums[id].bytes);
        if (branches[id].row_weight >= branches[branches[parent].heaviest].row_weight)
            branches[parent].heaviest = id;
        if (parent == row->tail && branches[id].row_weight >= WORTH_A_ROW * size_of(row->held.bytes))
            ht_vector_push(&parts, (struct ht_holder_row){id, tail_of(holdings, branches, id), .held = sums[id]});
    }
    ht_vector_sort(&parts, by_row_size);
    parts.count = ht_min(parts.count, (size_t)MOST_PARTS);
    ht_vector_each (part, &parts)
        describe_part(cut, part);
    return parts;
}

void ht_holder_cut_deinit(struct ht_holder_cut *cut) {
    ht_holder_rows_free(&cut->rows);
    ht_vector_free(&cut->types);
    ht_vector_free(&cut->cycle_types);
    free(cut->row_indexes);
    ht_holdings_deinit(&cut->holdings);
}

const struct ht_holder_row *ht_holder_row_of_kind(const struct ht_holder_cut *cut, enum ht_holder_kind kind) {
    static const struct ht_holder_row empty;
    ht_vector_each (row, &cut->rows)
        if (ht_holder_row_kind(cut, row) == kind)
            return row;
    return &empty;
}

int64_t *ht_held_of_stacks(const struct ht_holder_cut *cut, const bool *is_wanted) {
    int64_t *bytes = ht_new(int64_t, cut->rows.count + 1);
    ht_vector_each (stack, &cut->holdings.stacks) {
        uint32_t index = cut->row_indexes[stack->holding];
        if (is_wanted[stack->node])
            bytes[index] = ht_min(ht_plus(bytes[index], stack->bytes), cut->rows.items[index].held.bytes);
    }
    return bytes;
}
