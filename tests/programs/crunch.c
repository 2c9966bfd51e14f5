// A library with a pool of two threads, or with -fopenmp one that uses OpenMP's. A job keeps some MiB in blocks of
// 64 KiB and in one large block, and uses some CPU time.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, SMALL = 64 << 10, WORKERS = 2 };

struct job {
    int mib, ms;
    int before, after; // Descriptors to read a byte from and to write one to, or 0.
    int is_done;
    struct job *next;
};

static void *volatile kept;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Its name is like those in a built-in allocator.
static __attribute__((noinline)) void mi_page_search(int ms) {
    for (long end = cpu_ms() + ms; cpu_ms() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static __attribute__((noinline)) void *work(void *argument) {
    const struct job *job = argument;
    char byte = 0;
    if (job->before && read(job->before, &byte, 1) != 1)
        abort();
    for (int i = 0; i < job->mib; i++)
        kept = malloc(SMALL);
    kept = malloc((size_t)job->mib * (MIB - SMALL));
    mi_page_search(job->ms);
    if (job->after && write(job->after, &byte, 1) != 1)
        abort();
    return NULL;
}

#ifdef _OPENMP
#include <omp.h>

void crunch(int mib, int ms, int before, int after) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1)
        work(&(struct job){mib, ms, before, after});
}

#else

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER, has_news = PTHREAD_COND_INITIALIZER;
static struct job *jobs;
static int idle_workers, started_in;

static void *serve(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        idle_workers++;
        pthread_cond_broadcast(&has_news);
        while (!jobs)
            pthread_cond_wait(&has_job, &lock);
        idle_workers--;
        struct job *job = jobs;
        jobs = job->next;
        pthread_mutex_unlock(&lock);
        work(job);
        pthread_mutex_lock(&lock);
        job->is_done = 1;
    }
    return unused;
}

static void start_workers(void) {
    started_in = getpid();
    idle_workers = 0;
    pthread_cond_init(&has_job, NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    while (idle_workers < WORKERS)
        pthread_cond_wait(&has_news, &lock);
}

static struct job *new_job(int mib, int ms, int before, int after) {
    struct job *job = malloc(sizeof *job);
    *job = (struct job){mib, ms, before, after};
    return job;
}

struct job *crunch_later(int mib, int ms, int before, int after) {
    struct job *job = new_job(mib, ms, before, after);
    pthread_mutex_lock(&lock);
    if (started_in != getpid())
        start_workers();
    job->next = jobs;
    jobs = job;
    pthread_cond_signal(&has_job);
    pthread_mutex_unlock(&lock);
    return job;
}

void crunch(int mib, int ms, int before, int after) {
    struct job *job = crunch_later(mib, ms, before, after);
    pthread_mutex_lock(&lock);
    while (!job->is_done)
        pthread_cond_wait(&has_news, &lock);
    pthread_mutex_unlock(&lock);
    free(job);
}

// Returns once this many jobs have been taken, and so once their callers have handed them over.
void crunch_await_busy(int count) {
    while (__atomic_load_n(&idle_workers, __ATOMIC_SEQ_CST) > WORKERS - count)
        usleep(1000);
}

static pthread_t plain_thread;

void crunch_on_new_thread(int mib, int ms, int before, int after) {
    pthread_create(&plain_thread, NULL, work, new_job(mib, ms, before, after));
}

void crunch_join(int release) {
    if (write(release, "", 1) != 1)
        abort();
    pthread_join(plain_thread, NULL);
}

static sem_t ticks;

static void on_tick(__attribute__((unused)) int number) {
    sem_post(&ticks);
}

// Posts to a semaphore from a signal handler, at whatever instruction the caller has reached.
void crunch_tick_every(int microseconds) {
    sem_init(&ticks, 0, 0);
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

int crunch_ticks(void) {
    int count;
    sem_getvalue(&ticks, &count);
    return count;
}

#endif
