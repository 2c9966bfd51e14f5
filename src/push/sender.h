// Sends batches in order on a thread of its own, with retries and a bounded queue. It never keeps its caller waiting,
// but for a moment at the end.
#pragma once

#include "push/delivery.h"

struct ht_sender;

// Takes over the contents of both arguments. The thread starts with the first batch.
struct ht_sender *ht_sender_create(struct ht_push_target target, ht_pairs resource);

// Takes over the batch. If the queue is full, the oldest that waits is dropped.
void ht_sender_add(struct ht_sender *sender, struct ht_batch *batch);

// Whether something has gone wrong that the user has not heard of. A lasting fault gives one warning.
bool ht_sender_has_warning(struct ht_sender *sender, struct ht_error *warning);

// Gives what is queued a short while to leave, and destroys the sender. Returns as ht_sender_has_warning.
bool ht_sender_finish(struct ht_sender *sender, struct ht_error *warning);
