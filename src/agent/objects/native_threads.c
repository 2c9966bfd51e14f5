#include "agent/objects/native_threads.h"

#include <sys/auxv.h>

#include "agent/core/pages.h"
#include "agent/core/system.h"
#include "agent/count/pools.h"
#include "agent/loader/next.h"
#include "agent/loader/objects.h"
#include "agent/objects/address_space.h"
#include "agent/objects/known_blocks.h"
#include "agent/objects/native_globals.h"
#include "agent/objects/native_heap.h"
#include "agent/threads/thread.h"
#include "stack/unwind.h"

enum { WORD = sizeof(uintptr_t), MOST_FRAMES = 1024 };

struct extent {
    uintptr_t start, end;
};

static struct {
    uint32_t label;
    bool skips_objects, skips_blocks;
    const struct link_map *libc;
    size_t static_tls_bytes, descriptor_bytes;
    HT_SCRATCH_ARRAY(uintptr_t) descriptors; // Of living threads, and of the stacks that glibc keeps for new ones.
    struct ht_scratch_map is_listed;
} roots;

static void hold_word(const uintptr_t *address) {
    ht_native_hold(roots.label, *address);
}

static void hold_words(uint32_t label, uintptr_t start, uintptr_t end) {
    roots.label = label;
    ht_each_word(start, end, hold_word);
}

// The kernel joins neighbouring mappings, so a thread's stack ends at its descriptor. A coroutine's may be a block.
static struct extent stack_around(uintptr_t address, uintptr_t descriptor) {
    struct ht_known_block block = ht_known_block_around(address);
    const struct ht_mapping *mapping = ht_mapping_at(address);
    struct extent stack = {block.start, block.start + block.size};
    if (!block.row && mapping)
        stack = (struct extent){mapping->start, mapping->end};
    if (descriptor >= address && descriptor < stack.end)
        stack.end =
            ht_max(ht_static_tls_start(descriptor, roots.static_tls_bytes, roots.descriptor_bytes), stack.start);
    return stack;
}

// The stack that the thread started on. The kernel puts its random bytes on the first thread's.
static struct extent own_stack(const struct ht_walk_thread *thread) {
    return thread->tid == ht_agent.pid ? stack_around(getauxval(AT_RANDOM), 0)
                                       : stack_around(thread->descriptor, thread->descriptor);
}

static bool is_runtime(const struct ht_object *object) {
    return ht_object_is_own(object) || object->map == roots.libc || object->start == getauxval(AT_BASE);
}

// A frame of the program's or a library's. Those of heaptide and libc count as part of the frame that called them.
struct frame {
    uintptr_t call;
    uintptr_t start; // It ends where its caller starts.
    uintptr_t registers[HT_CFI_REGISTERS];
};

// `values` has what the frames so far have saved for their callers. A value belongs to the first frame that uses the
// register, and such a frame has saved it in turn.
static void take_registers(struct frame *frame, uintptr_t values[HT_CFI_REGISTERS], const uint8_t *tables,
                           uintptr_t cfa, struct ht_stack_window *window) {
    int32_t offsets[HT_CFI_REGISTERS];
    ht_cfi_saved_registers(ht_cfi_description(tables, frame->call), frame->call, offsets);
    for (size_t i = 0; i < HT_CFI_REGISTERS; i++) {
        frame->registers[i] = offsets[i] ? values[i] : 0;
        if (offsets[i])
            ht_stack_read(window, cfa + (uintptr_t)offsets[i], &values[i]);
    }
}

// Innermost first. The last has no call, and stands for the rest of the stack. Within `exit`, the frames of heaptide
// and libc are left out: they have none of the program's blocks, but their unused words have what earlier calls left.
static size_t unwind(struct ht_registers registers, struct extent stack, struct frame frames[MOST_FRAMES + 1]) {
    struct ht_stack_window window = {registers.sp, stack.end};
    uintptr_t start = ht_max(registers.sp - HT_RED_ZONE_BYTES, stack.start), values[HT_CFI_REGISTERS] = {0};
    uintptr_t exit_function = (uintptr_t)ht_address_in(roots.libc, "exit");
    size_t count = 0;
    for (struct ht_object object; count < MOST_FRAMES && ht_object_at(registers.pc - 1, &object);) {
        uintptr_t call = registers.pc - 1;
        const uint8_t *tables = ht_object_unwind_tables(&object);
        if (!ht_unwind_step(&registers, ht_module_rule(tables, call), &window) || registers.sp > stack.end ||
            registers.sp < start)
            break;
        frames[count] = (struct frame){call, start};
        take_registers(&frames[count], values, tables, registers.sp, &window);
        if (!is_runtime(&object) || (!count && ht_cfi_function_start(tables, call) == exit_function))
            start = registers.sp;
        count += !is_runtime(&object);
    }
    frames[count] = (struct frame){0, start};
    memcpy(frames[count].registers, values, sizeof values);
    return count + 1;
}

// Each frame is a round, and the outermost comes first, since a callee's pointer is mostly a borrowed one.
static void hold_stack(const struct ht_walk_thread *thread) {
    static struct frame *frames;
    frames = frames ? frames : ht_scratch_take((MOST_FRAMES + 1) * sizeof *frames);
    struct extent stack = stack_around(thread->registers.sp, thread->descriptor);
    for (size_t at = unwind(thread->registers, stack, frames); at--; stack.end = frames[at].start) {
        hold_words(ht_frame_label(frames[at].call), frames[at].start, stack.end);
        for (size_t i = 0; i < HT_CFI_REGISTERS; i++)
            ht_native_hold(roots.label, frames[at].registers[i]);
        ht_native_follow();
    }
}

static bool is_descriptor(uintptr_t address) {
    return ht_can_read(address, roots.descriptor_bytes) && ht_is_thread_descriptor((const uintptr_t *)address);
}

static bool list_descriptor(uintptr_t address) {
    if (!address || ht_scratch_get(&roots.is_listed, address))
        return false;
    ht_scratch_put(&roots.is_listed, address, true);
    ht_scratch_push(roots.descriptors) = address;
    return true;
}

// glibc links the descriptors in lists, whose heads are among the loader's globals, and before 2.34 libpthread's.
static void follow_list(const uintptr_t *head) {
    for (uintptr_t link = *head; link % WORD == 0 && ht_can_read(link, WORD); link = ht_peek(uintptr_t, link)) {
        uintptr_t start = link;
        while (link - start < roots.descriptor_bytes && !is_descriptor(start))
            start -= WORD;
        if (!is_descriptor(start) || start == link || !list_descriptor(start))
            return;
    }
}

static void find_descriptors(const struct ht_walk_request *request) {
    void (*get_sizes)(size_t *size, size_t *alignment) = ht_address_from(_r_debug.r_map, "_dl_get_tls_static_info");
    const uint32_t *size = ht_address_from(_r_debug.r_map, "_thread_db_sizeof_pthread");
    roots.descriptor_bytes = size ? *size : HT_OLD_DESCRIPTOR_BYTES;
    if (get_sizes)
        get_sizes(&roots.static_tls_bytes, &(size_t){0});
    struct ht_object object;
    ht_each_link (map) {
        if (!ht_object_describe(map, &object) ||
            (object.start != getauxval(AT_BASE) && !strstr(map->l_name, "/libpthread.so")))
            continue;
        for (const ElfW(Phdr) *segment = object.segments; segment < object.segments + object.segment_count; segment++)
            if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
                ht_each_word(map->l_addr + segment->p_vaddr, map->l_addr + segment->p_vaddr + segment->p_memsz,
                             follow_list);
    }
    for (size_t i = 0; i < request->thread_count; i++)
        list_descriptor(request->threads[i].descriptor);
}

// The descriptor leads to the values of pthread_setspecific, and to the table of the variables of libraries that
// were loaded later. The first thread's table is no block.
static void hold_descriptor(uint32_t label, uintptr_t start) {
    if (!is_descriptor(start))
        return;
    hold_words(label, start, start + roots.descriptor_bytes + HT_DESCRIPTOR_TAIL_BYTES);
    size_t count;
    const uintptr_t *table = ht_thread_local_table(start, &count);
    hold_words(label, (uintptr_t)table, (uintptr_t)table + (count + 1) * 2 * WORD);
}

void ht_hold_threads(const struct ht_walk_request *request) {
    roots.libc = ht_libc_from(_r_debug.r_map);
    find_descriptors(request);
    const struct ht_walk_thread *threads = request->threads, *end = threads + request->thread_count;
    uint32_t label = ht_graph_label((struct ht_label){HT_LABEL_THREAD});
    for (const struct ht_walk_thread *thread = threads; thread < end; thread++) {
        uintptr_t start = ht_static_tls_start(thread->descriptor, roots.static_tls_bytes, roots.descriptor_bytes);
        if (thread->descriptor)
            hold_words(label, start,
                       ht_static_tls_end(thread->descriptor, roots.static_tls_bytes, roots.descriptor_bytes));
        hold_descriptor(label, thread->descriptor);
    }
    ht_native_follow();
    for (const struct ht_walk_thread *thread = threads; thread < end; thread++)
        if (thread->registers.sp)
            hold_stack(thread);

    // The registers of the other threads are not known, but what is in them has mostly been on their stacks.
    label = ht_frame_label(0);
    for (const struct ht_walk_thread *thread = threads; thread < end; thread++) {
        struct extent stack = own_stack(thread);
        if (thread == threads && thread->registers.sp - stack.start < stack.end - stack.start)
            continue;
        for (size_t i = 0; i < HT_COUNT(thread->arguments); i++)
            ht_native_hold(label, thread->arguments[i]);
        hold_words(label, stack.start, stack.end);
    }
    ht_native_follow();
}

// A thread that has not begun has its argument only in the agent's record, and a running one may have its newest block
// only in a register.
static void hold_from_records(const struct ht_walk_request *request) {
    for (const struct ht_thread *record = ht_threads(); record; record = record->next) {
        ht_native_hold(ht_frame_label(0), (uintptr_t)record->argument);
        for (size_t i = 1; i < request->thread_count; i++)
            if (!request->threads[i].registers.sp && request->threads[i].descriptor == record->handle)
                ht_native_hold(ht_frame_label(0), record->last_block);
    }
}

// Halfway through a realloc, nothing that is known holds the old block's contents.
static bool is_another_thread_inside(void) {
    for (const struct ht_thread *record = ht_threads(); record; record = record->next)
        if (record != ht_tls.thread && record->is_inside)
            return true;
    return false;
}

// Globals have been read already, or hold nothing.
static void hold_other_word(const uintptr_t *address) {
    struct ht_object object;
    if (!ht_native_is_wanted(*address) || ht_known_block_around((uintptr_t)address).row ||
        (ht_object_at((uintptr_t)address, &object) && ht_object_holds(&object, (uintptr_t)address)))
        return;
    if (ht_native_leads_to_object(*address) ? !roots.skips_objects : !roots.skips_blocks)
        ht_native_hold(roots.label, *address);
}

static void hold_other_words(uintptr_t start, uintptr_t end) {
    ht_each_word(start, end, hold_other_word);
}

// Where the stack in a mapping ends, with its thread's variables, or else its start. The first thread's descriptor is
// in no stack.
static uintptr_t end_of_stack(const struct ht_walk_request *request, const struct ht_mapping *mapping) {
    uintptr_t first = 0;
    for (size_t i = 0; i < request->thread_count; i++)
        first = request->threads[i].tid == ht_agent.pid ? request->threads[i].descriptor : first;
    for (size_t i = 0; i < roots.descriptors.count; i++) {
        uintptr_t address = roots.descriptors.items[i];
        if (address != first && address >= mapping->start && address < mapping->end)
            return ht_min(ht_static_tls_end(address, roots.static_tls_bytes, roots.descriptor_bytes), mapping->end);
    }
    return ht_mapping_at(getauxval(AT_RANDOM)) == mapping ? mapping->end : mapping->start;
}

// glibc's heaps count even when they have no small block left.
static bool is_allocators(const struct ht_mapping *mapping) {
    enum { THREAD_HEAP_BYTES = 64 << 20 };
    if (ht_pools_overlap(mapping->start, mapping->end))
        return !ht_pools_have_unseen();
    return ht_mapping_has_blocks(mapping) || mapping->start % THREAD_HEAP_BYTES == 0 ||
           ht_mapping_at((uintptr_t)ht_syscall(SYS_brk, 0) - 1) == mapping;
}

void ht_hold_from_other_memory(const struct ht_walk_request *request) {
    hold_from_records(request);
    roots.label = ht_graph_label((struct ht_label){HT_LABEL_UNKNOWN});
    for (size_t i = 0; i < roots.descriptors.count; i++)
        hold_descriptor(roots.label, roots.descriptors.items[i]);
    // The loader makes its first records before there is a malloc. Their size is not public, and is under 2 KiB.
    ht_each_link (map)
        if (!ht_known_block_around((uintptr_t)map).row)
            hold_other_words((uintptr_t)map, (uintptr_t)map + 2 * HT_KIB);
    ht_native_follow();

    // An allocator's memory has the freed blocks, with all the pointers that they had. It is read only if living blocks
    // that the agent does not know may be among them. Where another allocator than libc's keeps its books is not known.
    bool knows_all = request->knows_all_blocks && !is_another_thread_inside();
    roots.skips_blocks = knows_all && ht_next.allocator.map;
    // Python's frames lie here, with those that have returned. Only a greenlet has living ones that the walk has
    // missed.
    roots.skips_objects = knows_all && !ht_definer_of(_r_debug.r_map, "PyInit__greenlet");
    size_t count;
    const struct ht_mapping *mappings = ht_mappings(&count);
    for (const struct ht_mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        if (!mapping->is_writable || !mapping->is_private || ht_pages_hold(mapping->start) ||
            (mapping->start < request->own_end && request->own_start < mapping->end) ||
            (knows_all && is_allocators(mapping)))
            continue;
        ht_each_gap(knows_all ? end_of_stack(request, mapping) : mapping->start, mapping->end, knows_all,
                    hold_other_words);
    }
    ht_native_follow();
}
