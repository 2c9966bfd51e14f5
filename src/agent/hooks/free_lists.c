// CPython recycles dead ints, floats, tuples and the like without calling an allocator, so a line that keeps one would
// leave its bytes with the line that made a temporary before it. From 3.13 a reference tracer is told of every new
// object. Where every block has a stack, ours counts a recycled one as freed and allocated again.
#include "agent/core/attachment.h"
#include "agent/count/fast_path.h"
#include "agent/hooks/python.h"

enum { CREATED = 0 };         // PyRefTracer_CREATE.
enum { GC_LINKS_BYTES = 16 }; // Before an object that the collector may track, in a build with the GIL.
enum { SMALLEST_KEYS_BYTES = 120 };

typedef int tracer(void *object, int event, void *data);

// The types that have free lists in any version, with the busiest first. Iterators are left out, since nearly every one
// is temporary.
static struct recycled_type {
    const char *name;
    bool is_collected;
    const void *type;
} types[] = {
    {"PyLong_Type"},       {"PyFloat_Type"},        {"PyTuple_Type", true},     {"PyDict_Type", true},
    {"PyList_Type", true}, {"PyMethod_Type", true}, {"PyCFunction_Type", true}, {"PySlice_Type", true},
    {"PyRange_Type"},      {"PyComplex_Type"},      {"PyContext_Type", true},   {"PyCMethod_Type", true},
};

static struct {
    int (*set_tracer)(tracer *, void *data);
    tracer *(*get_tracer)(void **data);
    const void *(*current_state)(void);
    const void *dict_type; // NULL in a free-threaded build, where another thread may be changing any dict.
    size_t header_bytes, links_bytes;
    bool is_free_threaded;
} python;

__thread bool ht_has_new_block __attribute__((tls_model("initial-exec")));

// A dict's keys have a free list of their own, and the dict takes them only after the tracer has been told of it.
static __thread const char *newest_dict __attribute__((tls_model("initial-exec")));

HT_INLINE bool is_wanted(void) {
    return ht_load(ht_agent.sees_all_frees) &&
           (ht_load(ht_agent.level) == HT_LEVEL_EXACT || ht_load(ht_agent.slow_flags) & HT_SLOW_MEASURES);
}

// The dict may have died on another thread, so it is read only while its block is on record.
static HT_NOINLINE void give_keys_to_newest_dict(void) {
    const char *dict = newest_dict, *block = dict - python.links_bytes;
    newest_dict = NULL;
    if (!ht_enter())
        return;
    struct ht_block model = ht_block_find_anywhere(block);
    if (model.size && ht_python_pointer(dict, python.header_bytes - sizeof(void *)) == python.dict_type)
        ht_block_reassign((void *)ht_python_pointer(dict, python.header_bytes + HT_PYTHON_DICT_KEYS),
                          SMALLEST_KEYS_BYTES, &model);
    ht_leave();
}

static HT_NOINLINE void recount_slowly(void *block) {
    if (!ht_enter())
        return;
    size_t size = 0;
    if (ht_agent.level == HT_LEVEL_EXACT) {
        size = ht_block_forget(block).size;
        if (size && ht_sampler_picks(size))
            ht_block_record(block, size, HT_ALLOCATOR_PYTHON_OBJECT, HT_CALLER());
    } else { // The ledger keeps what it has: a new sample would not be padded, and its free might go unseen.
        struct ht_measure_tag tag = ht_measures_take((uintptr_t)block, &size);
        ht_measures_change(tag, ht_negated(ht_one_block(size)));
        if (tag.generation)
            ht_measures_add((uintptr_t)block, size, HT_CALLER());
    }
    ht_leave();
}

static HT_NOINLINE void recount(void *block) {
    struct ht_thread *thread = ht_enter_fast_path();
    uint32_t *entry = thread ? ht_shadow_fast_entry((uintptr_t)block) : NULL;
    if (!entry || !ht_shadow_holds_block(entry)) {
        if (thread)
            ht_leave_quickly(thread);
        recount_slowly(block);
        return;
    }
    size_t size;
    uint32_t old_row = ht_shadow_get(entry, &size);
    uint32_t row = ht_fast_row(thread, size, HT_ALLOCATOR_PYTHON_OBJECT, HT_CALLER(), true);
    if (row) {
        if (ht_churn_is_temporary(thread, (uintptr_t)block, old_row))
            ht_churn_add_temporary(thread, old_row, ht_one_block(size));
        ht_peak_subtract(&thread->counter, ht_one_block(size));
        ht_row_change(thread->slot, old_row, ht_negated(ht_one_block(size)));
        ht_count_in_entry(thread, block, size, row, entry);
    }
    ht_leave_quickly(thread);
}

static int trace(void *object, int event, __attribute__((unused)) void *data) {
    if (ht_unlikely(newest_dict))
        give_keys_to_newest_dict();
    if (event != CREATED || !is_wanted())
        return 0;
    const void *type = ht_python_pointer(object, python.header_bytes - sizeof(void *));
    if (type == python.dict_type)
        newest_dict = object;
    if (ht_has_new_block) {
        ht_has_new_block = false;
        return 0;
    }
    for (const struct recycled_type *each = types; each < types + HT_COUNT(types); each++) {
        if (each->type == type) {
            recount((char *)object - (each->is_collected ? python.links_bytes : 0));
            break;
        }
    }
    return 0;
}

void ht_free_lists_adopt(const struct link_map *map, const struct link_map *type_holder,
                         const struct ht_python_layout *layout) {
    python.get_tracer = ht_address_in(map, "PyRefTracer_GetTracer");
    python.current_state = ht_address_in(map, "PyThreadState_GetUnchecked");
    if (!python.get_tracer || !python.current_state)
        return;
    for (size_t i = 0; i < HT_COUNT(types); i++)
        types[i].type = ht_address_from(type_holder, types[i].name);
    python.is_free_threaded = layout->free_threaded;
    python.dict_type = layout->free_threaded ? NULL : ht_address_from(type_holder, "PyDict_Type");
    python.header_bytes = layout->object_header;
    python.links_bytes = layout->free_threaded ? 0 : GC_LINKS_BYTES;
    ht_release(python.set_tracer, ht_address_in(map, "PyRefTracer_SetTracer")); // With ht_free_lists_update.
}

void ht_free_lists_update(bool may_wait) {
    // Acquire, with the release in ht_free_lists_adopt.
    if (!ht_acquire(python.set_tracer) || (python.is_free_threaded && !may_wait) || !python.current_state())
        return;
    // There is room for one tracer, and the program's own comes first.
    tracer *present = python.get_tracer(NULL), *wanted = is_wanted() && ht_python_domains.hooks_free ? trace : NULL;
    if (present != wanted && (!present || present == trace) && !ht_thread_is_injected())
        python.set_tracer(wanted, NULL);
}
