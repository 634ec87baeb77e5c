// Matrices from every kind of input, their algebra, their parts of a solver, and files, against dense references.
#include "job.h"

typedef double Dense[N][N];

#define EACH_ENTRY(i, j) for (int i = 0; i < N; i++) for (int j = 0; j < N; j++)

// Block tridiagonal in blocks of 2, and not symmetric.
static double entry(int i, int j) { return abs(i / 2 - j / 2) > 1 ? 0 : i == j ? 90 : 1 + i + 0.25 * j; }

static int equals(const KrylithMatrix *matrix, Dense expected) {
    int64_t first, rows, entries, starts[N + 1], columns[N * N];
    double values[N * N];
    Dense found = {{0}};
    OK(krylith_matrix_sizes(matrix, &first, &rows, &entries, NULL, NULL));
    OK(krylith_matrix_copy_csr64(matrix, 0, rows, entries, starts, columns, values));
    for (int row = 0; row < rows; row++) {
        for (int64_t at = starts[row]; at < starts[row + 1]; at++) found[first + row][columns[at]] = values[at];
    }
    return !memcmp(found + first, expected + first, rows * sizeof found[0]);
}

static int is_reference(const KrylithMatrix *matrix, double factor) {
    Dense expected;
    EACH_ENTRY(i, j) expected[i][j] = factor * entry(i, j);
    return equals(matrix, expected);
}

// Its values were these, and new ones are taken in the same order.
static void check_and_refill(KrylithMatrix *matrix, int64_t count, double *values) {
    KrylithMatrix *copy;
    CHECK(is_reference(matrix, 1));
    OK(krylith_matrix_create_copy(matrix, KRYLITH_PLAIN, &copy));
    for (int at = 0; at < count; at++) values[at] *= 2;
    INVALID(krylith_matrix_set_values(copy, count - job.is_last, values), "but the pattern has");
    OK(krylith_matrix_set_values(copy, count, values));
    CHECK(is_reference(copy, 2) && is_reference(matrix, 1));
    for (int at = 0; at < count; at++) values[at] /= 2;
    krylith_matrix_destroy(copy);
    krylith_matrix_destroy(matrix);
}

// Indices in both widths.
typedef struct {
    int64_t wide[2 * N * N];
    int32_t narrow[2 * N * N];
} Indices;

static void put(Indices *list, int at, int index) { list->wide[at] = list->narrow[at] = index; }

static Indices starts, first, second;
static double values[2 * N * N];

#define CREATE(format, is_wide, ...)                                                                           \
    (is_wide ? krylith_matrix_create_##format##64(job.context, KRYLITH_DOUBLE, __VA_ARGS__, LISTS(wide), values, &a) \
             : krylith_matrix_create_##format##32(job.context, KRYLITH_DOUBLE, __VA_ARGS__, LISTS(narrow), values, &a))

// Each entry comes in two halves, from any ranks.
static void coo(int is_wide) {
#define LISTS(width) first.width, second.width
    KrylithMatrix *a;
    int count = 0;
    for (int k = job.rank; k < 2 * N * N; k += job.ranks) {
        int i = k / 2 % N, j = k / 2 / N;
        if (!entry(i, j)) continue;
        put(&first, count, i + 1);
        put(&second, count, j + 1);
        values[count++] = entry(i, j) / 2;
    }
    OK(CREATE(coo, is_wide, 1, job.rows, job.rows, count));
    check_and_refill(a, count, values);
    if (job.is_last) put(&second, 2, N + 1);
    INVALID(CREATE(coo, is_wide, 1, job.rows, job.rows, count), "item 3 of `column_indices` is 13");
#undef LISTS
}

#define LISTS(width) starts.width, first.width

static void csc(int is_wide) {
    KrylithMatrix *a;
    int count = 0;
    put(&starts, 0, 1);
    EACH_ROW(j) {
        for (int i = N - 1; i >= 0; i--) {
            if (!entry(i, j)) continue;
            put(&first, count, i + 1);
            values[count++] = entry(i, j);
        }
        put(&starts, j - job.first + 1, count + 1);
    }
    OK(CREATE(csc, is_wide, 1, job.rows, job.rows, count));
    check_and_refill(a, count, values);
    INVALID(CREATE(csc, is_wide, 1, job.rows, job.rows, count - job.is_last), "`starts` runs from 1 to");
    if (job.is_last) put(&starts, 1, 999);
    INVALID(CREATE(csc, is_wide, 1, job.rows, job.rows, count), "item 3 of `starts` is less");
}

static void bsr(int is_wide, KrylithFlags flags) {
    KrylithMatrix *a;
    int count = 0;
    put(&starts, 0, 0);
    for (int i = job.first; i < job.end; i += 2) {
        for (int j = 0; j < N; j += 2) {
            if (!entry(i, j)) continue;
            for (int k = 0; k < 4; k++)
                values[4 * count + k] = flags ? entry(i + k % 2, j + k / 2) : entry(i + k / 2, j + k % 2);
            put(&first, count++, j / 2);
        }
        put(&starts, (i - job.first) / 2 + 1, count);
    }
    OK(CREATE(bsr, is_wide, 0, 2, flags, job.rows / 2, count));
    check_and_refill(a, 4 * count, values);
    INVALID(CREATE(bsr, is_wide, 0, job.is_last ? 0 : 2, flags, job.rows / 2, count), "`block_size` is 0");
    INVALID(CREATE(bsr, is_wide, 0, 2, KRYLITH_REPLICATED, job.rows / 2, count), "`flags` holds 16");
}

// The ranks take the rows of nodes in turn, in Fortran's order and with a marked node at each end.
static void add_reference(KrylithAssembly *assembly, double factor) {
    for (int64_t node = 1 + job.rank; node <= N / 2; node += job.ranks) {
        int64_t columns[] = {node - 1, node, node < N / 2 ? node + 1 : -5};
        double block[6][2];
        for (int k = 0; k < 12; k++) block[k / 2][k % 2] = factor * entry(2 * node - 2 + k % 2, 2 * node - 4 + k / 2);
        OK(krylith_assembly_add_block(assembly, 1, &node, 3, columns, block));
    }
}

static KrylithMatrix *assembled(void) {
    const KrylithFlags flags = KRYLITH_COLUMN_MAJOR | KRYLITH_SKIP_MARKED;
    KrylithAssembly *assembly, *again;
    KrylithMatrix *a, *other;
    int64_t one = 1, last = N / 2, beyond = N / 2 + 1;
    OK(krylith_assembly_create(job.context, KRYLITH_DOUBLE, 1, 2, flags, job.rows, job.rows, &assembly));
    add_reference(assembly, 5);
    if (job.is_last) INVALID(krylith_assembly_add_block(assembly, 1, &one, 1, &beyond, counting), "from 1 to 6");
    INVALID(krylith_assembly_finish_matrix(assembly, &a), "item 1 of `column_indices` is 7");
    add_reference(assembly, 1);
    OK(krylith_assembly_finish_matrix(assembly, &a));
    CHECK(is_reference(a, 1));

    OK(krylith_assembly_create_on_pattern(a, 1, 2, flags, &again));
    if (job.rank == 0) OK(krylith_assembly_add_block(again, 1, &one, 1, &one, counting));
    if (job.rank == 0) OK(krylith_assembly_insert_block(again, 1, &one, 1, &one, zeros));
    add_reference(again, 3);
    OK(krylith_assembly_finish_matrix(again, &other));
    CHECK(is_reference(other, 3));
    krylith_matrix_destroy(other);
    OK(krylith_assembly_add_block(again, 1, &one, 1, &last, counting));
    INVALID(krylith_assembly_finish_matrix(again, &other), "pattern");
    krylith_assembly_destroy(again);

    double expected[N];
    memcpy(expected, counting, sizeof expected);
    KrylithVector *b = vector_of(counting);
    OK(krylith_assembly_add_entries(assembly, 2, (int64_t[]){1, 0}, counting));
    OK(krylith_assembly_insert_entries(assembly, 1, &last, (double[]){job.rank, -1}));
    // A refused vector does not cost the entries.
    KrylithVector *shorter;
    OK(krylith_vector_create(job.context, KRYLITH_DOUBLE, 1, &shorter));
    INVALID(krylith_assembly_finish_vector(assembly, job.is_last ? shorter : b), "but 12 are needed");
    krylith_vector_destroy(shorter);
    OK(krylith_assembly_finish_vector(assembly, b));
    expected[0] += job.ranks;
    expected[1] += 2 * job.ranks;
    expected[N - 2] = job.ranks - 1;
    expected[N - 1] = -1;
    CHECK(holds(b, expected));
    krylith_assembly_destroy(assembly);

    OK(krylith_assembly_create(job.context, KRYLITH_DOUBLE, 0, 1, KRYLITH_DROP_OFF_RANK, job.rows, job.rows,
                               &assembly));
    OK(krylith_assembly_add_entries(assembly, 1, &one, D(10)));
    OK(krylith_assembly_finish_vector(assembly, b));
    expected[1] += 10;
    CHECK(holds(b, expected));
    INVALID(krylith_assembly_add_entries(assembly, 1, (int64_t[]){-1}, counting), "is -1");
    krylith_assembly_destroy(assembly);
    INVALID(krylith_assembly_create(job.context, KRYLITH_DOUBLE, 0, 5, 0, job.rows, job.rows, &assembly),
            "`block_size` is 5");
    krylith_vector_destroy(b);
    return a;
}

// `call` makes the matrix with these entries.
#define MAKES(call, formula)                         \
    do {                                             \
        Dense expected;                              \
        EACH_ENTRY(i, j) expected[i][j] = (formula); \
        OK(call);                                    \
        CHECK(equals(made, expected));               \
        krylith_matrix_destroy(made);                \
    } while (0)

static double square(int i, int j) {
    double sum = 0;
    for (int k = 0; k < N; k++) sum += entry(i, k) * entry(k, j);
    return sum;
}

static void algebra(KrylithMatrix *a) {
    double plain[N] = {0}, transposed[N] = {0}, diagonal[N];
    EACH_ENTRY(i, j) {
        plain[i] += entry(i, j) * counting[j];
        transposed[j] += entry(i, j) * counting[i];
        diagonal[i] = entry(i, i);
    }
    KrylithVector *x = vector_of(counting), *y;
    OK(krylith_matrix_create_vector(a, KRYLITH_PLAIN, &y));
    OK(krylith_matrix_apply(a, KRYLITH_TRANSPOSE, x, y));
    CHECK(holds(y, transposed));
    OK(krylith_matrix_diagonal(a, y));
    CHECK(holds(y, diagonal));

    KrylithMatrix *made;
    int64_t reversed[N];
    EACH_ROW(row) reversed[row - job.first] = N - row;
    MAKES(krylith_matrix_create_copy(a, KRYLITH_ADJOINT, &made), entry(j, i));
    MAKES(krylith_matrix_create_product(a, a, &made), square(i, j));
    MAKES(krylith_matrix_create_sum(a, D(2), a, &made), 3 * entry(i, j));
    MAKES(krylith_matrix_create_scaled(a, NULL, x, &made), entry(i, j) * counting[j]);
    MAKES(krylith_matrix_create_submatrix(a, 1, job.rows, reversed, job.rows, reversed, &made),
          entry(N - 1 - i, N - 1 - j));

    // The first row alone, whose product needs vectors of two lengths.
    KrylithVector *product;
    KrylithSolver *solver;
    double found;
    EACH_ROW(row) reversed[row - job.first] = row;
    OK(krylith_matrix_create_submatrix(a, 0, job.is_last, (int64_t[]){0}, job.rows, reversed, &made));
    OK(krylith_matrix_create_vector(made, KRYLITH_PLAIN, &product));
    OK(krylith_matrix_apply(made, KRYLITH_PLAIN, x, product));
    OK(krylith_vector_norm(product, KRYLITH_NORM1, &found));
    CHECK(found == plain[0]);
    INVALID(krylith_matrix_apply(a, KRYLITH_PLAIN, x, job.is_last ? product : y), "`y` has 1 rows, but 12 are needed");
    INVALID(krylith_matrix_diagonal(a, job.is_last ? product : y), "`diagonal` has 1 rows");
    OK(krylith_solver_create(made, NULL, &solver));
    INVALID(krylith_solver_set_up(solver), "must be square");
    krylith_solver_destroy(solver);
    krylith_vector_destroy(product);
    krylith_matrix_destroy(made);

    if (job.ranks > 1) INVALID(krylith_matrix_apply(a, job.is_last, x, y), "disagree on `op`");
    INVALID(krylith_matrix_create_product(a, job.is_last ? (void *)x : a, &made), "`b` is a KrylithVector");
    INVALID(krylith_matrix_set_block_size(a, 5), "does not divide");
    OK(krylith_matrix_apply(a, KRYLITH_PLAIN, x, x));
    CHECK(holds(x, plain));
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
}

// The last rank fixes the first row, and the first rank the last.
static void dirichlet(const KrylithMatrix *a, int with_columns) {
    int64_t ends[] = {1, N}, count = job.ranks == 1 ? 2 : job.rank != 1, *own = ends + (job.rank == 0 && job.ranks > 1);
    Dense expected;
    double load[N] = {0};
    EACH_ENTRY(i, j) {
        int is_fixed_row = i % (N - 1) == 0, is_fixed_column = with_columns && j % (N - 1) == 0;
        expected[i][j] = is_fixed_row ? 2 * (i == j) : is_fixed_column ? 0 : entry(i, j);
        load[i] += is_fixed_row ? expected[i][j] * counting[j] : is_fixed_column ? -entry(i, j) * counting[j] : 0;
    }
    KrylithMatrix *fixed;
    KrylithVector *x = vector_of(counting), *b = vector_of(zeros);
    OK(krylith_matrix_create_copy(a, KRYLITH_PLAIN, &fixed));
    INVALID(krylith_matrix_zero_rows(fixed, 0, count, own, D(2), x, b), "is 12, but must be from 0 to 11");
    INVALID(krylith_matrix_zero_rows(fixed, 1, count, own, D(2), job.is_last ? NULL : x, b), "`x` is a null");
    CHECK(is_reference(fixed, 1));
    OK((with_columns ? krylith_matrix_zero_rows_and_columns : krylith_matrix_zero_rows)(fixed, 1, count, own, D(2), x,
                                                                                        b));
    CHECK(equals(fixed, expected) && holds(b, load));
    if (with_columns) {
        OK(krylith_vector_fill(b, D(0)));
        OK(krylith_matrix_lift_boundary_values(a, 1, count, own, D(2), x, b));
        CHECK(holds(b, load));
    }
    krylith_matrix_destroy(fixed);
    krylith_vector_destroy(x);
    krylith_vector_destroy(b);
}

static void preconditioner(void) {
    KrylithMatrix *a = matrix_of(-1, 4, -2), *next = matrix_of(-1, 8, -2);
    KrylithPreconditioner *jacobi, *blocks;
    KrylithVector *x = vector_of(counting), *y = vector_of(zeros);
    double expected[N];
    OK(krylith_preconditioner_create(a, "pc = 'jacobi'", &jacobi));
    OK(krylith_preconditioner_refresh(jacobi, next));
    OK(krylith_preconditioner_apply(jacobi, KRYLITH_PLAIN, x, y));
    multiply(0, 0.125, 0, counting, expected);
    CHECK(holds(y, expected));
    INVALID(krylith_preconditioner_refresh(jacobi, job.is_last ? NULL : a), "`matrix` is a null");

    KrylithSolver *solver;
    OK(krylith_solver_create(a, "pc = 'pbjacobi'", &solver));
    OK(krylith_solver_set_block_sizes(solver, job.rows / 2, (int32_t[]){2, 2, 2, 2, 2, 2}));
    OK(krylith_preconditioner_create_from_solver(solver, &blocks));
    krylith_solver_destroy(solver);
    OK(krylith_preconditioner_apply(blocks, KRYLITH_TRANSPOSE, x, x));
    for (int row = 0; row < N; row++) expected[row] = (4 * counting[row] + (1 + row % 2) * counting[row ^ 1]) / 14;
    CHECK(holds(x, expected));
    krylith_preconditioner_destroy(jacobi);
    krylith_preconditioner_destroy(blocks);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
    krylith_matrix_destroy(a);
    krylith_matrix_destroy(next);
}

static void triangular(void) {
    KrylithMatrix *a = matrix_of(-1, 4, -2), *next = matrix_of(1, 2, 3), *singular = matrix_of(1, 0, 1);
    KrylithTriangular *lower, *unit_upper;
    double image[N], columns[2 * N];
    int64_t levels, longest_row;
    OK(krylith_triangular_create(a, KRYLITH_LOWER, 0, &lower));
    OK(krylith_triangular_analysis(lower, &levels, &longest_row));
    CHECK(levels == N && longest_row == 2);
    multiply(-0.5, 2, 0, counting, image);
    KrylithVector *x = vector_of(image), *y = vector_of(zeros);
    OK(krylith_triangular_solve(lower, KRYLITH_PLAIN, D(2), x, y));
    CHECK(holds(y, counting));

    OK(krylith_triangular_refresh(lower, next));
    multiply(0, 2, 1, counting, image);
    EACH_ROW(row) columns[row - job.first] = image[row], columns[job.rows + row - job.first] = -image[row];
    OK(krylith_triangular_solve_many(lower, KRYLITH_TRANSPOSE, D(1), job.rows, 2, columns, columns));
    EACH_ROW(row)
        CHECK(columns[row - job.first] == counting[row] && columns[job.rows + row - job.first] == -counting[row]);

    OK(krylith_triangular_create(singular, KRYLITH_UPPER, KRYLITH_UNIT_DIAGONAL, &unit_upper));
    multiply(0, 1, 1, counting, image);
    krylith_vector_destroy(x);
    x = vector_of(image);
    OK(krylith_triangular_solve(unit_upper, KRYLITH_PLAIN, D(1), x, x));
    CHECK(holds(x, counting));
    krylith_triangular_destroy(unit_upper);
    FAILS(krylith_triangular_create(singular, KRYLITH_UPPER, 0, &unit_upper), KRYLITH_NOT_SOLVED, "row 1");
    INVALID(krylith_triangular_create(a, KRYLITH_DIAGONAL, 0, &unit_upper), "`triangle` is 1");
    INVALID(krylith_triangular_solve(lower, KRYLITH_PLAIN, job.is_last ? NULL : D(1), x, y), "`alpha` is a null");
    krylith_triangular_destroy(lower);
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
    krylith_matrix_destroy(a);
    krylith_matrix_destroy(next);
    krylith_matrix_destroy(singular);
}

static void files(const KrylithMatrix *a) {
    const char *names[] = {"a.mtx", "a.npz", "a.petsc"}, *warnings;
    KrylithVector *x = vector_of(counting), *y = vector_of(zeros);
    KrylithMatrix *read;
    for (int k = 0; k < 3; k++) {
        int64_t rows, columns, vectors;
        KrylithScalar scalar;
        OK(krylith_matrix_write(a, k == 2 ? x : NULL, names[k]));
        OK(krylith_file_describe(job.context, names[k], &rows, &columns, &scalar, &vectors, &warnings));
        CHECK(rows == N && columns == N && scalar == KRYLITH_DOUBLE && vectors == (k == 2) && !*warnings);
        OK(krylith_matrix_read(job.context, scalar, 2, names[k], &read));
        CHECK(is_reference(read, 1));
        krylith_matrix_destroy(read);
    }
    OK(krylith_vector_read(y, 0, "a.petsc"));
    CHECK(holds(y, counting));
    OK(krylith_vector_write(x, "x.npy"));
    OK(krylith_vector_fill(y, D(0)));
    INVALID(krylith_vector_read(y, 1, "x.npy"), "`column` is 1");
    OK(krylith_vector_read(y, 0, "x.npy"));
    CHECK(holds(y, counting));
    FAILS(krylith_matrix_read(job.context, KRYLITH_DOUBLE, 1, "missing.mtx", &read), KRYLITH_FILE_ERROR, "missing.mtx");
    FAILS(krylith_vector_write(x, "missing/x.mtx"), KRYLITH_FILE_ERROR, "missing");
    INVALID(krylith_vector_write(x, job.is_last ? NULL : "x.mtx"), "`path` is a null");
    krylith_vector_destroy(x);
    krylith_vector_destroy(y);
}

int main(void) {
    begin_job(NULL);
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        coo(is_wide);
        csc(is_wide);
        bsr(is_wide, 0);
        bsr(is_wide, KRYLITH_COLUMN_MAJOR);
    }
    KrylithMatrix *a = assembled();
    algebra(a);
    dirichlet(a, 0);
    dirichlet(a, 1);
    files(a);
    krylith_matrix_destroy(a);
    preconditioner();
    triangular();
    end_job("matrices");
}
