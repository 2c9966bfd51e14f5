#include "agent/objects/walk.h"

#include "agent/core/state.h"
#include "agent/objects/half_made.h"
#include "agent/objects/known_blocks.h"
#include "agent/objects/lost.h"
#include "agent/objects/native_globals.h"
#include "agent/objects/native_heap.h"
#include "agent/objects/native_threads.h"
#include "agent/objects/python_heap.h"

// The surest references come first, since what is held stays with its first kind of holder.
void ht_walk_heap(const struct ht_walk_request *request) {
    ht_address_space_read();
    ht_graph_start(request);
    ht_marks_start();
    ht_names_start();

    // Without /proc, no root could be read, and every block would seem lost.
    bool knows_blocks = request->has_blocks && ht_agent.level > HT_LEVEL_SAMPLE && ht_mapping_at((uintptr_t)request);
    if (knows_blocks)
        ht_known_blocks_index();
    bool has_python = ht_python_walk_roots(request);
    ht_native_follow();
    ht_python_hold_temporaries();
    ht_native_follow();
    if (knows_blocks) {
        ht_hold_globals(request);
        ht_hold_threads(request);
        ht_native_hold_doubtful();
    }
    if (!knows_blocks || !request->knows_all_blocks) {
        ht_python_hold_unexplained(HT_GRAPH_HELD);
        ht_native_follow();
    }
    if (knows_blocks)
        ht_hold_from_other_memory(request);
    ht_native_hold_doubtful();

    ht_graph_seal();
    ht_python_hold_garbage();
    ht_native_follow();
    ht_native_hold_doubtful();

    ht_graph_seal();
    ht_hold_overlooked();

    ht_graph_seal();
    ht_python_hold_unexplained(HT_GRAPH_LOST);
    ht_native_follow();
    ht_hold_lost();

    ht_graph_end(0, (has_python ? HT_GRAPH_HAS_PYTHON : 0) | (knows_blocks ? HT_GRAPH_KNOWS_BLOCKS : 0));
}

// What a half-made object holds is finished, so a fault further down means corruption, and holders that may be wrong.
void ht_walk_on_fault(int signal_number) {
    if (!ht_fold_is_nested())
        ht_give_up_reading(signal_number);
}
