// Curl curl plus mass on a Yee grid, with its gradient, its vertices and a known solution.
#include "common.h"

enum { SIDE = 5, VERTICES = SIDE * SIDE * SIDE, EDGES = 3 * (SIDE - 1) * SIDE * SIDE };

typedef struct {
    double a[EDGES][EDGES], points[VERTICES][3], signs[2 * EDGES], x[EDGES], b[EDGES];
    int64_t starts[EDGES + 1], ends[2 * EDGES];
} Cavity;

static inline void fill(Cavity *cavity) {
    const int steps[3] = {1, SIDE, SIDE * SIDE};
    const double turns[4] = {1, 1, -1, -1};
    int edge_from[VERTICES][3];
    int edges = 0;
    memset(cavity, 0, sizeof *cavity);
    for (int vertex = 0; vertex < VERTICES; vertex++) {
        for (int axis = 0; axis < 3; axis++) {
            int place = vertex / steps[axis] % SIDE;
            int edge = place + 1 < SIDE ? edges++ : -1;
            cavity->points[vertex][axis] = place;
            edge_from[vertex][axis] = edge;
            if (edge < 0) continue;
            cavity->starts[edge + 1] = 2 * edges;
            cavity->ends[2 * edge] = vertex;
            cavity->ends[2 * edge + 1] = vertex + steps[axis];
            cavity->signs[2 * edge] = -1;
            cavity->signs[2 * edge + 1] = 1;
            cavity->a[edge][edge] = 0.01;
            cavity->x[edge] = sin(edge);
        }
    }
    for (int vertex = 0; vertex < VERTICES; vertex++) {
        for (int axis = 0; axis < 3; axis++) {
            int next = (axis + 1) % 3;
            if (edge_from[vertex][axis] < 0 || edge_from[vertex][next] < 0) continue;
            int face[4] = {edge_from[vertex][axis], edge_from[vertex + steps[axis]][next],
                           edge_from[vertex + steps[next]][axis], edge_from[vertex][next]};
            for (int k = 0; k < 16; k++) cavity->a[face[k / 4]][face[k % 4]] += turns[k / 4] * turns[k % 4];
        }
    }
    for (int row = 0; row < EDGES; row++) {
        for (int column = 0; column < EDGES; column++) cavity->b[row] += cavity->a[row][column] * cavity->x[column];
    }
}

// For the rows from `first` up to `end`.
static inline KrylithSolver *ams_for(const KrylithContext *context, const Cavity *cavity, int first, int end) {
    // An edge shares a face with 12 others at most.
    int64_t starts[EDGES + 1] = {0}, columns[13 * EDGES], entries = 0;
    double values[13 * EDGES];
    for (int row = first; row < end; row++) {
        for (int column = 0; column < EDGES; column++) {
            if (cavity->a[row][column] == 0) continue;
            columns[entries] = column;
            values[entries++] = cavity->a[row][column];
        }
        starts[row - first + 1] = entries;
    }
    KrylithMatrix *a;
    KrylithSolver *solver;
    int rows = end - first;
    OK(krylith_matrix_create_csr64(context, KRYLITH_DOUBLE, 0, rows, EDGES, entries, starts, columns, values, &a));
    OK(krylith_solver_create(a, "pc = 'ams'\nrtol = 1e-10", &solver));
    krylith_matrix_destroy(a);
    return solver;
}

static inline KrylithStatus try_gradient(KrylithSolver *solver, const Cavity *cavity, int first, int end) {
    int rows = end - first;
    return krylith_solver_set_gradient(solver, 0, rows, VERTICES, 2 * rows, cavity->starts, cavity->ends + 2 * first,
                                       cavity->signs + 2 * first);
}

static inline void check_solution(KrylithSolver *solver, const Cavity *cavity, int first, int end) {
    double x[EDGES];
    OK(krylith_solve(solver, end - first, cavity->b + first, x));
    CHECK(!strcmp(text(solver, "preconditioner"), "ams") && number(solver, "iterations") <= 20);
    for (int row = first; row < end; row++) CHECK(fabs(x[row - first] - cavity->x[row]) < 1e-6);
}
