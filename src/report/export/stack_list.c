#include "report/export/stack_list.h"

#include "report/encoding/digits.h"

void ht_stack_list_init(struct ht_stack_list *list, const struct ht_query *query) {
    ht_answer_init(&list->answer, query);
    list->tree = ht_tree_of(&list->answer.profile, &list->answer.stacks, NULL);
    list->places = (ht_ids){0};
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
    ht_vector_free(&list->tree);
    ht_vector_free(&list->places);
}

void ht_stack_formatter_init(struct ht_stack_formatter *formatter, const ht_tree *tree, const char *const *words,
                             const char *separator) {
    *formatter = (struct ht_stack_formatter){tree, words, separator, ht_tree_in_order(tree),
                                             .lengths = ht_new(size_t, tree->count)};
}

void ht_stack_formatter_deinit(struct ht_stack_formatter *formatter) {
    ht_vector_free(&formatter->order);
    ht_vector_free(&formatter->buffer);
    free(formatter->lengths);
}

bool ht_next_stack(struct ht_stack_formatter *formatter) {
    ht_buffer *buffer = &formatter->buffer;
    size_t separator_length = strlen(formatter->separator);
    while (formatter->next < formatter->order.count) {
        uint32_t id = formatter->order.items[formatter->next++];
        const struct ht_branch *branch = &formatter->tree->items[id];
        struct ht_digits digits;
        const char *word = formatter->words ? formatter->words[branch->key] : ht_digits_of(branch->key, &digits);
        // Depth first, the buffer still starts with the parent's text.
        buffer->count = formatter->lengths[branch->parent];
        ht_put_bytes(buffer, formatter->separator, separator_length);
        ht_put_bytes(buffer, word, strlen(word));
        formatter->lengths[id] = buffer->count;
        if (!ht_tally_is_zero(branch->own.tally)) {
            formatter->text = (const char *)buffer->items + separator_length;
            formatter->length = buffer->count - separator_length;
            formatter->amount = branch->own;
            return true;
        }
    }
    return false;
}
