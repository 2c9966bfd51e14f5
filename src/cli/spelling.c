#include "cli/spelling.h"

#include "base/text.h"

enum { LONGEST = 32 };

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
static size_t edit_distance(const char *a, const char *b) {
    size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST), costs[LONGEST + 1][LONGEST + 1] = {0};
    for (size_t i = 0; i <= LONGEST; i++)
        costs[i][0] = costs[0][i] = i;
    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            size_t cost = ht_min(costs[i - 1][j], costs[i][j - 1]) + 1;
            cost = ht_min(cost, costs[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost = ht_min(cost, costs[i - 2][j - 2] + 1);
            costs[i][j] = cost;
        }
    }
    return costs[a_length][b_length];
}

void ht_guess_offer(struct ht_guess *guess, const char *word) {
    size_t length = strlen(guess->typed), distance = edit_distance(guess->typed, word);
    bool is_abbreviation = length >= 3 && ht_starts_with(word, guess->typed);
    if ((is_abbreviation || distance <= ht_min(length / 3, 2)) && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}
