// Starts worker_pool.c's thread on one line, and has it work for another.
int pool_start(void);
int pool_run(void);

int main(void) {
    if (pool_start())
        return 1;
    return pool_run();
}
