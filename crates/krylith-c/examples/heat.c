// Explicit steps of the heat equation on a periodic grid. The heat must be conserved, and a wave must decay at the
// stencil's own rate. The output is the same on any number of ranks.
//   cc heat.c $(pkg-config --cflags --libs krylith) -lm && mpirun -n 3 ./a.out
#include <krylith.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { NY = 30, NX = 40, STEPS = 50 };
static const double rate = 0.2, pi = 3.141592653589793;

static void check(KrylithStatus status) {
    if (status == KRYLITH_OK) return;
    fprintf(stderr, "krylith: %s\n", krylith_message());
    exit(1);
}

int main(void) {
    KrylithContext *context;
    KrylithGrid *grid;
    int rank;
    const int64_t shape[] = {NY, NX}, widths[] = {1, 1};
    const int periodic[] = {1, 1};
    int64_t corner[2], sides[2], length;
    check(krylith_context_create_world(NULL, 0, &context));
    check(krylith_context_ranks(context, &rank, NULL));
    check(krylith_grid_create(context, 0, 2, shape, widths, periodic, NULL, &grid));
    check(krylith_grid_box(grid, 2, corner, sides, &length));

    double *arrays[2];
    KrylithField *fields[2];
    for (int k = 0; k < 2; k++) {
        arrays[k] = calloc(length, sizeof(double));
        check(krylith_field_create(grid, KRYLITH_DOUBLE, length, arrays[k], &fields[k]));
    }
    const int64_t stride = sides[1] + 2;
    for (int64_t j = 1; j <= sides[0]; j++) {
        for (int64_t i = 1; i <= sides[1]; i++) {
            double y = corner[0] + j - 1, x = corner[1] + i - 1;
            arrays[0][j * stride + i] = 1 + cos(2 * pi * y / NY) * cos(2 * pi * x / NX);
        }
    }

    for (int step = 0; step < STEPS; step++) {
        double *u = arrays[step % 2], *next = arrays[1 - step % 2];
        check(krylith_field_exchange(fields[step % 2]));
        for (int64_t j = 1; j <= sides[0]; j++) {
            for (int64_t at = j * stride + 1; at <= j * stride + sides[1]; at++) {
                next[at] = u[at] + rate * (u[at - 1] + u[at + 1] + u[at - stride] + u[at + stride] - 4 * u[at]);
            }
        }
    }

    const KrylithReduction reductions[] = {KRYLITH_MEAN, KRYLITH_MAXIMUM, KRYLITH_NORM2};
    KrylithField *last[] = {fields[STEPS % 2], fields[STEPS % 2], fields[STEPS % 2]};
    double found[3];
    check(krylith_reduce_fields(context, KRYLITH_DOUBLE, 3, reductions, last, KRYLITH_ALL_RANKS, 3, found));
    if (rank == 0) printf("mean %.17g, maximum %.17g, root mean square %.17g\n", found[0], found[1], found[2]);

    double amplitude = pow(1 + rate * (2 * cos(2 * pi / NY) + 2 * cos(2 * pi / NX) - 4), STEPS);
    double expected[] = {1, 1 + amplitude, sqrt(1 + amplitude * amplitude / 4)};
    int wrong = 0;
    for (int k = 0; k < 3; k++) wrong |= !(fabs(found[k] - expected[k]) < 1e-12);

    for (int k = 0; k < 2; k++) {
        krylith_field_destroy(fields[k]);
        free(arrays[k]);
    }
    krylith_grid_destroy(grid);
    krylith_context_destroy(context);
    return wrong;
}
