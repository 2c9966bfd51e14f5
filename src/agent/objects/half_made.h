// A snapshot may come at any allocation, so a constructor may have left its object with fields that no finished one
// has. No variable or container leads to such an object yet, but a native stack or the collector's list may.
#pragma once

// Calls `read`, which ends early if it faults and the handler calls ht_give_up_reading. Calls do not nest.
void ht_try_reading(void read(const void *object), const void *object);

// For the handler of a fault. It returns only outside ht_try_reading.
void ht_give_up_reading(int signal_number);
