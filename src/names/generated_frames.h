// The capture's frames for code that a process has generated. Their names come from the agent, or from the process's
// perf map, /tmp/perf-PID.map. A frame is the marker [unknown code] until it has a name, which may be long after it was
// added: the JVM writes its map as it exits.
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct ht_interner;

// A part of the interner. A zeroed one is empty.
struct ht_generated_frames {
    HT_VECTOR(struct ht_generator *) generators;
    struct ht_map named; // From the capture's symbols to its frames.
    size_t unnamed_count;
};

void ht_generated_frames_deinit(struct ht_generated_frames *generated);

uint32_t ht_generated_frame_named(struct ht_interner *interner, const char *symbol);

// An address may have another frame later, since runtimes reuse their memory.
uint32_t ht_generated_frame_at(struct ht_interner *interner, int pid, uint64_t address);

// Names the frames that the maps have come to know.
void ht_generated_frames_update(struct ht_interner *interner);
