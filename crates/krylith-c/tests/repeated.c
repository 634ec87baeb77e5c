// A repeated solve allocates nothing, and neither does reading its numbers. It needs glibc, whose malloc it wraps.
#include "common.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static long allocations;

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    allocations++;
    return __libc_realloc(block, size);
}

int main(void) {
    const char *options[] = {"method = 'direct'", "method = 'cg'\npc = 'jacobi'"};
    Rows a = tridiagonal(0, N, -1, 4, -1);
    double b[N] = {1, 2, 3}, x[N];
    KrylithContext *context;
    OK(krylith_context_create(NULL, 1, &context));
    for (int k = 0; k < 2; k++) {
        KrylithSolver *solver = solver_for(context, &a, options[k]);
        for (int round = 0; round < 8; round++) {
            long before = allocations;
            OK(krylith_solve(solver, N, b, x));
            CHECK(solves(&a, b, x) && number(solver, "converged") && number(solver, "iterations") > 0);
            CHECK(round > 0 || allocations > before);
            CHECK(round < 4 || allocations == before);
        }
        krylith_solver_destroy(solver);
    }
    krylith_context_destroy(context);
    puts("repeated solves ... ok");
}
