// Adds strings, frames and stacks to the capture, each once however many processes have it, and gets them their names.
#pragma once

#include "base/map.h"
#include "capture/writer.h"
#include "names/generated_frames.h"
#include "names/notebook.h"
#include "names/resolver.h"
#include "privacy/source_files.h"

struct ht_interner {
    struct ht_capture *capture;
    struct ht_writer *writer;     // NULL if the capture is not saved.
    struct ht_resolver *resolver; // NULL to leave frames as they are.
    struct ht_map strings, symbols, frames, nodes;
    struct ht_map module_ids;              // To indexes plus 1 in the resolver's `modules`.
    HT_VECTOR(struct ht_node_links) links; // For each node. `nodes` has only the children that are not linked here.
    struct ht_notebook notebook;
    struct ht_scripts scripts;
    HT_VECTOR(int64_t) asked_loads; // For each symbol, the load time with which its source was last asked for, or 0.
    struct ht_generated_frames generated;
    ht_lookups lookups;
    size_t open_lookups; // With the resolver.
    uint64_t max_bytes;  // Of memory; 0 for no limit.
    uint32_t full_frame; // The marker, once it has been needed.
    uint32_t modules_warning;
};

// Does not touch the capture, the writer or the resolver.
void ht_interner_deinit(struct ht_interner *interner);

// Limits the interner's memory in proportion to the cap on the file. Beyond that, a new string or frame is
// [capture full], and a new stack ends there under its deepest known caller.
void ht_interner_limit(struct ht_interner *interner, uint64_t max_file_bytes);

uint32_t ht_interner_bytes(struct ht_interner *interner, const char *bytes, size_t length);

static inline uint32_t ht_interner_string(struct ht_interner *interner, const char *string) {
    return ht_interner_bytes(interner, string, strlen(string));
}

// `arguments` holds words that each end with a zero byte. They are quoted as for a shell, and secrets are masked.
uint32_t ht_interner_command(struct ht_interner *interner, const char *arguments, size_t length);

// Rewords the warning `id`, or adds one if that is 0. Returns its id.
HT_PRINTF(3) uint32_t ht_interner_rewarn(struct ht_interner *interner, uint32_t id, const char *format, ...);

#define ht_interner_warn(interner, ...) ht_interner_rewarn(interner, 0, __VA_ARGS__)

// A Python frame with its source. `loaded_ns` is its process's: see ht_proc_load_time.
uint32_t ht_interner_python_frame(struct ht_interner *interner, struct ht_symbol symbol, int64_t loaded_ns);

// A frame that is not native, without source.
uint32_t ht_interner_named_frame(struct ht_interner *interner, enum ht_frame_kind kind, struct ht_symbol symbol);

// The frame of a tag's marker, with any secret in it masked.
uint32_t ht_interner_tag_frame(struct ht_interner *interner, const char *marker);

// Returns 0 if the capture is full.
uint32_t ht_interner_symbol(struct ht_interner *interner, struct ht_symbol symbol);

// The module is looked for as the process `pid` sees it.
uint32_t ht_interner_native_frame(struct ht_interner *interner, struct ht_frame frame, int pid);

// Returns `parent` if the stack would be deeper than a capture may be.
uint32_t ht_interner_node(struct ht_interner *interner, uint32_t parent, uint32_t frame);

// A stack's frames, outermost first. The caller frees them.
ht_ids ht_frames_of_node(const struct ht_capture *capture, uint32_t node);

// The frames of `node` under those of `origin`.
uint32_t ht_interner_hang(struct ht_interner *interner, uint32_t origin, uint32_t node);

// For heaptide's own few markers, which no limit turns away.
uint32_t ht_interner_marker_frame(struct ht_interner *interner, const char *words);

uint32_t ht_interner_marker_under(struct ht_interner *interner, uint32_t parent, const char *words);

// The node of a stack that is only this marker.
static inline uint32_t ht_interner_marker_stack(struct ht_interner *interner, const char *words) {
    return ht_interner_marker_under(interner, 0, words);
}

// For after ht_drop_unreferenced_strings with fixed names.
void ht_interner_index_strings(struct ht_interner *interner);

// Passes new frames to the resolver, and takes in the names that it has found.
void ht_interner_resolve(struct ht_interner *interner, bool waits_for_all);
