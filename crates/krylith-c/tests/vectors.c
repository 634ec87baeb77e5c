// Vectors: updates, reductions, ghosts, borrowed memory, and handles that are misused.
#include "job.h"
#include <complex.h>

// After `call`, y holds `formula` of its earlier entry `old` and of k, the entry of x.
#define UPDATES(call, formula)                                   \
    do {                                                         \
        OK(call);                                                \
        for (int row = 0; row < N; row++) {                      \
            double k = counting[row], old = expected[row];       \
            expected[row] = ((void)k, (void)old, formula);       \
        }                                                        \
        CHECK(holds(y, expected));                               \
    } while (0)

static void updates(KrylithVector *y) {
    double expected[N] = {0};
    KrylithVector *x = vector_of(counting);
    OK(krylith_vector_fill(y, D(NAN)));
    UPDATES(krylith_vector_axpby(y, D(2), x, D(0)), 2 * k);
    UPDATES(krylith_vector_scale(y, D(3)), 3 * old);
    UPDATES(krylith_vector_axpy(y, D(-2), x), old - 2 * k);
    UPDATES(krylith_vector_aypx(y, D(0.5), x), 0.5 * old + k);
    UPDATES(krylith_vector_pointwise_product(y, y, x), old * k);
    UPDATES(krylith_vector_waxpy(y, D(2), x, y), 2 * k + old);
    UPDATES(krylith_vector_axpbypcz(y, D(1), x, D(2), y, D(3)), k + 5 * old);
    UPDATES(krylith_vector_pointwise_quotient(y, y, x), old / k);
    UPDATES(krylith_vector_axpy_many(y, 3, (double[]){1, 2, 4}, (KrylithVector *[]){x, y, x}), 3 * old + 5 * k);
    UPDATES(krylith_vector_swap(y, y), old);
    OK(krylith_vector_swap(y, x));
    CHECK(holds(y, counting) && holds(x, expected));
    UPDATES(krylith_vector_fill(y, D(7)), 7);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
}

static void borrowed_memory(void) {
    double memory[N + 1], other[N];
    KrylithVector *x, *shifted;
    OK(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, job.rows, memory, &x));
    OK(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, job.rows, memory + 1, &shifted));
    memcpy(memory, counting, sizeof counting);
    OK(krylith_vector_copy(shifted, x));
    CHECK(!memcmp(memory + 1, counting, job.rows * sizeof(double)));
    if (job.rows) INVALID(krylith_vector_swap(x, shifted), "overlap");

    INVALID(krylith_vector_borrow_host(x, job.rows + 1, other), "`length` is");
    INVALID(krylith_vector_borrow_device(x, job.rows, other, NULL), "is on the cpu");
    OK(krylith_vector_borrow_host(x, job.rows, other));
    OK(krylith_vector_fill(x, D(5)));
    CHECK(memory[0] == 1 && (!job.rows || (other[0] == 5 && entries_of(x) == other)));
    krylith_vector_destroy(shifted);
    updates(x);
    INVALID(krylith_vector_wrap(job.context, KRYLITH_DOUBLE, job.rows, job.is_last ? NULL : memory, &x),
            "`memory` is a null");
}

static void reductions(void) {
    KrylithVector *x = vector_of(counting), *y, *three[] = {x, x, x};
    double found[3];
    OK(krylith_vector_create_like(x, &y));
    OK(krylith_vector_fill(y, D(-2)));
    OK(krylith_vector_dot(x, y, &found[0]));
    OK(krylith_vector_norm(y, KRYLITH_NORM1, &found[1]));
    OK(krylith_vector_norm(x, KRYLITH_NORM2, &found[2]));
    CHECK(found[0] == -156 && found[1] == 24 && fabs(found[2] - sqrt(650)) < 1e-13);

    const KrylithReduction plain[] = {KRYLITH_SUM, KRYLITH_MINIMUM, KRYLITH_MAXIMUM};
    OK(krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 3, plain, three, NULL, found));
    CHECK(found[0] == 78 && found[1] == 1 && found[2] == 12);
    OK(krylith_reduce_vectors_locally(job.context, KRYLITH_DOUBLE, 1, plain, &y, NULL, found));
    CHECK(found[0] == -2 * job.rows);

    KrylithPending *pending;
    const KrylithReduction mixed[] = {KRYLITH_NORM_INF, KRYLITH_DOT};
    OK(krylith_reduce_vectors_begin(job.context, KRYLITH_DOUBLE, 2, mixed, three, (KrylithVector *[]){NULL, y},
                                    &pending));
    OK(krylith_vector_fill(x, D(0)));
    INVALID(krylith_pending_finish(pending, job.is_last ? 3 : 2, found), "2 reductions began");
    OK(krylith_pending_finish(pending, 2, found));
    CHECK(found[0] == 12 && found[1] == -156);
    INVALID(krylith_pending_finish(pending, 2, found), "have been finished");
    krylith_pending_destroy(pending);
    OK(krylith_reduce_vectors_begin(job.context, KRYLITH_DOUBLE, 3, plain, three, NULL, &pending));
    krylith_pending_destroy(pending);

    INVALID(krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 2, mixed, three, NULL, found), "`y` is a null");
    INVALID(krylith_reduce_vectors(job.context, KRYLITH_FLOAT, 1, plain, three, NULL, found), "another scalar type");
    INVALID(krylith_reduce_vectors(job.context, job.is_last ? 9 : KRYLITH_DOUBLE, 1, plain, three, NULL, found),
            "`scalar` is 9");
    INVALID(krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 1, (int[]){KRYLITH_MEAN}, three, NULL, found),
            "no reduction");
    INVALID(krylith_vector_norm(x, KRYLITH_NORM2, job.is_last ? NULL : found), "`result` is a null");
    if (job.ranks > 1) {
        INVALID(krylith_reduce_vectors(job.context, KRYLITH_DOUBLE, 1 + job.is_last, plain, three, NULL, found),
                "disagree");
        INVALID(krylith_vector_norm(x, KRYLITH_NORM1 + job.is_last, found), "disagree on `norm`");
    }

    // The values are those of one process.
    KrylithContext *alone;
    KrylithVector *whole;
    OK(krylith_context_create(NULL, 1, &alone));
    OK(krylith_vector_create(alone, KRYLITH_DOUBLE, N, &whole));
    OK(krylith_vector_fill_random(whole, 7));
    OK(krylith_vector_fill_random(x, 7));
    CHECK(holds(x, entries_of(whole)) && !holds(whole, zeros) == (job.rows > 0));
    krylith_vector_destroy(whole);
    krylith_context_destroy(alone);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
}

static void complex_entries(void) {
    KrylithVector *real = vector_of(counting), *z;
    float complex unit = I, found[2];
    OK(krylith_vector_create(job.context, KRYLITH_COMPLEX_FLOAT, job.rows, &z));
    OK(krylith_vector_copy(z, real));
    OK(krylith_vector_scale(z, &unit));
    OK(krylith_vector_conjugate(z));
    KrylithVector *both[] = {z, z};
    const KrylithReduction reductions[] = {KRYLITH_SUM, KRYLITH_DOT_UNCONJUGATED};
    OK(krylith_reduce_vectors(job.context, KRYLITH_COMPLEX_FLOAT, 2, reductions, both, both, found));
    CHECK(found[0] == -78 * I && found[1] == -650);
    OK(krylith_vector_dot(z, z, found));
    CHECK(found[0] == 650);
    INVALID(krylith_vector_copy(real, z), "cannot be converted");
    INVALID(krylith_vector_axpy(real, D(1), z), "`x` has another scalar type, KRYLITH_COMPLEX_FLOAT");
    INVALID(krylith_vector_dot(real, job.is_last ? z : real, found), "`y` has another scalar type");
    krylith_vector_destroy(real);
    krylith_vector_destroy(z);
}

// Every rank has the last row, the first, and the last again as its ghosts.
static void ghosts(void) {
    int64_t indices[] = {N, 1, N}, first, rows, all, count;
    double memory[N + 3] = {0}, *ghosts = memory + job.rows;
    KrylithVector *x, *like, *plain = vector_of(counting);
    OK(krylith_vector_create_ghosted(job.context, KRYLITH_DOUBLE, 1, job.rows, 3, indices, &x));
    OK(krylith_vector_sizes(x, &first, &rows, &all, &count));
    CHECK(first == job.first && rows == job.rows && all == N && count == 3);
    OK(krylith_vector_borrow_host(x, job.rows + 3, memory));
    OK(krylith_vector_copy(x, plain));
    OK(krylith_vector_update_ghosts_begin(x, KRYLITH_FORWARD));
    INVALID(krylith_vector_update_ghosts_begin(x, KRYLITH_FORWARD), "has begun");
    OK(krylith_vector_fill(x, D(1)));
    OK(krylith_vector_update_ghosts_end(x));
    CHECK(ghosts[0] == N && ghosts[1] == 1 && ghosts[2] == N);
    OK(krylith_vector_update_ghosts(x, KRYLITH_SUM));
    CHECK(!job.is_last || memory[job.rows - 1] == 1 + 2 * N * job.ranks);
    ghosts[1] = -job.rank;
    OK(krylith_vector_update_ghosts(x, KRYLITH_MINIMUM));
    CHECK(job.rank > 0 || memory[0] == 1 - job.ranks);

    OK(krylith_vector_create_like(x, &like));
    OK(krylith_vector_fill(like, D(3)));
    OK(krylith_vector_update_ghosts(like, KRYLITH_FORWARD));
    CHECK(entries_of(like)[job.rows + 2] == 3);

    INVALID(krylith_vector_update_ghosts_end(x), "no update");
    INVALID(krylith_vector_update_ghosts(plain, KRYLITH_FORWARD), "has no ghosts");
    INVALID(krylith_vector_update_ghosts(x, job.is_last ? 77 : KRYLITH_SUM), "`how` is 77");
    krylith_vector_destroy(x);
    indices[1] = !job.is_last;
    INVALID(krylith_vector_create_ghosted(job.context, KRYLITH_DOUBLE, 1, job.rows, 3, indices, &x),
            "item 2 of `indices` is 0, but must be from 1 to 12");
    krylith_vector_destroy(like);
    krylith_vector_destroy(plain);
}

static void misused_handles(void) {
    KrylithVector *x = vector_of(counting), *gone = vector_of(counting), *shorter, *out = x;
    double found;
    OK(krylith_vector_create(job.context, KRYLITH_DOUBLE, 1, &shorter));
    krylith_vector_destroy(gone);
    // The next vector is likely to get the memory of that one.
    KrylithVector *next = vector_of(counting);
    krylith_vector_destroy(gone);
    CHECK(holds(next, counting));
    INVALID(krylith_vector_dot(x, job.is_last ? gone : x, &found), "`y` is no handle, or has been destroyed");
    INVALID(krylith_vector_dot(x, job.is_last ? NULL : x, &found), "`y` is a null");
    INVALID(krylith_vector_dot(x, job.is_last ? shorter : x, &found), "but 12 are needed");
    INVALID(krylith_vector_axpy(x, D(1), shorter), "but 12 are needed");
    INVALID(krylith_vector_axpy(x, NULL, x), "`alpha` is a null");
    INVALID(krylith_vector_scale((KrylithVector *)job.context, D(1)),
            "`y` is a KrylithContext, but must be a KrylithVector");
    INVALID(krylith_solver_set_up((KrylithSolver *)&found), "`solver` is no handle");
    krylith_matrix_destroy((KrylithMatrix *)x);
    CHECK(strstr(krylith_message(), "must be a KrylithMatrix") && holds(x, counting));
    INVALID(krylith_vector_create(job.context, KRYLITH_DOUBLE, 1, job.is_last ? NULL : &out), "`out` is a null");
    INVALID(krylith_vector_create(job.context, KRYLITH_DOUBLE, -job.is_last, &out), "`rows` is -1");
    INVALID(krylith_vector_create(job.context, KRYLITH_INT32, 1, &out), "`scalar` is 7");
    FAILS(krylith_vector_create(job.context, KRYLITH_DOUBLE, INT64_MAX, &out), KRYLITH_OUT_OF_MEMORY, "past the limit");
    if (job.ranks > 1) INVALID(krylith_vector_create(job.context, 1 + job.is_last, 1, &out), "disagree on `scalar`");
    CHECK(!out);
    krylith_vector_destroy(next);
    krylith_vector_destroy(shorter);
    krylith_vector_destroy(x);
}

int main(void) {
    char version[32];
    sprintf(version, "%d.%d.%d", KRYLITH_VERSION_MAJOR, KRYLITH_VERSION_MINOR, KRYLITH_VERSION_PATCH);
    CHECK(!strcmp(version, krylith_version()));
#if !KRYLITH_VERSION_AT_LEAST(0, 1, 0) || KRYLITH_VERSION_AT_LEAST(KRYLITH_VERSION_MAJOR, KRYLITH_VERSION_MINOR + 1, 0)
#error "versions are compared wrongly"
#endif
    begin_job(NULL);
    updates(vector_of(zeros));
    borrowed_memory();
    reductions();
    complex_entries();
    ghosts();
    misused_handles();
    end_job("vectors");
}
