#include "base/dictionary.h"

#include "base/hash.h"

struct search {
    const struct ht_dictionary *dictionary;
    const char *text;
};

static bool has_text(const void *context, uint32_t id) {
    const struct search *search = context;
    return strcmp(ht_dictionary_text(search->dictionary, id), search->text) == 0;
}

uint32_t ht_dictionary_add(struct ht_dictionary *dictionary, const char *text) {
    if (!*text)
        return 0;
    uint64_t hash = ht_hash_bytes(text, strlen(text));
    uint32_t *id = ht_map_insert_by_hash(&dictionary->ids, hash, has_text, &(struct search){dictionary, text});
    if (!*id)
        *id = (uint32_t)ht_vector_push(&dictionary->texts, ht_copy_text(text)) + 1;
    return *id;
}

void ht_dictionary_free(struct ht_dictionary *dictionary) {
    ht_vector_each (text, &dictionary->texts)
        free(*text);
    ht_vector_free(&dictionary->texts);
    ht_map_free(&dictionary->ids);
}
