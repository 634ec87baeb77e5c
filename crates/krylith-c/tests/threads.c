// Threads that make, use and destroy handles at once, and one that still uses a callback's vectors as it returns.
#include "job.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 500, LONG = 20000 };

static KrylithVector *shared;
static KrylithVector *_Atomic contested;
static atomic_int is_done;

static void *work(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        double memory[N], found;
        KrylithVector *own;
        OK(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, N, memory, &own));
        OK(krylith_vector_copy(own, shared));
        OK(krylith_vector_dot(own, shared, &found));
        CHECK(found == 650);
        krylith_vector_destroy(own);

        // Another thread may destroy this one at any time.
        KrylithVector *next = vector_of(counting);
        krylith_vector_destroy(atomic_exchange(&contested, next));
        KrylithStatus status = krylith_vector_norm(contested, KRYLITH_NORM1, &found);
        CHECK(status == KRYLITH_OK ? found == 78 : strstr(krylith_message(), "has been destroyed") != NULL);
    }
    return unused;
}

static void *read_late(void *unused) {
    while (!is_done) {
        double found;
        KrylithStatus status = krylith_vector_norm(contested, KRYLITH_NORM2, &found);
        CHECK(status == KRYLITH_OK ? isfinite(found) : status == KRYLITH_INVALID_INPUT);
    }
    return unused;
}

static int identity(void *unused, const KrylithVector *x, KrylithVector *y) {
    (void)unused;
    contested = (KrylithVector *)x;
    return krylith_vector_copy(y, x);
}

int main(void) {
    pthread_t threads[THREADS];
    begin_job(NULL);
    shared = vector_of(counting);
    for (int k = 0; k < THREADS; k++) CHECK(!pthread_create(&threads[k], NULL, work, NULL));
    for (int k = 0; k < THREADS; k++) CHECK(!pthread_join(threads[k], NULL));
    krylith_vector_destroy(contested);
    krylith_vector_destroy(shared);

    static double b[LONG] = {1}, x[LONG];
    CHECK(!pthread_create(&threads[0], NULL, read_late, NULL));
    for (int round = 0; round < 10; round++) {
        KrylithSolver *solver;
        OK(krylith_solver_create_matrix_free(job.context, KRYLITH_DOUBLE, LONG, identity, NULL, NULL, NULL, &solver));
        OK(krylith_solve(solver, LONG, b, x));
        CHECK(fabs(x[0] - 1) < 1e-9);
        krylith_solver_destroy(solver);
    }
    is_done = 1;
    CHECK(!pthread_join(threads[0], NULL));
    end_job("threads");
}
