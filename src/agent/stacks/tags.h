// Stores each tag and each set of tags once. The table is the process's, and not a recording's: it lasts through stops
// and forks, as the ids that the program holds do. Any thread may add to it, without a lock.
#pragma once

#include "stack/tags.h"

// NULL until the first tag is set.
extern HT_HIDDEN struct ht_tags *ht_tags;

// Makes the table if need be. NULL if there is no memory.
struct ht_tags *ht_tags_require(void);

// `key` is a valid one. A long value is cut, and one too many is [other]. Returns 0 for a key too many.
uint16_t ht_tag_intern(struct ht_tags *tags, const char *key, const char *value);

// The set with `tag` in place of any that it has of that key. Where there are too many sets the value is [other], and
// in the end the key is left out.
uint16_t ht_tag_set_with(struct ht_tags *tags, uint16_t set, uint16_t tag);

uint16_t ht_tag_set_without(struct ht_tags *tags, uint16_t set, const char *key);
