// For tests that run on one rank or on three, of which the second owns nothing. Most give one rank bad arguments,
// and need KRYLITH_CHECK_RANKS=1 for that.
#include "common.h"

#define D(value) (&(double){value})
#define EACH_ROW(row) for (int row = job.first; row < job.end; row++)

static struct {
    KrylithContext *context;
    int rank, ranks, first, end, rows, is_last;
} job;

static inline void begin_job(const char *device) {
    OK(krylith_context_create_world(device, 1, &job.context));
    OK(krylith_context_ranks(job.context, &job.rank, &job.ranks));
    CHECK(job.ranks == 1 || job.ranks == 3);
    job.is_last = job.rank == job.ranks - 1;
    job.first = job.rank == 0 ? 0 : 4;
    job.end = job.is_last ? N : 4;
    job.rows = job.end - job.first;
}

static inline void end_job(const char *name) {
    krylith_context_destroy(job.context);
    if (job.rank == 0) printf("%s on %d rank(s) ... ok\n", name, job.ranks);
}

// A vector of its own with this rank's part of all N values.
static inline KrylithVector *vector_of(const double *all) {
    KrylithVector *vector;
    void *entries;
    OK(krylith_vector_create(job.context, KRYLITH_DOUBLE, job.rows, &vector));
    OK(krylith_vector_entries_writable(vector, &entries));
    EACH_ROW(row) ((double *)entries)[row - job.first] = all[row];
    return vector;
}

static inline const double *entries_of(const KrylithVector *vector) {
    const void *entries;
    OK(krylith_vector_entries(vector, &entries));
    return entries;
}

static inline int holds(const KrylithVector *vector, const double *all) {
    const double *entries = entries_of(vector);
    EACH_ROW(row) if (!(fabs(entries[row - job.first] - all[row]) < 1e-6)) return 0;
    return 1;
}

static inline KrylithMatrix *matrix_of(double below, double on, double above) {
    KrylithMatrix *matrix;
    Rows own = tridiagonal(job.first, job.end, below, on, above);
    OK(try_matrix(job.context, &own, &matrix));
    return matrix;
}

// y = A x for the whole of that matrix.
static inline void multiply(double below, double on, double above, const double *x, double *y) {
    for (int row = 0; row < N; row++) {
        y[row] = (row > 0 ? below * x[row - 1] : 0) + on * x[row] + (row + 1 < N ? above * x[row + 1] : 0);
    }
}

static const double counting[N] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, zeros[N] = {0};
