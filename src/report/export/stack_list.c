#include "report/export/stack_list.h"

#include "report/encoding/digits.h"

void ht_stack_list_init(struct ht_stack_list *list, const struct ht_query *query) {
    *list = (struct ht_stack_list){0};
    ht_answer_init(&list->answer, query);
    list->tree = ht_tree_of(&list->answer.profile, &list->answer.stacks, NULL);
    ht_auto_free uint32_t *numbers = ht_new(uint32_t, list->answer.stacks.places.all.count); // Indexes plus 1.
    for (size_t branch = 1; branch < list->tree.count; branch++) {
        uint32_t *key = &list->tree.items[branch].key;
        if (!numbers[*key])
            numbers[*key] = (uint32_t)ht_vector_push(&list->places, *key) + 1;
        *key = numbers[*key] - 1;
    }
}

void ht_stack_list_deinit(struct ht_stack_list *list) {
    ht_answer_deinit(&list->answer);
    ht_vectors_free(&list->tree, &list->places, &list->order, &list->buffer);
    free(list->lengths);
}

bool ht_next_stack(struct ht_stack_list *list, const char *const *words, const char *separator) {
    if (!list->lengths) {
        list->order = ht_tree_in_order(&list->tree);
        list->lengths = ht_new(size_t, list->tree.count);
    }
    ht_buffer *buffer = &list->buffer;
    size_t separator_length = strlen(separator);
    while (list->next < list->order.count) {
        uint32_t id = list->order.items[list->next++];
        const struct ht_branch *branch = &list->tree.items[id];
        struct ht_digits digits;
        const char *word = words ? words[branch->key] : ht_digits_of(branch->key, &digits);
        // Depth first, the buffer still starts with the parent's text.
        buffer->count = list->lengths[branch->parent];
        ht_put_bytes(buffer, separator, separator_length);
        ht_put_bytes(buffer, word, strlen(word));
        list->lengths[id] = buffer->count;
        if (!ht_tally_is_zero(branch->own.tally)) {
            list->text = (const char *)buffer->items + separator_length;
            list->length = buffer->count - separator_length;
            list->amount = branch->own;
            return true;
        }
    }
    return false;
}
