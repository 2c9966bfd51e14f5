#include "agent/objects/native_heap.h"

#include "agent/objects/address_space.h"
#include "agent/objects/native_types.h"
#include "agent/objects/python_heap.h"
#include "agent/objects/weak_pointers.h"

// A native block has no use for the marks of objects. While a block is in the round, its cell is its group.
#define IN_ROUND HT_MARK_QUEUED
#define DOUBTED HT_MARK_EXPLAINED

enum { LARGE_BLOCK_BYTES = 64 << 10, EARLY_FIELD_BYTES = 32, LONGEST_STRING_HEADER = 80 };

// A word of a block that is dealt with later, once the block's group is final.
struct pointer {
    uintptr_t block, word;
};

static struct {
    HT_SCRATCH_ARRAY(struct ht_native_group) groups;
    struct ht_scratch_map group_numbers; // Plus 1, by a source or by a pair of groups.
    HT_SCRATCH_ARRAY(uintptr_t) members, unread;
    HT_SCRATCH_ARRAY(struct pointer) to_objects, doubtful;
    HT_SCRATCH_ARRAY(struct doubt {
        struct ht_native_group from;
        uintptr_t word;
    })
    doubts;

    // The block that is being read, the group that it is in, and the source that has led to it.
    struct ht_known_block block;
    uint32_t group, source;
} native;

const void *ht_object_in_block(struct ht_known_block block) {
    return ht_interpreter.layout && ht_may_be_object_block(block) && ht_can_read(block.start, block.size)
               ? ht_python_object_in(block.start, block.size)
               : NULL;
}

// What a word leads to: an object that has not been reached, or a native block that no earlier round has taken.
struct target {
    struct ht_known_block block;
    uintptr_t object;
};

// The collector's links point just before objects, and are no references. A reference may have a tag. Native code that
// keeps a string's characters often keeps the string alive for them, as numpy does with its docstrings.
static bool refers_to(uintptr_t word, const void *object) {
    enum ht_kind kind = ht_type_of(object)->kind;
    size_t reach = kind == HT_KIND_STRING || kind == HT_KIND_BYTES ? LONGEST_STRING_HEADER : 0;
    return word - (uintptr_t)object < reach + sizeof word;
}

HT_INLINE struct target target_of(uintptr_t word) {
    struct ht_known_block block = ht_known_block_around(word);
    if (!block.row) // Only its block tells an object from the remains of one.
        return (struct target){0};
    struct ht_marks marks = ht_marks_at(block.start);
    if (ht_has_mark(marks, HT_MARK_REACHED))
        return (struct target){ht_has_mark(marks, IN_ROUND) && !ht_object_in_block(block) ? block
                                                                                          : (struct ht_known_block){0}};
    const void *object = ht_object_in_block(block);
    return object ? (struct target){.object = refers_to(word, object) ? (uintptr_t)object : 0} : (struct target){block};
}

bool ht_native_leads_to_object(uintptr_t word) {
    return target_of(word).object;
}

bool ht_native_is_wanted(uintptr_t word) {
    struct target target = target_of(word);
    return target.block.row || target.object;
}

// A group without a node gets a new one.
static uint32_t group_for(uint64_t key, struct ht_native_group group) {
    uint32_t number = (uint32_t)ht_scratch_get(&native.group_numbers, key);
    if (number)
        return number - 1;
    if (!group.node) {
        group.node = ht_graph_new_node();
        ht_graph_add(group.node, ht_unnamed_native_type(), 0, 0);
    }
    ht_scratch_push(native.groups) = group;
    ht_scratch_put(&native.group_numbers, key, native.groups.count);
    return (uint32_t)native.groups.count - 1;
}

static void link_groups(uint32_t from, uint32_t to) {
    if (from != to)
        ht_graph_edge(native.groups.items[from].node, native.groups.items[to].node, ht_bare_labels[HT_LABEL_POINTER]);
}

// All that a block leads to has been reached from the block's source before another source comes. So a block of the
// present source's needs nothing more, and neither does a shared one.
static void reach(struct ht_known_block block) {
    struct ht_marks marks = ht_marks_at(block.start);
    uint32_t group = ht_cell(marks);
    if (!ht_has_mark(marks, HT_MARK_REACHED)) {
        ht_set_mark(marks, HT_MARK_REACHED);
        ht_set_mark(marks, IN_ROUND);
        ht_scratch_push(native.members) = ht_scratch_push(native.unread) = block.start;
        ht_graph_note_progress();
        group = native.source;
    } else if (group != native.source && !native.groups.items[group].is_shared) {
        uint32_t first = group;
        group = group_for(ht_scratch_key(first + 1, native.source), (struct ht_native_group){.is_shared = true});
        link_groups(first, group);
        ht_scratch_push(native.unread) = block.start;
    }
    ht_set_cell(marks, group);
    link_groups(native.group, group);
}

// A pointer has at most a tag in its low bits, unless it is to characters or has been partly overwritten. And a program
// that is not position-independent has its heap below 4 GiB, where numbers and short texts abound: there only a pointer
// to an early field is believed, and none in a large block, whose many numbers will hit some blocks exactly.
static bool is_doubtful(uintptr_t word, struct ht_known_block target, size_t source_bytes) {
    size_t offset = word - target.start;
    if (word <= UINT32_MAX && (offset > EARLY_FIELD_BYTES || source_bytes >= LARGE_BLOCK_BYTES))
        return true;
    return offset >= sizeof word && word % sizeof word;
}

static void follow_word(const uintptr_t *address) {
    struct target target = target_of(*address);
    if (target.object) {
        if (!ht_is_in_free_list(native.block) && !ht_is_spent_free_list_entry(address))
            ht_scratch_push(native.to_objects) = (struct pointer){native.block.start, target.object};
    } else if (target.block.row && !is_doubtful(*address, target.block, native.block.size)) {
        reach(target.block);
    } else if (target.block.row && !ht_has_mark(ht_marks_at(target.block.start), DOUBTED)) {
        ht_set_mark(ht_marks_at(target.block.start), DOUBTED);
        ht_scratch_push(native.doubtful) = (struct pointer){native.block.start, *address};
    }
}

static void flood(uint32_t source, struct ht_known_block first) {
    native.group = native.source = source;
    reach(first);
    while (native.unread.count) {
        native.block = ht_known_block_around(native.unread.items[--native.unread.count]);
        native.group = ht_cell(ht_marks_at(native.block.start));
        size_t size =
            ht_interpreter.layout && ht_is_registry_node(native.block) ? sizeof(uintptr_t) : native.block.size;
        ht_each_word(native.block.start, native.block.start + size, follow_word);
    }
}

void ht_native_hold(uint32_t label, uintptr_t word) {
    struct target target = target_of(word);
    if (target.object)
        ht_python_guess(HT_GRAPH_HELD, target.object, label);
    if (!target.block.row)
        return;
    size_t count = native.groups.count;
    uint32_t source = group_for(ht_scratch_key(0, ht_pair(HT_GRAPH_HELD, label)), (struct ht_native_group){0});
    if (source == count)
        ht_graph_edge(HT_GRAPH_HELD, native.groups.items[source].node, label);
    flood(source, target.block);
}

static void hold_from_node(struct ht_native_group from, uintptr_t word) {
    struct target target = target_of(word);
    if (target.block.row)
        flood(group_for(ht_scratch_key(0, ht_pair(from.node, 0)), from), target.block);
}

static void hold_from_object(const struct ht_opaque *owner, uintptr_t word) {
    struct ht_native_group from = {owner->node, owner->type};
    struct ht_known_block block = target_of(word).block;
    if (block.row && is_doubtful(word, block, 0))
        ht_scratch_push(native.doubts) = (struct doubt){from, word};
    else
        hold_from_node(from, word);
}

// Neighbours in a scan are mostly alike, so their sums wait in a small table.
static struct sum {
    uint32_t node, type;
    uint64_t count, bytes;
} sums[256];

static void put_sum(struct sum *sum) {
    if (sum->node)
        ht_graph_add(sum->node, sum->type, sum->count, sum->bytes);
    *sum = (struct sum){0};
}

// A block of a C++ class goes in a node for that class, under the group's.
void ht_native_add_block(struct ht_native_group group, struct ht_known_block block, bool is_counted) {
    static struct ht_scratch_map nodes_of_classes;
    uint32_t type = group.owner_type ? group.owner_type : ht_native_type(block.start, block.size), node = group.node;
    if (!group.owner_type && type != ht_unnamed_native_type()) {
        node = (uint32_t)ht_scratch_get(&nodes_of_classes, ht_pair(group.node, type));
        if (!node) {
            ht_scratch_put(&nodes_of_classes, ht_pair(group.node, type), node = ht_graph_new_node());
            ht_graph_edge(group.node, node, 0);
        }
    }
    struct sum *sum = &sums[node % HT_COUNT(sums)];
    if (sum->node != node)
        put_sum(sum);
    *sum = (struct sum){node, type, sum->count + is_counted,
                        sum->bytes + ht_graph_join_block(node, block.start, block.size)};
}

void ht_native_flush(void) {
    for (size_t i = 0; i < HT_COUNT(sums); i++)
        put_sum(&sums[i]);
}

static struct ht_native_group group_of(uintptr_t block) {
    return native.groups.items[ht_cell(ht_marks_at(block))];
}

// Returns whether the round has reached any object.
static bool end_round(void) {
    for (size_t i = 0; i < native.members.count; i++) {
        struct ht_native_group group = group_of(native.members.items[i]);
        ht_native_add_block(group, ht_known_block_around(native.members.items[i]), !group.owner_type);
    }
    ht_native_flush();
    while (native.doubtful.count) {
        struct pointer pointer = native.doubtful.items[--native.doubtful.count];
        ht_scratch_push(native.doubts) = (struct doubt){group_of(pointer.block), pointer.word};
    }
    bool has_objects = native.to_objects.count;
    while (native.to_objects.count) {
        struct pointer pointer = native.to_objects.items[--native.to_objects.count];
        ht_python_guess(group_of(pointer.block).node, pointer.word, ht_bare_labels[HT_LABEL_POINTER]);
    }
    while (native.members.count) {
        struct ht_marks marks = ht_marks_at(native.members.items[--native.members.count]);
        ht_clear_mark(marks, IN_ROUND);
        ht_set_cell(marks, 0);
    }
    return has_objects;
}

void ht_native_follow(void) {
    end_round();
    do
        ht_python_follow(hold_from_object);
    while (end_round());
}

void ht_native_hold_doubtful(void) {
    while (native.doubts.count) {
        struct doubt doubt = native.doubts.items[--native.doubts.count];
        doubt.from.is_shared = false;
        if (!ht_has_mark(ht_marks_at(ht_known_block_around(doubt.word).start), HT_MARK_REACHED))
            hold_from_node(doubt.from, doubt.word);
        if (!native.doubts.count)
            ht_native_follow();
    }
}
