// Keeps Python's main thread going in and out of the lock on its pending calls.
int Py_AddPendingCall(int (*function)(void *), void *argument);
int Py_MakePendingCalls(void);

static int count(void *calls) {
    ++*(unsigned long *)calls;
    return 0;
}

void make_pending_calls(void) {
    static unsigned long calls;
    for (;;) {
        Py_AddPendingCall(count, &calls);
        Py_MakePendingCalls();
    }
}
