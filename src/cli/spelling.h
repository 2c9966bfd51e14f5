// Finds what a mistyped word was meant to be.
#pragma once

#include "base/compiler.h"

// Start with `typed` alone, and offer it each word that would be right.
struct ht_guess {
    const char *typed;
    const char *best; // NULL while none is near.
    size_t distance;
};

void ht_guess_offer(struct ht_guess *guess, const char *word);
