// Which asyncio task each stack is of.
#pragma once

#include "profile/places.h"

// For each node, the place of its task's coroutine, or 0. The caller frees it.
uint32_t *ht_task_places(const struct ht_places *places);

bool ht_capture_has_tasks(const struct ht_capture *capture);
