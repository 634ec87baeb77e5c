// The C part of calls.py, which writes the system's file and describes the calls.
// It prints the seconds of each call that is named.
#include <krylith.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t rows, entries, count;
static int32_t *starts, *columns;
static double *values, *b, *x;
static KrylithContext *context;
static KrylithMatrix *matrix;
static KrylithSolver *solver;
static const char *options;

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(KrylithStatus status) {
    if (status != KRYLITH_OK) fail(krylith_message());
}

static void *take(FILE *file, size_t size, size_t items) {
    void *array = malloc(size * items);
    if (!array || fread(array, size, items, file) != items) fail("the system cannot be read");
    return array;
}

static void read_system(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("the system's file cannot be opened");
    int64_t *sizes = take(file, sizeof *sizes, 3);
    rows = sizes[0];
    entries = sizes[1];
    count = sizes[2];
    starts = take(file, sizeof *starts, rows + 1);
    columns = take(file, sizeof *columns, entries);
    values = take(file, sizeof *values, entries);
    b = take(file, sizeof *b, rows * count);
    x = malloc(sizeof *x * rows * count);
    free(sizes);
    fclose(file);
}

static void create(void) {
    check(krylith_matrix_create_csr32(context, KRYLITH_DOUBLE, 0, rows, rows, entries, starts, columns, values, &matrix));
    check(krylith_solver_create(matrix, options, &solver));
}

static void destroy(void) {
    krylith_solver_destroy(solver);
    krylith_matrix_destroy(matrix);
}

static void in_turn(void) {
    for (int64_t column = 0; column < count; column++) {
        check(krylith_solve(solver, rows, b + column * rows, x + column * rows));
    }
}

static void together(void) {
    check(krylith_solve_many(solver, KRYLITH_PLAIN, rows, count, b, NULL, x));
}

static void afresh(void) {
    destroy();
    create();
    in_turn();
}

static void update(void) {
    check(krylith_matrix_set_values(matrix, entries, values));
    check(krylith_solver_update(solver, matrix, NULL, KRYLITH_REFRESH));
    in_turn();
}

static double round_of(void (*call)(void), long calls) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long done = 0; done < calls; done++) call();
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
}

// The best of five rounds of at least 50 ms.
static double seconds(void (*call)(void)) {
    long calls = 1;
    double best = INFINITY;
    call();
    while (round_of(call, calls) < 0.05) calls *= 2;
    for (int round = 0; round < 5; round++) best = fmin(best, round_of(call, calls) / calls);
    return best;
}

static const struct {
    const char *name, *options;
    void (*call)(void);
} CALLS[] = {
    {"solve", NULL, afresh},
    {"kept", "method = 'direct'", in_turn},
    {"update", "method = 'direct'", update},
    {"cg", "method = 'cg'\npc = 'none'\nscaled_test = false\nerror_test = false", afresh},
    {"together", "method = 'cg'\npc = 'amg'", together},
    {"in_turn", "method = 'cg'\npc = 'amg'", in_turn},
};

int main(int argc, char **argv) {
    if (argc < 2) fail("usage: calls FILE CALL...");
    read_system(argv[1]);
    check(krylith_context_create("cpu", 0, &context));
    for (int argument = 2; argument < argc; argument++) {
        size_t known = 0;
        while (strcmp(CALLS[known].name, argv[argument])) {
            if (++known == sizeof CALLS / sizeof *CALLS) fail("there is no such call");
        }
        options = CALLS[known].options;
        create();
        printf("%e\n", seconds(CALLS[known].call));
        destroy();
    }
    krylith_context_destroy(context);
    return 0;
}
