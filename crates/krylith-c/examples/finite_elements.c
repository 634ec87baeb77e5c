// Solves -Δu = -6 on the unit square with bilinear elements, where u = x² + 2y² on the boundary. Each rank
// assembles a run of elements, whichever ranks own their nodes.
//   cc finite_elements.c $(pkg-config --cflags --libs krylith) && mpirun -n 3 ./a.out
#include <krylith.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 24, SIDE = CELLS + 1 };
static const double h = 1.0 / CELLS;

static void check(KrylithStatus status) {
    if (status == KRYLITH_OK) return;
    fprintf(stderr, "krylith: %s\n", krylith_message());
    exit(1);
}

static double exact(int64_t node) {
    double x = h * (node % SIDE), y = h * (node / SIDE);
    return x * x + 2 * y * y;
}

static int is_on_boundary(int64_t node) {
    return node % SIDE == 0 || node % SIDE == CELLS || node / SIDE == 0 || node / SIDE == CELLS;
}

// Elements go column by column, and nodes row by row, so most entries belong to other ranks.
static void add_element(KrylithAssembly *assembly, int64_t element) {
    int64_t corner = element % CELLS * SIDE + element / CELLS;
    int64_t nodes[4] = {corner, corner + 1, corner + SIDE + 1, corner + SIDE};
    double stiffness[4][4], load[4];
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) stiffness[i][j] = (i == j ? 4 : (i + j) % 2 ? -1 : -2) / 6.0;
        load[i] = -6 * h * h / 4;
    }
    check(krylith_assembly_add_block(assembly, 4, nodes, 4, nodes, stiffness));
    check(krylith_assembly_add_entries(assembly, 4, nodes, load));
}

int main(void) {
    KrylithContext *context;
    int rank;
    int64_t first, rows, first_element, elements;
    check(krylith_context_create_world(NULL, 0, &context));
    check(krylith_context_ranks(context, &rank, NULL));
    check(krylith_context_share_rows(context, SIDE * SIDE, 1, &first, &rows));
    check(krylith_context_share_rows(context, CELLS * CELLS, 1, &first_element, &elements));

    KrylithAssembly *assembly;
    KrylithMatrix *a;
    KrylithVector *b;
    check(krylith_assembly_create(context, KRYLITH_DOUBLE, 0, 1, 0, rows, rows, &assembly));
    for (int64_t k = 0; k < elements; k++) add_element(assembly, first_element + k);
    check(krylith_assembly_finish_matrix(assembly, &a));
    check(krylith_vector_create(context, KRYLITH_DOUBLE, rows, &b));
    check(krylith_assembly_finish_vector(assembly, b));

    // The solution lives in our own array, which starts with the boundary values.
    static double values[SIDE * SIDE];
    static int64_t fixed[4 * CELLS];
    int64_t count = 0;
    for (int64_t node = first; node < first + rows; node++) {
        if (!is_on_boundary(node)) continue;
        fixed[count++] = node;
        values[node - first] = exact(node);
    }
    KrylithVector *u;
    const double one = 1;
    check(krylith_vector_wrap(context, KRYLITH_DOUBLE, rows, values, &u));
    check(krylith_matrix_zero_rows_and_columns(a, 0, count, fixed, &one, u, b));

    KrylithSolver *solver;
    const char *summary;
    check(krylith_solver_create(a, "method = 'cg'\npc = 'amg'", &solver));
    check(krylith_solve_vector(solver, KRYLITH_PLAIN, b, u));
    check(krylith_report_text(solver, "summary", &summary));

    // On this mesh the elements are exact at the nodes.
    double error;
    for (int64_t row = 0; row < rows; row++) values[row] -= exact(first + row);
    check(krylith_vector_norm(u, KRYLITH_NORM_INF, &error));
    if (rank == 0) printf("%s\nlargest error: %.1e\n", summary, error);

    krylith_solver_destroy(solver);
    krylith_vector_destroy(u);
    krylith_vector_destroy(b);
    krylith_matrix_destroy(a);
    krylith_assembly_destroy(assembly);
    krylith_context_destroy(context);
    return !(error < 1e-6);
}
