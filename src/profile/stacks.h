// What is shown of each stack under a choice of frames, and which line answers for it.
#pragma once

#include "base/choices.h"
#include "profile/places.h"

enum ht_frames { HT_FRAMES_USEFUL, HT_FRAMES_MINE, HT_FRAMES_ALL, HT_FRAMES_COUNT };

extern const char *const ht_frames_names[HT_FRAMES_COUNT];
extern const struct ht_choices ht_frames_choices;

// What a stack ends in. Only the frames after its last [new process] count, if it has one.
struct ht_stack_ends {
    uint32_t best;             // The innermost of the places with the highest role.
    uint32_t leaf;             // The most telling place below the user's own code, or 0.
    uint32_t entry;            // The library's function that the user's own code called, or 0.
    uint32_t thread_pool;      // The marker of a library's threads, if they were working for no known line; or 0.
    uint32_t starter;          // The user's line that started the process, or 0.
    bool is_from_process_pool; // multiprocessing or loky started the process.
    bool is_in_allocator;      // Within one that is built in, so that the bytes are its own mapping and not one block.
    bool is_in_later_thread;   // `best` only started the thread.
    bool is_collecting;        // The time is the garbage collector's, which `best` only happened to set off.
};

struct ht_stacks {
    struct ht_places places;
    enum ht_frames frames;
    struct ht_stack_ends *ends;      // For each node.
    uint32_t new_process, collector; // The places of those markers, or 0.
    const char *tag_key;             // What HT_BY_TAG groups by. With NULL, it is each stack's innermost tag.
};

// The capture must outlive the stacks. `own_code` may be NULL.
void ht_stacks_init(struct ht_stacks *stacks, const struct ht_capture *capture, enum ht_frames frames,
                    const struct ht_own_code *own_code);
void ht_stacks_deinit(struct ht_stacks *stacks);

#define HT_AUTO_STACKS __attribute__((cleanup(ht_stacks_deinit)))

// A stack shows its markers, its places of `least_role` or higher, and then `stand_in`. So none is ever empty.
struct ht_stack_filter {
    enum ht_role least_role;
    uint32_t stand_in; // A place, or 0.
};

struct ht_stack_filter ht_stack_filter(const struct ht_stacks *stacks, uint32_t node);

static inline bool ht_place_is_shown(const struct ht_place *place, enum ht_role least_role) {
    return place->kind == HT_FRAME_MARKER || place->role >= least_role;
}

// Replaces `places` with those that a stack shows, root first.
void ht_stack_places(const struct ht_stacks *stacks, uint32_t node, ht_ids *places);

// The line that started the stack's process, if that is its owner; otherwise 0.
uint32_t ht_stack_starter(const struct ht_stacks *stacks, uint32_t node);

// The place that a stack's bytes are put down to: the collector, or the user's innermost line, or failing that the line
// that started its process, its thread pool or its most telling frame. Never 0.
uint32_t ht_stack_owner(const struct ht_stacks *stacks, uint32_t node);

// Where the bytes were allocated, if in code that the owner called. Otherwise the owner.
uint32_t ht_stack_leaf(const struct ht_stacks *stacks, uint32_t node);

// What "allocated in" names: the library's function that the user's line called. It is the leaf for a stack without
// such a line, and with all frames shown.
uint32_t ht_stack_callee(const struct ht_stacks *stacks, uint32_t node);
