#include "recorder/output_name.h"

#include <limits.h>
#include <time.h>

#include "base/bytes.h"
#include "base/text.h"

enum field { HOST, PID, RANK, TIME, FIELD_COUNT };

static const char *const spellings[FIELD_COUNT] = {"{host}", "{pid}", "{rank}", "{time}"};

static enum field field_at(const char *text) {
    enum field field = 0;
    while (field < FIELD_COUNT && !ht_starts_with(text, spellings[field]))
        field++;
    return field;
}

// Slurm's comes last, since under its mpirun it is the rank of a daemon.
static const char *mpi_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"};
    for (size_t i = 0; i < HT_COUNT(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank && *rank && strspn(rank, "0123456789") == strlen(rank))
            return rank;
    }
    return NULL;
}

char *ht_fill_output_name(const char *pattern, int pid, bool *has_time, struct ht_error *error) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';
    ht_auto_free char *digits = ht_format("%d", pid);
    char now[32] = "";
    (void)strftime(now, sizeof now, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    const char *values[FIELD_COUNT] = {host, digits, mpi_rank(), now};
    ht_auto_vector ht_buffer name = {0};
    for (const char *at = pattern; *at;) {
        enum field field = field_at(at), inner = *at == '{' ? field_at(at + 1) : FIELD_COUNT;
        if (inner < FIELD_COUNT && at[strlen(spellings[inner]) + 1] == '}') {
            ht_put_bytes(&name, at + 1, strlen(spellings[inner]));
            at += strlen(spellings[inner]) + 2;
        } else if (field == FIELD_COUNT) {
            ht_put_bytes(&name, at++, 1);
        } else if (values[field]) {
            ht_put_bytes(&name, values[field], strlen(values[field]));
            at += strlen(spellings[field]);
            *has_time |= field == TIME;
        } else {
            ht_fail(error, "%s has {rank}, but no launcher such as mpirun or srun has given this process one", pattern);
            return NULL;
        }
    }
    ht_vector_push(&name, 0);
    return ht_copy_text((const char *)name.items);
}
