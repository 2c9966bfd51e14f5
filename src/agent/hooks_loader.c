// Once a library has been unloaded, its addresses may come to mean another's.
#include <dlfcn.h>

#include "agent/gate.h"
#include "agent/modules.h"
#include "agent/next.h"
#include "agent/python.h"
#include "agent/system.h"

// dlopen is left alone: glibc finds RUNPATH and $ORIGIN by its caller's address.
HT_EXPORT int dlclose(void *handle) {
    ht_next_require();
    if (!ht_enter())
        return ht_next.dlclose(handle);
    ht_python_pin_interpreter();
    int32_t pid = ht_agent.pid;
    bool is_locked = ht_lock();
    ht_add(ht_modules.closing, 1);
    if (is_locked)
        ht_unlock();
    ht_leave();
    int result = ht_next.dlclose(handle);
    ht_cache_drop_all(&ht_modules.sites);
    if (ht_agent.pid == pid) // Unless a destructor forked.
        ht_add(ht_modules.closing, (uint32_t)-1);
    return result;
}
