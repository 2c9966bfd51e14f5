// Numbers distinct texts from 1, in order of arrival. A zeroed one is empty, and the id 0 is the empty text.
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct ht_dictionary {
    HT_VECTOR(char *) texts;
    struct ht_map ids;
};

// Keeps a copy.
uint32_t ht_dictionary_add(struct ht_dictionary *dictionary, const char *text);

// Valid as long as the dictionary.
static inline const char *ht_dictionary_text(const struct ht_dictionary *dictionary, uint32_t id) {
    return id ? dictionary->texts.items[id - 1] : "";
}

void ht_dictionary_free(struct ht_dictionary *dictionary);

#define HT_AUTO_DICTIONARY __attribute__((cleanup(ht_dictionary_free)))
