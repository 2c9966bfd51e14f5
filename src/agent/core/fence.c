#include "agent/core/fence.h"

#include <linux/membarrier.h>

#include "agent/core/system.h"

bool ht_fence_prepare(void) {
    return !ht_load(ht_is_sandboxed) && !ht_syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void ht_fence_all_threads(void) {
    if (ht_fence_prepare() && !ht_syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        return;
    // Where the kernel will not do it: no processor holds a store back, or a load's value, for nearly this long.
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    ht_nap(1000);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
