// The capture's frames as reports show them: with inlined calls apart, equal ones merged, and each with its role.
#pragma once

#include "base/dictionary.h"
#include "profile/lookups.h"
#include "profile/roles.h"

struct ht_place {
    uint32_t function, file, module; // In the dictionary; any may be empty.
    uint32_t address;                // Only where there is no function to name it by.
    uint32_t kind;                   // enum ht_frame_kind
    uint32_t line;                   // The fields before it tell functions apart.
    // The rest does not tell places apart.
    uint8_t role;      // enum ht_role, or 0 for a marker.
    uint8_t purpose;   // enum ht_purpose, or 0 unless it is native or one of those markers.
    bool has_twin;     // The user's code has another instance of its template.
    bool has_namesake; // The user has another file of its file's name.
    uint32_t source;   // A string of the capture.
};

// Markers that stand for a stack with nothing to show. Place 0 is "none".
enum { HT_PLACE_NO_STACK = 1, HT_PLACE_INTERPRETER, HT_PLACE_OTHER_CODE, HT_PLACE_POOL };

// Where the user overrules the guess at which code is theirs. Each names files, folders or packages.
struct ht_own_code {
    ht_texts mine, not_mine;
};

struct ht_places {
    const struct ht_capture *capture;
    struct ht_dictionary names;
    HT_VECTOR(struct ht_place) all;
    ht_ids of_frames;   // The places of each frame in turn, the outermost first.
    size_t *frame_ends; // In `of_frames`.
};

// The capture must outlive the places.
void ht_places_init(struct ht_places *places, const struct ht_capture *capture);
void ht_places_deinit(struct ht_places *places);

struct ht_place_range {
    const uint32_t *first, *end;
};

static inline struct ht_place_range ht_places_of_frame(const struct ht_places *places, uint32_t frame) {
    const uint32_t *ids = places->of_frames.items;
    return (struct ht_place_range){ids + (frame ? places->frame_ends[frame - 1] : 0), ids + places->frame_ends[frame]};
}

static inline const struct ht_place *ht_place_at(const struct ht_places *places, uint32_t id) {
    return &places->all.items[id];
}

static inline const char *ht_places_name(const struct ht_places *places, uint32_t name) {
    return ht_dictionary_text(&places->names, name);
}

// Whether it is in the user's own code.
static inline bool ht_place_is_own(const struct ht_place *place) {
    return place->role > HT_ROLE_LIBRARY;
}

// The text of its line, without the indentation. Empty if that is unknown. A pool has advice instead.
static inline const char *ht_place_source(const struct ht_places *places, const struct ht_place *place) {
    if (place->purpose == HT_PURPOSE_POOL)
        return ht_advice_on_pool(ht_places_name(places, place->function));
    const char *source = ht_capture_string(places->capture, place->source);
    return source + strspn(source, " \t");
}

// The source file, or for want of one the module.
static inline const char *ht_place_path(const struct ht_places *places, const struct ht_place *place) {
    return ht_places_name(places, place->file ? place->file : place->module);
}

// The caller frees these. A function without a name is called by its address, and a marker is its own package.
char *ht_place_function(const struct ht_places *places, const struct ht_place *place);
char *ht_place_package(const struct ht_places *places, const struct ht_place *place);

// Changes the roles of the places that `own_code` names. Where several names fit, the most specific wins.
void ht_own_code_apply(const struct ht_own_code *own_code, struct ht_places *places);

// Whether a name, as the user typed it, fits any source file or module in the capture.
bool ht_own_code_is_found(const char *name, const struct ht_capture *capture);
