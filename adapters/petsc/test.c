// A PETSc program that knows nothing of Krylith. Each test chooses it by options, under a prefix of its own, and checks
// the residual with PETSc's product.

#include <petscdmda.h>
#include <petscts.h>

#define CHECK(condition) PetscCheck(condition, PETSC_COMM_SELF, PETSC_ERR_PLIB, "%s", #condition)

#ifdef PETSC_USE_COMPLEX
#define TWIST (0.3 * PETSC_i)
#else
#define TWIST 0
#endif

#if PETSC_VERSION_GE(3, 20, 0)
#define INCONSISTENT PC_INCONSISTENT_RHS
#else
#define INCONSISTENT PC_FACTOR_OTHER
#endif

#define WORLD PETSC_COMM_WORLD
#define SOLVE "-ksp_type preonly "
#define AMG "-pc_krylith_pc amg "

enum { SIDE = 24, NODES = SIDE * SIDE };

static PetscErrorCode create(MPI_Comm comm, MatType type, PetscInt block, PetscInt own_rows, Mat *a) {
    PetscCall(MatCreate(comm, a));
    PetscCall(MatSetSizes(*a, own_rows, own_rows, block * NODES, block * NODES));
    PetscCall(MatSetBlockSize(*a, block));
    PetscCall(MatSetType(*a, type));
    PetscCall(MatSetUp(*a));
    return 0;
}

static PetscErrorCode assemble(Mat a) {
    PetscCall(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY));
    return 0;
}

// A grid's 5-point stencil for each unknown of a node, with these couplings to the east and the west.
static PetscErrorCode fill(Mat a, PetscScalar east, PetscScalar west) {
    PetscInt first, end, block;
    PetscCall(MatGetOwnershipRange(a, &first, &end));
    PetscCall(MatGetBlockSize(a, &block));
    for (PetscInt row = first; row < end; row++) {
        const PetscInt node = row / block;
        const PetscInt columns[] = {row, node % SIDE < SIDE - 1 ? row + block : -1, node % SIDE ? row - block : -1,
                                    node < NODES - SIDE ? row + block * SIDE : -1,
                                    node >= SIDE ? row - block * SIDE : -1};
        const PetscScalar values[] = {4, east, west, -1, -1};
        PetscCall(MatSetValues(a, 1, &row, 5, columns, values, INSERT_VALUES));
    }
    return assemble(a);
}

static PetscErrorCode poisson(MPI_Comm comm, PetscInt block, Mat *a) {
    PetscCall(create(comm, MATAIJ, block, PETSC_DECIDE, a));
    return fill(*a, -1, -1);
}

enum { PREFIX_SIZE = 16 };

// Puts a new prefix before each option.
static PetscErrorCode give_options(const char *options, char prefix[PREFIX_SIZE]) {
    static int count;
    char all[1024];
    PetscCall(PetscSNPrintf(prefix, PREFIX_SIZE, "t%d_", count++));
    PetscCall(PetscSNPrintf(all, sizeof all, "-prefix_push %s -pc_type krylith -ksp_rtol 1e-9 %s -prefix_pop", prefix,
                            options));
    return PetscOptionsInsertString(NULL, all);
}

static PetscErrorCode solver(Mat a, Mat p, const char *options, KSP *ksp) {
    char prefix[PREFIX_SIZE];
    PetscCall(give_options(options, prefix));
    PetscCall(KSPCreate(PetscObjectComm((PetscObject)a), ksp));
    PetscCall(KSPSetOptionsPrefix(*ksp, prefix));
    PetscCall(KSPSetOperators(*ksp, a, p));
    PetscCall(KSPSetFromOptions(*ksp));
    return 0;
}

typedef struct {
    KSPConvergedReason reason;
    PCFailedReason failure;
    PetscInt iterations;
    PetscReal residual;
    PetscScalar sum;
} Outcome;

// Solves for a b in the range, plus a constant.
static PetscErrorCode attempt(KSP ksp, PetscBool transposed, PetscScalar constant, Outcome *outcome) {
    Mat a;
    Vec x, b, r;
    PC pc;
    PetscReal norm;
    PetscCall(KSPGetOperators(ksp, &a, NULL));
    PetscCall(MatCreateVecs(a, &x, &b));
    PetscCall(VecDuplicate(b, &r));
    PetscCall(VecSetRandom(x, NULL));
    PetscCall(MatMult(a, x, b));
    PetscCall(VecShift(b, constant));
    PetscCall(transposed ? KSPSolveTranspose(ksp, b, x) : KSPSolve(ksp, b, x));
    PetscCall(KSPGetConvergedReason(ksp, &outcome->reason));
    PetscCall(KSPGetIterationNumber(ksp, &outcome->iterations));
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(PCGetFailedReason(pc, &outcome->failure));
    PetscCall(transposed ? MatMultTranspose(a, x, r) : MatMult(a, x, r));
    PetscCall(VecAXPY(r, -1, b));
    PetscCall(VecNorm(r, NORM_2, &outcome->residual));
    PetscCall(VecNorm(b, NORM_2, &norm));
    outcome->residual /= norm;
    PetscCall(VecSum(x, &outcome->sum));
    PetscCall(VecDestroy(&x));
    PetscCall(VecDestroy(&b));
    PetscCall(VecDestroy(&r));
    return 0;
}

static PetscErrorCode solves_form(KSP ksp, PetscBool transposed, PetscInt most_iterations) {
    Outcome outcome;
    PetscCall(attempt(ksp, transposed, 0, &outcome));
    PetscCheck(outcome.reason > 0 && outcome.residual < 1e-8 && outcome.iterations <= most_iterations, PETSC_COMM_SELF,
               PETSC_ERR_PLIB, "%s after %d iterations, with the residual %g", KSPConvergedReasons[outcome.reason],
               (int)outcome.iterations, (double)outcome.residual);
    return 0;
}

static PetscErrorCode solves(KSP ksp, PetscInt most_iterations) {
    return solves_form(ksp, PETSC_FALSE, most_iterations);
}

static PetscErrorCode solves_once(Mat a, const char *options, PetscInt most_iterations) {
    KSP ksp;
    PetscCall(solver(a, a, options, &ksp));
    PetscCall(solves(ksp, most_iterations));
    return KSPDestroy(&ksp);
}

static PetscErrorCode shows(KSP ksp, const char *words) {
    const MPI_Comm comm = PetscObjectComm((PetscObject)ksp);
    PetscMPIInt rank;
    PetscViewer viewer;
    char text[8192] = "";
    FILE *file = tmpfile();
    CHECK(file);
    PetscCallMPI(MPI_Comm_rank(comm, &rank));
    PetscCall(PetscViewerASCIIOpenWithFILE(comm, file, &viewer));
    PetscCall(KSPView(ksp, viewer));
    PetscCall(PetscViewerDestroy(&viewer));
    rewind(file);
    CHECK(fread(text, 1, sizeof text - 1, file) > 0 || rank > 0);
    fclose(file);
    PetscCheck(rank > 0 || strstr(text, words), PETSC_COMM_SELF, PETSC_ERR_PLIB, "no '%s' in\n%s", words, text);
    return 0;
}

static PetscErrorCode fails(KSP ksp, PetscScalar constant, PCFailedReason failure, const char *words) {
    Outcome outcome;
    PetscCall(attempt(ksp, PETSC_FALSE, constant, &outcome));
    CHECK(outcome.reason == KSP_DIVERGED_PC_FAILED);
    CHECK(outcome.failure == failure);
    return shows(ksp, words);
}

static PetscErrorCode methods(void) {
    Mat a;
    KSP ksp;
    Outcome outcome;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(solves_once(a, SOLVE, 1));
    PetscCall(solves_once(a, "-ksp_type cg", 100));
    const char *const types[] = {"cg", "fcg", "pipecg", "cr", "minres", "gmres", "fgmres", "gcr", "bcgs", "bicg"};
    for (size_t k = 0; k < sizeof types / sizeof *types; k++) {
        char options[64];
        PetscCall(PetscSNPrintf(options, sizeof options, AMG "-ksp_rtol 1e-12 -ksp_type %s", types[k]));
        PetscCall(solver(a, a, options, &ksp));
        PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
        PetscCheck(outcome.residual < 2e-11 && outcome.iterations < 25, PETSC_COMM_SELF, PETSC_ERR_PLIB,
                   "%s has the residual %g after %d iterations", types[k], (double)outcome.residual,
                   (int)outcome.iterations);
        PetscCall(KSPDestroy(&ksp));
    }
    PetscCall(solves_once(a, "-ksp_type fgmres -pc_krylith_mode solve", 2));

    // Krylith's Jacobi is PETSc's, so one application is all that runs.
    PetscCall(solver(a, a, "-ksp_type cg -pc_type jacobi", &ksp));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
    PetscCall(KSPDestroy(&ksp));
    const PetscInt expected = outcome.iterations;
    PetscCall(solver(a, a, "-ksp_type cg -pc_krylith_pc jacobi", &ksp));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
    CHECK(outcome.iterations == expected && expected > 50);
    PetscCall(shows(ksp, "as a preconditioner"));
    PetscCall(KSPSetType(ksp, KSPPREONLY));
    PetscCall(solves(ksp, 1));
    PetscCall(KSPDestroy(&ksp));
    return MatDestroy(&a);
}

static PetscErrorCode options(void) {
    Mat a;
    KSP ksp;
    Outcome outcome;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(
        solver(a, a, SOLVE AMG "-pc_krylith_method gmres -pc_krylith_pc.amg.sweeps 2 -pc_krylith_threads 1", &ksp));
    PetscCall(solves(ksp, 1));
    PetscCall(shows(ksp, "gmres + amg"));
    PetscCall(shows(ksp, "sweeps = 2"));
    PetscCall(KSPSetFromOptions(ksp));
    PetscCall(solves(ksp, 1));
    PetscCall(shows(ksp, "set-ups: 1,"));
    PetscCall(KSPDestroy(&ksp));

    PetscCall(solver(a, a, SOLVE AMG "-ksp_rtol 1e-5", &ksp));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
    CHECK(outcome.residual < 1e-5 && outcome.residual > 1e-8);
    PetscCall(KSPDestroy(&ksp));

    PC pc;
    PetscCall(KSPCreate(WORLD, &ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(KSPSetType(ksp, KSPPREONLY));
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(PCSetType(pc, "krylith"));
    PetscCall(solves(ksp, 1));
    PetscCall(KSPSetOptionsPrefix(ksp, "own_"));
    PetscCall(PetscOptionsSetValue(NULL, "-own_pc_krylith_pc", "amg"));
    PetscCall(KSPSetFromOptions(ksp));
    PetscCall(solves(ksp, 1));
    PetscCall(KSPSetTolerances(ksp, 1e-3, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
    CHECK(outcome.residual < 1e-3 && outcome.residual > 1e-7);
    PetscCall(KSPDestroy(&ksp));
    PetscCall(solves_once(a, SOLVE AMG "-ksp_rtol 1e-2 -pc_krylith_rtol 1.e-10 -pc_krylith_error_test false", 1));

    FILE *file;
    PetscCall(PetscFOpen(WORLD, "options.toml", "w", &file));
    PetscCall(PetscFPrintf(WORLD, file, "\xEF\xBB\xBFmethod = 'bicgstab'\r\n[pc]\r\nkind = 'ilu0'"));
    PetscCall(PetscFClose(WORLD, file));
    PetscCall(solver(a, a, SOLVE "-pc_krylith_config options.toml -pc_krylith_max_iters 500", &ksp));
    PetscCall(solves(ksp, 1));
    PetscCall(shows(ksp, "bicgstab + ilu0"));
    PetscCall(KSPDestroy(&ksp));
    return MatDestroy(&a);
}

static PetscErrorCode formats(void) {
    const MatType types[] = {MATAIJ, MATBAIJ, MATSBAIJ, MATDENSE};
    Mat a, nest;
    KSP ksp;
    PetscMPIInt rank;
    for (int k = 0; k < 4; k++) {
        PetscCall(create(WORLD, types[k], k < 3 ? 2 : 1, PETSC_DECIDE, &a));
        if (k == 2) PetscCall(MatSetOption(a, MAT_IGNORE_LOWER_TRIANGULAR, PETSC_TRUE));
        PetscCall(fill(a, -0.5 + TWIST, -0.5 + TWIST));
        PetscCall(solver(a, a, SOLVE, &ksp));
        PetscCall(solves(ksp, 1));
        if (k < 3) PetscCall(shows(ksp, "2 unknowns per node"));
        PetscCall(MatShift(a, 1));
        PetscCall(solves(ksp, 1));
        PetscCall(KSPDestroy(&ksp));
        PetscCall(MatDestroy(&a));
    }

    PetscCall(create(WORLD, MATSBAIJ, 1, PETSC_DECIDE, &a));
    PetscCall(MatSetOption(a, MAT_IGNORE_LOWER_TRIANGULAR, PETSC_TRUE));
    PetscCall(fill(a, -0.5 + TWIST, 0));
    PetscCall(MatSetOption(a, MAT_HERMITIAN, PETSC_TRUE));
    PetscCall(solves_once(a, SOLVE, 1));
    PetscCall(MatDestroy(&a));

    // All rows are on the first rank.
    PetscCallMPI(MPI_Comm_rank(WORLD, &rank));
    PetscCall(create(WORLD, MATAIJ, 1, rank ? 0 : NODES, &a));
    PetscCall(fill(a, -1, -1));
    PetscCall(solves_once(a, SOLVE, 1));
    PetscCall(solves_once(a, "-ksp_type cg " AMG, 20));
    PetscCall(MatDestroy(&a));

    PetscCall(poisson(WORLD, 1, &a));
    const Mat blocks[] = {a, NULL, NULL, a};
    PetscCall(MatCreateNest(WORLD, 2, NULL, 2, NULL, blocks, &nest));
    PetscCall(solves_once(nest, SOLVE, 1));
    PetscCall(MatDestroy(&nest));
    return MatDestroy(&a);
}

static PetscErrorCode sequence(const char *options, PetscInt iterations) {
    Mat a;
    KSP ksp;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(solver(a, a, options, &ksp));
    PetscCall(solves(ksp, iterations));
    PetscCall(solves(ksp, iterations));
    PetscCall(fill(a, -0.7 + TWIST, -1.1));
    PetscCall(solves(ksp, iterations));
    PetscCall(solves_form(ksp, PETSC_TRUE, iterations));
    PetscCall(shows(ksp, "set-ups: 1, refreshes: 1"));

    PetscCall(KSPSetReusePreconditioner(ksp, PETSC_TRUE));
    PetscCall(MatShift(a, 0.01));
    PetscCall(solves(ksp, iterations));
    PetscCall(shows(ksp, "set-ups: 1, refreshes: 1"));
    PetscCall(KSPSetReusePreconditioner(ksp, PETSC_FALSE));

    PetscCall(MatSetOption(a, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
    PetscCall(MatSetValue(a, 0, NODES - 1, -0.5, INSERT_VALUES));
    PetscCall(assemble(a));
    PetscCall(solves(ksp, iterations));
    PetscCall(MatDestroy(&a));

    PetscCall(poisson(WORLD, 2, &a));
    PetscCall(KSPReset(ksp));
    PetscCall(KSPSetOperators(ksp, a, a));
    PetscCall(solves(ksp, iterations));
    PetscCall(KSPDestroy(&ksp));
    return MatDestroy(&a);
}

// Each pattern has as many entries as the last, and only the last row differs.
static PetscErrorCode patterns_of_one_size(void) {
    Mat a;
    KSP ksp;
    PetscInt first, end, rows[2 * NODES], columns[2 * NODES];
    PetscScalar values[2 * NODES];
    PetscCall(create(WORLD, MATAIJ, 1, PETSC_DECIDE, &a));
    PetscCall(MatGetOwnershipRange(a, &first, &end));
    PetscCall(solver(a, a, SOLVE, &ksp));
    for (PetscInt corner = 0; corner < 3; corner++) {
        const PetscInt entries = 2 * (end - first);
        for (PetscInt k = 0; k < entries; k++) {
            rows[k] = first + k / 2;
            columns[k] = rows[k] + k % 2 < NODES ? rows[k] + k % 2 : corner;
            values[k] = k % 2 ? -1 : 4;
        }
        PetscCall(MatSetPreallocationCOO(a, entries, rows, columns));
        PetscCall(MatSetValuesCOO(a, values, INSERT_VALUES));
        PetscCall(solves(ksp, 1));
    }
    PetscCall(KSPDestroy(&ksp));
    return MatDestroy(&a);
}

static PetscErrorCode two_matrices(void) {
    Mat a, p, shell;
    KSP ksp;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(poisson(WORLD, 1, &p));
    PetscCall(MatShift(a, 0.02));
    PetscCall(solver(a, p, SOLVE AMG, &ksp));
    PetscCall(solves(ksp, 1));
    PetscCall(MatShift(a, 0.02));
    PetscCall(solves(ksp, 1));
    PetscCall(MatShift(p, 0.02));
    PetscCall(solves(ksp, 1));
    PetscCall(shows(ksp, "set-ups: 1, refreshes: 1"));
    PetscCall(KSPDestroy(&ksp));

    PetscCall(MatCreateComposite(WORLD, 1, &a, &shell));
    PetscCall(solver(shell, p, "-ksp_type cg " AMG, &ksp));
    PetscCall(solves(ksp, 20));
    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatDestroy(&shell));
    PetscCall(MatDestroy(&p));
    return MatDestroy(&a);
}

// Diffusion, a drift to the east and a cubic sink, on a periodic grid.
static PetscErrorCode rates(DMDALocalInfo *grid, PETSC_UNUSED PetscReal time, void *state, void *result,
                            PETSC_UNUSED void *context) {
    PetscScalar **u = state;
    PetscScalar **rate = result;
    for (PetscInt j = grid->ys; j < grid->ys + grid->ym; j++) {
        for (PetscInt i = grid->xs; i < grid->xs + grid->xm; i++) {
            const PetscScalar inflow = 2 * u[j][i - 1] + u[j][i + 1] + u[j - 1][i] + u[j + 1][i];
            rate[j][i] = inflow - (5 + u[j][i] * u[j][i]) * u[j][i];
        }
    }
    return 0;
}

static PetscErrorCode integrate(const char *options, Vec *u) {
    char prefix[PREFIX_SIZE];
    DM grid;
    TS ts;
    TSConvergedReason reason;
    PetscCall(give_options(options, prefix));
    PetscCall(DMDACreate2d(WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_PERIODIC, DMDA_STENCIL_STAR, 15, 15, PETSC_DECIDE,
                           PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateGlobalVector(grid, u));
    PetscCall(TSCreate(WORLD, &ts));
    PetscCall(TSSetOptionsPrefix(ts, prefix));
    PetscCall(TSSetDM(ts, grid));
    PetscCall(DMDATSSetRHSFunctionLocal(grid, INSERT_VALUES, rates, NULL));
    PetscCall(TSSetType(ts, TSBEULER));
    PetscCall(TSSetTimeStep(ts, 2));
    PetscCall(TSSetMaxSteps(ts, 2));
    PetscCall(TSSetExactFinalTime(ts, TS_EXACTFINALTIME_STEPOVER));
    PetscCall(TSSetFromOptions(ts));
    PetscCall(VecSetRandom(*u, NULL));
    PetscCall(TSSolve(ts, *u));
    PetscCall(TSGetConvergedReason(ts, &reason));
    CHECK(reason == TS_CONVERGED_ITS);
    PetscCall(TSDestroy(&ts));
    return DMDestroy(&grid);
}

// Newton's method within implicit steps, against PETSc's own Jacobi.
static PetscErrorCode time_steps(const char *options) {
    Vec expected, found;
    PetscReal error;
    PetscCall(integrate("-pc_type jacobi", &expected));
    PetscCall(integrate(options, &found));
    PetscCall(VecAXPY(found, -1, expected));
    PetscCall(VecNorm(found, NORM_INFINITY, &error));
    CHECK(error < 1e-7);
    PetscCall(VecDestroy(&expected));
    return VecDestroy(&found);
}

static PetscErrorCode several_columns(void) {
    Mat a, b, x, image;
    KSP ksp;
    PetscInt rows;
    PetscReal residual, norm;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(MatGetLocalSize(a, &rows, NULL));
    PetscCall(MatCreate(WORLD, &b));
    PetscCall(MatSetSizes(b, rows, PETSC_DECIDE, NODES, 5));
    PetscCall(MatSetType(b, MATDENSE));
    PetscCall(MatDenseSetLDA(b, rows + 3));
    PetscCall(MatSetUp(b));
    PetscCall(MatSetRandom(b, NULL));
    PetscCall(MatDuplicate(b, MAT_DO_NOT_COPY_VALUES, &x));
    PetscCall(solver(a, a, "-ksp_type cg " AMG, &ksp));
    PetscCall(solves(ksp, 20));
    PetscCall(KSPSetType(ksp, KSPPREONLY));
    PetscCall(KSPMatSolve(ksp, b, x));
    PetscCall(MatMatMult(a, x, MAT_INITIAL_MATRIX, PETSC_DEFAULT, &image));
    PetscCall(MatAXPY(image, -1, b, SAME_NONZERO_PATTERN));
    PetscCall(MatNorm(image, NORM_FROBENIUS, &residual));
    PetscCall(MatNorm(b, NORM_FROBENIUS, &norm));
    CHECK(residual < 1e-8 * norm);
    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatDestroy(&image));
    PetscCall(MatDestroy(&x));
    PetscCall(MatDestroy(&b));
    return MatDestroy(&a);
}

static PetscErrorCode null_space(void) {
    Mat a;
    Vec sums;
    MatNullSpace constants;
    KSP ksp;
    Outcome outcome;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(MatCreateVecs(a, NULL, &sums));
    PetscCall(MatGetRowSum(a, sums));
    PetscCall(VecScale(sums, -1));
    PetscCall(MatDiagonalSet(a, sums, ADD_VALUES));
    PetscCall(MatNullSpaceCreate(WORLD, PETSC_TRUE, 0, NULL, &constants));
    PetscCall(MatSetNullSpace(a, constants));
    PetscCall(solves_once(a, "-ksp_type cg " AMG, 20));
    PetscCall(solver(a, a, SOLVE AMG, &ksp));
    PetscCall(fails(ksp, 1, INCONSISTENT, "null space"));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &outcome));
    CHECK(outcome.reason > 0 && outcome.residual < 1e-8 && PetscAbsScalar(outcome.sum) < 1e-9);
    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatNullSpaceDestroy(&constants));
    PetscCall(VecDestroy(&sums));
    return MatDestroy(&a);
}

// A cantilever of bars along the sides and diagonals of a grid. Multigrid is slow on it without the rotation.
static PetscErrorCode rigid_body_modes(void) {
    enum { HEIGHT = 6 };
    const int steps[][2] = {{1, 0}, {0, 1}, {1, 1}, {1, -1}};
    Mat a;
    Vec positions;
    MatNullSpace modes;
    KSP ksp;
    PC pc;
    Outcome plain;
    PetscInt first, end;
    PetscReal coordinates[2 * NODES];
    PetscCall(create(WORLD, MATAIJ, 2, PETSC_DECIDE, &a));
    PetscCall(MatGetOwnershipRange(a, &first, &end));
    PetscCall(MatCreateVecs(a, &positions, NULL));
    for (PetscInt node = first / 2; node < end / 2; node++) {
        const PetscScalar place[] = {node / HEIGHT, node % HEIGHT};
        const PetscScalar wall[] = {10, 0, 0, 10};
        for (int axis = 0; axis < 2; axis++) coordinates[2 * node - first + axis] = PetscRealPart(place[axis]);
        PetscCall(VecSetValuesBlocked(positions, 1, &node, place, INSERT_VALUES));
        if (node < HEIGHT) PetscCall(MatSetValuesBlocked(a, 1, &node, 1, &node, wall, ADD_VALUES));
        for (int k = 0; k < 4; k++) {
            const PetscInt ends[] = {node, node + HEIGHT * steps[k][0] + steps[k][1]};
            const PetscInt y = node % HEIGHT + steps[k][1];
            const int along[] = {steps[k][0], steps[k][1], -steps[k][0], -steps[k][1]};
            PetscScalar bar[16];
            if (y < 0 || y >= HEIGHT || ends[1] >= NODES) continue;
            for (int entry = 0; entry < 16; entry++) bar[entry] = along[entry / 4] * along[entry % 4];
            PetscCall(MatSetValuesBlocked(a, 2, ends, 2, ends, bar, ADD_VALUES));
        }
    }
    PetscCall(assemble(a));
    PetscCall(VecAssemblyBegin(positions));
    PetscCall(VecAssemblyEnd(positions));

    const char *options = "-ksp_type cg -ksp_norm_type unpreconditioned -pc_krylith_pc.amg.coarse_rows 20 " AMG;
    PetscCall(solver(a, a, options, &ksp));
    PetscCall(attempt(ksp, PETSC_FALSE, 0, &plain));
    PetscCall(KSPGetPC(ksp, &pc));
    PetscCall(PCSetCoordinates(pc, 2, (end - first) / 2, coordinates));
    PetscCall(solves(ksp, 3 * plain.iterations / 4));
    PetscCall(KSPDestroy(&ksp));
    PetscCall(MatNullSpaceCreateRigidBody(positions, &modes));
    PetscCall(MatSetNearNullSpace(a, modes));
    PetscCall(solves_once(a, options, 3 * plain.iterations / 4));
    PetscCall(MatNullSpaceDestroy(&modes));
    PetscCall(VecDestroy(&positions));
    return MatDestroy(&a);
}

static PetscErrorCode nested(void) {
    Mat a;
    MPI_Comm part;
    PetscMPIInt rank;
    PetscCall(poisson(WORLD, 2, &a));
    PetscCall(solves_once(a, "-pc_type bjacobi -pc_bjacobi_local_blocks 2 -sub_pc_type krylith", 60));
    PetscCall(solves_once(
        a, "-pc_type asm -sub_pc_type krylith -sub_pc_krylith_mode precondition -sub_pc_krylith_pc amg", 60));
    PetscCall(solves_once(a, SOLVE "-pc_type redundant -redundant_pc_type krylith", 1));
    PetscCall(solves_once(a,
                          "-pc_type fieldsplit -fieldsplit_pc_type krylith -fieldsplit_0_pc_krylith_pc amg "
                          "-fieldsplit_0_pc_krylith_mode precondition -fieldsplit_1_pc_krylith_method direct",
                          20));
    PetscCall(solves_once(a, "-pc_type gamg -mg_levels_pc_type krylith -mg_levels_pc_krylith_pc pbjacobi", 30));
    PetscCall(MatDestroy(&a));

    // The parts solve different numbers of systems.
    PetscCallMPI(MPI_Comm_rank(WORLD, &rank));
    PetscCallMPI(MPI_Comm_split(WORLD, rank % 2, rank, &part));
    PetscCall(poisson(part, 1, &a));
    PetscCall(solves_once(a, SOLVE AMG, 1));
    if (rank % 2) PetscCall(solves_once(a, "-ksp_type cg", 100));
    PetscCall(MatDestroy(&a));
    PetscCallMPI(MPI_Comm_free(&part));
    return 0;
}

static PetscErrorCode set_last_diagonal(Mat a, PetscScalar value) {
    PetscCall(MatSetValue(a, NODES - 1, NODES - 1, value, INSERT_VALUES));
    return assemble(a);
}

// Each failure is followed by a solve that succeeds, as when a time step is cut.
static PetscErrorCode failures(const char *options, PetscInt iterations) {
    Mat a;
    KSP ksp;
    Outcome outcome;
    PetscCall(poisson(WORLD, 1, &a));
    PetscCall(solver(a, a, options, &ksp));
    for (int round = 0; round < 2; round++) {
        PetscCall(set_last_diagonal(a, 0));
        PetscCall(fails(ksp, 0, PC_FACTOR_NUMERIC_ZEROPIVOT, "row 576"));
        PetscCall(set_last_diagonal(a, 4));
        PetscCall(solves(ksp, iterations));
    }
    PetscCall(set_last_diagonal(a, NAN));
    PetscCall(fails(ksp, 0, PC_FACTOR_OTHER, "row 576"));
    PetscCall(set_last_diagonal(a, 4));
    PetscCall(attempt(ksp, PETSC_FALSE, NAN, &outcome));
    CHECK(outcome.reason < 0);
    PetscCall(solves(ksp, iterations));
    PetscCall(KSPDestroy(&ksp));

    PetscCall(solver(a, a, SOLVE "-pc_krylith_method cg -pc_krylith_pc none -pc_krylith_max_iters 3", &ksp));
    PetscCall(fails(ksp, 0, PC_FACTOR_OTHER, "iteration limit"));
    PetscCall(KSPDestroy(&ksp));
    return MatDestroy(&a);
}

int main(int argc, char **argv) {
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    // One solve with these options, for errors that end the program.
    const char *only = getenv("ONLY_OPTIONS");
    if (only) {
        Mat a;
        PetscCall(poisson(WORLD, 1, &a));
        PetscCall(solves_once(a, only, 1000));
        PetscCall(MatDestroy(&a));
    } else {
        PetscCall(methods());
        PetscCall(options());
        PetscCall(formats());
        PetscCall(sequence(SOLVE AMG, 1));
        PetscCall(sequence(SOLVE, 1));
        PetscCall(sequence("-ksp_type gmres " AMG, 40));
        PetscCall(patterns_of_one_size());
        PetscCall(two_matrices());
        PetscCall(time_steps(""));
        PetscCall(time_steps(SOLVE));
        PetscCall(time_steps("-ksp_type bcgs -ksp_pc_side right -snes_lag_preconditioner 3 " AMG));
        PetscCall(several_columns());
        PetscCall(null_space());
        PetscCall(rigid_body_modes());
        PetscCall(failures(SOLVE "-pc_krylith_pc jacobi", 1));
        PetscCall(failures("-ksp_type cg -pc_krylith_pc jacobi", 150));
        PetscCall(nested());
    }
    return PetscFinalize();
}
