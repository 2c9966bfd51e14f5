#include "agent/objects/folding.h"

#include "agent/objects/address_space.h"
#include "agent/objects/half_made.h"
#include "agent/objects/ndarray.h"
#include "agent/objects/references.h"
#include "agent/objects/shapes.h"
#include "agent/objects/sizes.h"

enum {
    MOST_NESTING = 32,      // Of calls. Deeper objects wait in `deep`.
    RECURSIVE_DEPTH = 12,   // From this depth on, a group joins an ancestor with its label and type.
    MOST_ANCESTORS = 256,   // That are searched for one.
    WIDE_EDGES = 32,        // A group with this many edges to shared objects is wide.
    MOST_REFERRERS = 8,     // Of an object that waits for the rest of them.
    MOST_LISTS = 1 << 18,   // Of referrers.
    POPULAR_REFERENCES = 64 // A small string or number with this many is a constant, which no referrer holds.
};

#define NO_GROUP UINT32_MAX
#define WAITING (1u << 31) // In a cell, with the index of a list of referrers.

// The objects that hang from one shared object are grouped together, and the groups are written before the next one.
struct group {
    uint32_t node, parent, label, type;
    uint32_t depth, shared_edges;
    uint32_t table_type; // That of the DataFrame or Series that it is, or is a part of.
    uint64_t count, bytes;
};

// Finds a group by its source (a node, or WAITING and a list), label and type. Entries of an earlier round are empty.
struct child {
    uint32_t source, label, type, group, round;
};

// The references seen so far to a waiting object. Objects with the same referrers share one list.
struct referrer {
    uint32_t node, label, previous, count;
};

struct visit {
    const void *object;
    uint32_t group_or_node;
    struct ht_reference reference;
};

static struct {
    HT_SCRATCH_ARRAY(struct group) groups;
    struct child *children;
    unsigned child_bits, nesting;
    uint32_t round, child_count;
    bool may_meet_half_made;

    HT_SCRATCH_ARRAY(const void *) shared;      // Objects with a node and unread references, plus their role.
    HT_SCRATCH_ARRAY(struct visit) deep;        // By group.
    HT_SCRATCH_ARRAY(struct visit) incidentals; // By the referrer's node.
    HT_SCRATCH_ARRAY(const void *) waiting;
    HT_SCRATCH_ARRAY(struct referrer) referrers; // Counted from 1.
    struct ht_scratch_map lists;                 // From a list and one more referrer.
    HT_SCRATCH_ARRAY(struct ht_opaque) opaque;
} fold = {.round = 1};

_Static_assert(HT_ROLE_COUNT <= sizeof(void *), "a role fits in an object's address");

static struct child *find_child(uint32_t source, uint32_t label, uint32_t type) {
    size_t at = ht_hash_word(ht_pair(source, label) + ht_hash_word(type)) >> (64 - fold.child_bits);
    for (;; at = (at + 1) & (((size_t)1 << fold.child_bits) - 1)) {
        struct child *child = &fold.children[at];
        if (child->round != fold.round || (child->source == source && child->label == label && child->type == type))
            return child;
    }
}

static void grow_children(void) {
    enum { FIRST_BITS = 14 };
    struct child *old = fold.children;
    size_t old_count = old ? (size_t)1 << fold.child_bits : 0;
    fold.child_bits = old ? fold.child_bits + 1 : FIRST_BITS;
    fold.children = ht_scratch_take(sizeof *old << fold.child_bits);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].round == fold.round)
            *find_child(old[i].source, old[i].label, old[i].type) = old[i];
    ht_scratch_unmap(old, old_count * sizeof *old);
}

static void add_child(struct child child) {
    if (++fold.child_count >= (1u << fold.child_bits) / 2)
        grow_children();
    child.round = fold.round;
    *find_child(child.source, child.label, child.type) = child;
}

static uint32_t add_group(uint32_t node, uint32_t parent, uint32_t label, uint32_t type) {
    struct group group = {node, parent, label, type};
    if (parent != NO_GROUP) {
        group.depth = fold.groups.items[parent].depth + 1;
        group.table_type = fold.groups.items[parent].table_type;
    }
    ht_scratch_push(fold.groups) = group;
    return (uint32_t)fold.groups.count - 1;
}

// Keeps the groups of a chain or a tree few: `head.next.next` is `head.next`. Nested containers are told apart longer.
static uint32_t like_ancestor(uint32_t parent, uint32_t label, uint32_t type) {
    const struct group *groups = fold.groups.items;
    bool is_link = label && label != ht_bare_labels[HT_LABEL_ITEM] && label != ht_bare_labels[HT_LABEL_KEY];
    unsigned left = groups[parent].depth >= RECURSIVE_DEPTH ? MOST_ANCESTORS : is_link;
    for (uint32_t group = parent; left-- && groups[group].depth; group = groups[group].parent)
        if (groups[group].label == label && groups[group].type == type)
            return group;
    return NO_GROUP;
}

HT_INLINE uint32_t group_under(uint32_t parent, uint32_t label, uint32_t type) {
    uint32_t source = fold.groups.items[parent].node;
    const struct child *child = find_child(source, label, type);
    if (ht_likely(child->round == fold.round))
        return child->group;
    uint32_t group = like_ancestor(parent, label, type);
    if (group == NO_GROUP) {
        group = add_group(ht_graph_new_node(), parent, label, type);
        ht_graph_edge(source, fold.groups.items[group].node, label);
    }
    add_child((struct child){source, label, type, group});
    return group;
}

static void add_edges_from(uint32_t list, uint32_t node) {
    for (; list; list = fold.referrers.items[list - 1].previous)
        ht_graph_edge(fold.referrers.items[list - 1].node, node, fold.referrers.items[list - 1].label);
}

static uint32_t group_of_list(uint32_t list, uint32_t type) {
    const struct child *child = find_child(WAITING | list, 0, type);
    if (child->round == fold.round)
        return child->group;
    uint32_t group = add_group(ht_graph_new_node(), NO_GROUP, 0, type);
    add_edges_from(list, fold.groups.items[group].node);
    add_child((struct child){WAITING | list, 0, type, group});
    return group;
}

static void defer(uint32_t from, const void *object, struct ht_marks marks, struct ht_reference reference) {
    if (ht_has_mark(marks, HT_MARK_REACHED) || ht_has_mark(marks, HT_MARK_QUEUED))
        return;
    ht_set_mark(marks, HT_MARK_QUEUED);
    reference.is_incidental = false;
    ht_scratch_push(fold.incidentals) = (struct visit){object, from, reference};
}

static bool may_have_pointers(const void *object, const struct ht_type *type) {
    for (size_t at = type->opaque_offset; at + sizeof(void *) <= type->basic_size; at += sizeof(void *))
        if (ht_can_read(ht_python_field(uintptr_t, object, at), 1))
            return true;
    return false;
}

// Returns the object's bytes.
HT_INLINE uint64_t take_object(const void *object, struct ht_type *type, uint32_t node, uint32_t type_id) {
    ht_graph_note_progress();
    if (ht_unlikely(!type->is_followed)) {
        type->is_followed = true;
        defer(node, type->object, ht_marks_of(type->object),
              (struct ht_reference){ht_named_label(HT_LABEL_ATTRIBUTE, "__class__")});
    }
    if (type->opaque_offset && may_have_pointers(object, type))
        ht_scratch_push(fold.opaque) = (struct ht_opaque){object, node, type_id};
    return ht_object_bytes(object, type, node);
}

// The data of the arrays that a table alone holds counts for the table's type, which has the shape that its user knows.
static void add_to_table(uint32_t index, const void *object, const struct ht_type *type) {
    struct group *group = &fold.groups.items[index];
    if (ht_is_table(type))
        group->table_type = group->type;
    if (type->kind != HT_KIND_NDARRAY || !group->table_type)
        return;
    struct ht_ndarray_data data = ht_ndarray_data(object);
    index = group_under(index, 0, group->table_type);
    fold.groups.items[index].bytes += ht_claim_block(fold.groups.items[index].node, (uintptr_t)data.start, data.size);
}

static ht_reference_visitor follow_reference;

// NOLINTBEGIN(misc-no-recursion): MOST_NESTING bounds it.
HT_INLINE void add_to_group(uint32_t index, const void *object, struct ht_type *type, enum ht_role role) {
    if (ht_unlikely(type->shape_reader != HT_NO_SHAPE))
        add_to_table(index, object, type);
    struct group *group = &fold.groups.items[index];
    group->count++;
    group->bytes += take_object(object, type, group->node, group->type);
    if (type->is_leaf)
        return;
    if (fold.nesting == MOST_NESTING) {
        ht_scratch_push(fold.deep) = (struct visit){object, index, {.role = (uint8_t)role}};
        return;
    }
    fold.nesting++;
    ht_each_reference(object, type, role, follow_reference, index);
    fold.nesting--;
}

// Gives an object that has not been reached a node of its own.
static uint32_t single_out(const void *object, struct ht_type *type, struct ht_marks marks, enum ht_role role) {
    uint32_t node = ht_graph_new_node(), cell = ht_cell(marks);
    add_edges_from(cell & WAITING ? cell & ~WAITING : 0, node);
    ht_set_mark(marks, HT_MARK_REACHED);
    ht_set_cell(marks, node);
    if (type->is_leaf) {
        uint32_t id = ht_graph_type_of(object, type);
        ht_graph_add(node, id, 1, take_object(object, type, node, id));
    } else {
        ht_scratch_push(fold.shared) = (const char *)object + role;
    }
    return node;
}

// The list with one more referrer, or 0 if the object is not to wait. Only wide groups make lists, which keeps them
// few.
static uint32_t longer_list(uint32_t list, struct group *from, uint32_t label) {
    if (from->shared_edges < WIDE_EDGES) {
        from->shared_edges++;
        return 0;
    }
    uint64_t key = ht_scratch_key(ht_pair(from->node, label), list);
    uint32_t longer = (uint32_t)ht_scratch_get(&fold.lists, key);
    if (longer || fold.referrers.count == MOST_LISTS)
        return longer;
    uint32_t count = list ? fold.referrers.items[list - 1].count + 1 : 1;
    ht_scratch_push(fold.referrers) = (struct referrer){from->node, label, list, count};
    ht_scratch_put(&fold.lists, key, fold.referrers.count);
    return (uint32_t)fold.referrers.count;
}

static void reach_shared(uint32_t from, const void *object, struct ht_type *type, struct ht_marks marks,
                         struct ht_reference reference) {
    struct group *group = &fold.groups.items[from];
    uint32_t references = ht_reference_count(object), cell = ht_cell(marks), old = cell & WAITING ? cell & ~WAITING : 0;
    uint32_t list = references <= MOST_REFERRERS && !reference.role ? longer_list(old, group, reference.label) : 0;
    if (!list) {
        ht_graph_edge(group->node, single_out(object, type, marks, reference.role), reference.label);
    } else if (fold.referrers.items[list - 1].count < references) {
        ht_set_cell(marks, WAITING | list);
        if (!old)
            ht_scratch_push(fold.waiting) = object;
    } else {
        ht_set_mark(marks, HT_MARK_REACHED);
        ht_set_cell(marks, 0);
        add_to_group(group_of_list(list, ht_graph_type_of(object, type)), object, type, HT_ROLE_PLAIN);
    }
}

HT_INLINE bool is_constant(const void *object, const struct ht_type *type, uint32_t references) {
    enum { SMALL_LENGTH = 256 };
    return references >= POPULAR_REFERENCES && type->is_leaf &&
           ((type->kind != HT_KIND_STRING && type->kind != HT_KIND_BYTES) ? !type->opaque_offset
                                                                          : ht_length(object) < SMALL_LENGTH);
}

static void follow_reference(uint32_t from, const void *object, struct ht_reference reference) {
    struct ht_type *type = ht_type_of(object);
    struct ht_marks marks = ht_marks_at(ht_start_of(object, type));
    uint32_t references = ht_reference_count(object);
    if (reference.is_incidental || is_constant(object, type, references)) {
        defer(fold.groups.items[from].node, object, marks, reference);
    } else if (ht_has_mark(marks, HT_MARK_REACHED)) {
        ht_graph_edge(fold.groups.items[from].node, ht_cell(marks), reference.label);
    } else if (references == 1) {
        ht_set_mark(marks, HT_MARK_REACHED);
        add_to_group(group_under(from, reference.label, ht_graph_type_of(object, type)), object, type, reference.role);
    } else {
        reach_shared(from, object, type, marks, reference);
    }
}
// NOLINTEND(misc-no-recursion)

static const void *object_of(const void *entry) {
    return (const char *)entry - (uintptr_t)entry % sizeof(void *);
}

static void fill_first_group(const void *entry) {
    const void *object = object_of(entry);
    struct ht_type *type = ht_type_of(object);
    fold.groups.items[0].type = ht_graph_type_of(object, type);
    add_to_group(0, object, type, (enum ht_role)((uintptr_t)entry % sizeof(void *)));
}

static void read_shared(const void *entry) {
    add_group(ht_cell(ht_marks_of(object_of(entry))), NO_GROUP, 0, ht_type_of(object_of(entry))->id);
    if (fold.may_meet_half_made)
        ht_try_reading(fill_first_group, entry);
    else
        fill_first_group(entry);
    fold.nesting = 0;
    while (fold.deep.count) {
        struct visit visit = fold.deep.items[--fold.deep.count];
        ht_each_reference(visit.object, ht_type_of(visit.object), visit.reference.role, follow_reference,
                          visit.group_or_node);
    }
    for (const struct group *group = fold.groups.items; group < fold.groups.items + fold.groups.count; group++)
        ht_graph_add(group->node, group->type, group->count, group->bytes);
    fold.groups.count = fold.child_count = 0;
    fold.round++;
}

void ht_fold_hold(uint32_t from, const void *object, struct ht_reference reference) {
    if (!object)
        return;
    struct ht_marks marks = ht_marks_of(object);
    if (reference.is_incidental)
        defer(from, object, marks, reference);
    else if (ht_has_mark(marks, HT_MARK_REACHED))
        ht_graph_edge(from, ht_cell(marks), reference.label);
    else
        ht_graph_edge(from, single_out(object, ht_type_of(object), marks, reference.role), reference.label);
}

void ht_fold_follow(void) {
    if (!fold.children)
        grow_children();
    // An object that still waits when nothing else is left has a referrer that only it leads to, or one that is unseen.
    for (size_t waited = 0, followed = 0;;) {
        if (fold.shared.count) {
            read_shared(fold.shared.items[--fold.shared.count]);
        } else if (waited < fold.waiting.count) {
            const void *object = fold.waiting.items[waited++];
            if (!ht_is_reached(object))
                single_out(object, ht_type_of(object), ht_marks_of(object), HT_ROLE_PLAIN);
        } else if (followed < fold.incidentals.count) {
            struct visit visit = fold.incidentals.items[followed++];
            if (!ht_is_reached(visit.object))
                ht_fold_hold(visit.group_or_node, visit.object, visit.reference);
        } else {
            break;
        }
    }
    fold.waiting.count = fold.incidentals.count = 0;
}

void ht_fold_end_sure_references(void) {
    fold.may_meet_half_made = true;
}

bool ht_fold_is_nested(void) {
    return fold.nesting > 1;
}

bool ht_fold_take_opaque(struct ht_opaque *opaque) {
    if (!fold.opaque.count)
        return false;
    *opaque = fold.opaque.items[--fold.opaque.count];
    return true;
}
