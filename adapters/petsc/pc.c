// The PC type `krylith`: a preconditioner under a Krylov method, and the whole verified solve under KSPPREONLY.
//
// Which of the two is wanted shows only when a KSP calls, so PCSetUp copies Pmat and the first application does the
// rest.

#include "plugin.h"

#include <petsc/private/kspimpl.h>

typedef enum { MODE_AUTO, MODE_PRECONDITION, MODE_SOLVE } Mode;
static const char *const mode_names[] = {"auto", "precondition", "solve", "Mode", "", NULL};

// What a set-up depends on, beyond the options, the coordinates and the values. If it changes, the set-up is discarded.
typedef struct {
    PetscBool solves;
    PetscBool solves_amat;
    const char *method;
    PetscBool is_linear;
    PetscInt block_size;
    MatNullSpace null_space;
    MatNullSpace near_null;
} Job;

typedef struct {
    Mode mode;
    char device[32];
    PetscInt threads;
    char config[PETSC_MAX_PATH_LEN];
    PetscBool prints_report;
    char *options;
    double *coordinates;
    PetscInt points;
    PetscInt dimension;

    // What the KSPs that called have asked for.
    PetscBool is_iterated;
    const char *symmetric_method;
    PetscBool needs_linear;
    PetscBool has_tolerances;
    PetscReal rtol;
    PetscReal atol;

    KrylithContext *context;
    MatrixCopy pmat;
    MatrixCopy amat;
    PetscBool has_new_pmat;
    // For a preconditioner, the solver only holds the inputs.
    KrylithSolver *solver;
    Preconditioner preconditioner;
    Job job;
    // Whether the last set-up or update succeeded.
    PetscBool is_usable;
    PetscInt set_ups;
    PetscInt refreshes;
    char failure[1024];
} Plugin;

PetscErrorCode raise_unless_ok(MPI_Comm comm, KrylithStatus status) {
    const PetscErrorCode code = status == KRYLITH_INVALID_INPUT ? PETSC_ERR_ARG_WRONG
                                : status == KRYLITH_UNSUPPORTED ? PETSC_ERR_SUP
                                                                : PETSC_ERR_LIB;
    PetscFunctionBegin;
    PetscCheck(status == KRYLITH_OK, comm, code, "Krylith: %s", krylith_message());
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PCFailedReason failed_reason(const KrylithSolver *solver, KrylithStatus status) {
    const char *reason;
    if (status == KRYLITH_OUT_OF_MEMORY) return PC_FACTOR_OUTMEMORY;
    if (status != KRYLITH_NOT_SOLVED) return PC_FACTOR_OTHER;
    // A preconditioner on its own leaves no report. It runs no iteration, so what failed is a pivot.
    if (krylith_report_text(solver, "reason", &reason) != KRYLITH_OK) return PC_FACTOR_NUMERIC_ZEROPIVOT;
    if (!strcmp(reason, "missing_diagonal")) return PC_FACTOR_STRUCT_ZEROPIVOT;
    if (!strcmp(reason, "zero_pivot") || !strcmp(reason, "singular_block")) return PC_FACTOR_NUMERIC_ZEROPIVOT;
#if PETSC_VERSION_GE(3, 20, 0)
    if (!strcmp(reason, "singular")) return PC_INCONSISTENT_RHS;
#endif
    return PC_FACTOR_OTHER;
}

// For a call on the application's numbers. SNES and TS recover from a failed reason, even for a NaN, but not from an
// error.
static PetscErrorCode judge(PC pc, KrylithStatus status) {
    Plugin *self = (Plugin *)pc->data;
    const MPI_Comm comm = PetscObjectComm((PetscObject)pc);

    PetscFunctionBegin;
    if (status == KRYLITH_OK) PetscFunctionReturn(PETSC_SUCCESS);
    PetscCall(PetscInfo(pc, "%s\n", krylith_message()));
    if (status == KRYLITH_PRECISION_LIMIT) PetscFunctionReturn(PETSC_SUCCESS);
    if (status != KRYLITH_NOT_SOLVED && status != KRYLITH_INVALID_INPUT && status != KRYLITH_OUT_OF_MEMORY) {
        PetscCall(raise_unless_ok(comm, status));
    }
    PetscCall(PetscStrncpy(self->failure, krylith_message(), sizeof self->failure));
    PetscCall(PCSetFailedReason(pc, failed_reason(self->solver, status)));
    PetscCheck(!pc->erroriffailure, comm, PETSC_ERR_NOT_CONVERGED, "Krylith: %s", self->failure);
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode clear_failure(PC pc) {
    PetscFunctionBegin;
    ((Plugin *)pc->data)->failure[0] = '\0';
    PetscCall(PCSetFailedReason(pc, PC_NOERROR));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode discard_set_up(Plugin *self) {
    PetscFunctionBegin;
    krylith_solver_destroy(self->solver);
    self->solver = NULL;
    self->is_usable = PETSC_FALSE;
    PetscCall(preconditioner_clear(&self->preconditioner));
    PetscCall(MatNullSpaceDestroy(&self->job.null_space));
    PetscCall(MatNullSpaceDestroy(&self->job.near_null));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode discard_all(Plugin *self) {
    PetscFunctionBegin;
    PetscCall(discard_set_up(self));
    matrix_clear(&self->pmat);
    matrix_clear(&self->amat);
    PetscCall(context_release(&self->context));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode take_matrix(PC pc, MatrixCopy *copy, Mat mat) {
    Plugin *self = (Plugin *)pc->data;
    KrylithStatus status;

    PetscFunctionBegin;
    if (!self->context) {
        PetscCall(context_acquire(PetscObjectComm((PetscObject)pc), self->device, (int)self->threads, &self->context));
    }
    PetscCall(matrix_copy(copy, mat, self->context, &status));
    PetscCall(judge(pc, status));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode describe_job(PC pc, Job *job) {
    const Plugin *self = (Plugin *)pc->data;

    PetscFunctionBegin;
    job->solves = (PetscBool)(self->mode == MODE_AUTO ? !self->is_iterated : self->mode == MODE_SOLVE);
    job->solves_amat = PETSC_FALSE;
    if (job->solves && pc->mat != pc->pmat) PetscCall(matrix_has_entries(pc->mat, &job->solves_amat));
    job->method = job->solves ? NULL : self->symmetric_method;
    job->is_linear = (PetscBool)(!job->solves && (self->needs_linear || !self->is_iterated));
    PetscCall(MatGetBlockSize(pc->pmat, &job->block_size));
    PetscCall(MatGetNullSpace(job->solves_amat ? pc->mat : pc->pmat, &job->null_space));
    PetscCall(MatGetNearNullSpace(pc->pmat, &job->near_null));
    if (!job->near_null) PetscCall(MatGetNearNullSpace(pc->mat, &job->near_null));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscBool is_same_job(const Job *one, const Job *other) {
    return (PetscBool)(one->solves == other->solves && one->solves_amat == other->solves_amat &&
                       one->method == other->method && one->is_linear == other->is_linear &&
                       one->block_size == other->block_size && one->null_space == other->null_space &&
                       one->near_null == other->near_null);
}

// The user's options, after what the KSP needs and they leave open. The text is for PetscFree.
static PetscErrorCode options_for(const Plugin *self, const Job *job, char **toml) {
    char method[64] = "";
    const char *own = self->options ? self->options : "";
    const char *precision = job->is_linear && !options_have(own, "mixed_precision") ? "mixed_precision = false\n" : "";
    const size_t size = sizeof method + strlen(precision) + strlen(own);

    PetscFunctionBegin;
    if (job->method && !options_have(own, "method")) {
        PetscCall(PetscSNPrintf(method, sizeof method, "method = '%s'\n", job->method));
    }
    PetscCall(PetscMalloc1(size, toml));
    snprintf(*toml, size, "%s%s%s", method, precision, own);
    PetscFunctionReturn(PETSC_SUCCESS);
}

typedef KrylithStatus GiveVectors(KrylithSolver *, int64_t rows, int64_t count, const void *vectors);

static PetscErrorCode give_basis(PC pc, KrylithSolver *solver, GiveVectors *give, MatNullSpace space) {
    PetscInt rows, count;
    PetscScalar *basis;

    PetscFunctionBegin;
    PetscCall(MatGetLocalSize(pc->pmat, &rows, NULL));
    PetscCall(null_space_basis(space, rows, &count, &basis));
    const KrylithStatus status = count ? give(solver, rows, count, basis) : KRYLITH_OK;
    PetscCall(PetscFree(basis));
    PetscCall(raise_unless_ok(PetscObjectComm((PetscObject)pc), status));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode build(PC pc, const Job *job) {
    Plugin *self = (Plugin *)pc->data;
    const MPI_Comm comm = PetscObjectComm((PetscObject)pc);
    const KrylithMatrix *matrix = job->solves_amat ? self->amat.matrix : self->pmat.matrix;
    PetscInt rows;
    char *toml;

    PetscFunctionBegin;
    PetscCall(MatGetLocalSize(pc->pmat, &rows, NULL));
    PetscCall(options_for(self, job, &toml));
    KrylithStatus status = krylith_solver_create(matrix, toml, &self->solver);
    PetscCall(PetscFree(toml));
    PetscCall(raise_unless_ok(comm, status));
    if (job->solves_amat)
        PetscCall(raise_unless_ok(comm, krylith_solver_set_pc_matrix(self->solver, self->pmat.matrix)));
    PetscCall(give_basis(pc, self->solver, krylith_solver_set_null_space, job->null_space));
    PetscCall(give_basis(pc, self->solver, krylith_solver_set_near_null, job->near_null));
    if (self->dimension) {
        status = krylith_solver_set_coordinates(self->solver, self->points, (int)self->dimension, self->coordinates);
        PetscCall(raise_unless_ok(comm, status));
    }
    self->set_ups++;
    if (job->solves) {
        status = krylith_solver_set_up(self->solver);
    } else {
        PetscCall(preconditioner_create(&self->preconditioner, self->context, self->solver, rows, &status));
    }
    // The numbers have been accepted by now, so this is about the options or the hints.
    if (status == KRYLITH_INVALID_INPUT) PetscCall(raise_unless_ok(comm, status));
    PetscCall(judge(pc, status));
    PetscFunctionReturn(PETSC_SUCCESS);
}

// Without a PCSetUp, as under KSPSetReusePreconditioner, a solve still takes the new matrix, and keeps its
// preconditioner.
static PetscErrorCode update(PC pc, const Job *job) {
    Plugin *self = (Plugin *)pc->data;
    const KrylithReuse reuse = self->has_new_pmat ? KRYLITH_REFRESH : KRYLITH_KEEP;
    const KrylithMatrix *matrix = job->solves_amat ? self->amat.matrix : self->pmat.matrix;
    const KrylithMatrix *pc_matrix = job->solves_amat && self->has_new_pmat ? self->pmat.matrix : NULL;

    PetscFunctionBegin;
    if (job->solves) {
        PetscCall(judge(pc, krylith_solver_update(self->solver, matrix, pc_matrix, reuse)));
    } else if (krylith_preconditioner_refresh(self->preconditioner.inverse, matrix) == KRYLITH_OK) {
        // This frees the solver's hold on the earlier values.
        PetscCall(judge(pc, krylith_solver_update(self->solver, matrix, NULL, KRYLITH_KEEP)));
    } else {
        // The pattern has changed, or the values no longer suit the preconditioner that was chosen.
        PetscCall(discard_set_up(self));
        PetscCall(build(pc, job));
        PetscFunctionReturn(PETSC_SUCCESS);
    }
    if (self->has_new_pmat) self->refreshes++;
    PetscFunctionReturn(PETSC_SUCCESS);
}

// Brings the set-up up to date, or leaves a failure.
static PetscErrorCode prepare(PC pc) {
    Plugin *self = (Plugin *)pc->data;
    PetscBool is_current = PETSC_TRUE;
    Job job;

    PetscFunctionBegin;
    PetscCall(describe_job(pc, &job));
    if (!self->is_usable || !is_same_job(&job, &self->job)) PetscCall(discard_set_up(self));
    if (!self->pmat.matrix) {
        self->has_new_pmat = PETSC_TRUE;
        PetscCall(take_matrix(pc, &self->pmat, pc->pmat));
    }
    if (!*self->failure && job.solves && (job.solves_amat || pc->mat == pc->pmat)) {
        MatrixCopy *solved = job.solves_amat ? &self->amat : &self->pmat;
        PetscCall(matrix_is_current(solved, pc->mat, &is_current));
        if (!is_current) PetscCall(take_matrix(pc, solved, pc->mat));
    }
    if (*self->failure || (self->solver && is_current && !self->has_new_pmat)) PetscFunctionReturn(PETSC_SUCCESS);

    self->is_usable = PETSC_FALSE;
    PetscCall(PetscLogEventBegin(PC_SetUp, pc, 0, 0, 0));
    PetscCall(self->solver ? update(pc, &job) : build(pc, &job));
    PetscCall(PetscLogEventEnd(PC_SetUp, pc, 0, 0, 0));
    if (*self->failure) PetscFunctionReturn(PETSC_SUCCESS);

    // The references keep other null spaces from taking these addresses.
    PetscCall(PetscObjectReference((PetscObject)job.null_space));
    PetscCall(PetscObjectReference((PetscObject)job.near_null));
    PetscCall(MatNullSpaceDestroy(&self->job.null_space));
    PetscCall(MatNullSpaceDestroy(&self->job.near_null));
    self->job = job;
    self->is_usable = PETSC_TRUE;
    self->has_new_pmat = PETSC_FALSE;
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode print_lines(PetscViewer viewer, const char *text) {
    PetscFunctionBegin;
    while (*text) {
        const size_t length = strcspn(text, "\n");
        PetscCall(PetscViewerASCIIPrintf(viewer, "  %.*s\n", (int)length, text));
        text += length + (text[length] ? 1 : 0);
    }
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode print_outcome(const Plugin *self, PetscViewer viewer) {
    const char *summary;

    PetscFunctionBegin;
    if (*self->failure) {
        PetscCall(PetscViewerASCIIPrintf(viewer, "  failed:\n"));
        PetscCall(print_lines(viewer, self->failure));
    } else if (self->solver && krylith_report_text(self->solver, "summary", &summary) == KRYLITH_OK) {
        PetscCall(print_lines(viewer, summary));
    }
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode solve(PC pc, KrylithOp op, PetscInt rows, PetscInt count, const PetscScalar *b, PetscScalar *x) {
    const Plugin *self = (Plugin *)pc->data;
    const char *own = self->options ? self->options : "";

    PetscFunctionBegin;
    if (self->has_tolerances && !options_have(own, "rtol") && !options_have(own, "atol")) {
        const KrylithStatus status = krylith_solver_set_tolerances(self->solver, self->rtol, self->atol);
        PetscCall(raise_unless_ok(PetscObjectComm((PetscObject)pc), status));
    }
    PetscCall(judge(pc, krylith_solve_many(self->solver, op, rows, count, b, NULL, x)));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode apply_to_columns(PC pc, KrylithOp op, PetscInt rows, PetscInt count, const PetscScalar *b,
                                       PetscScalar *x) {
    const Plugin *self = (Plugin *)pc->data;

    PetscFunctionBegin;
    PetscCall(clear_failure(pc));
    PetscCall(prepare(pc));
    if (!*self->failure) {
        PetscCall(self->job.solves ? solve(pc, op, rows, count, b, x)
                                   : judge(pc, preconditioner_apply(&self->preconditioner, op, count, b, x)));
    }
    // This is how PETSc's methods notice a failed preconditioner.
    for (size_t k = 0; *self->failure && k < (size_t)rows * count; k++) x[k] = INFINITY;
    if (self->prints_report && (self->job.solves || *self->failure)) {
        PetscViewer output;
        PetscCall(PetscViewerASCIIGetStdout(PetscObjectComm((PetscObject)pc), &output));
        PetscCall(print_outcome(self, output));
    }
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode apply_to_vector(PC pc, KrylithOp op, Vec b, Vec x) {
    const PetscScalar *input;
    PetscScalar *output;
    PetscInt rows;

    PetscFunctionBegin;
    PetscCall(VecGetLocalSize(b, &rows));
    PetscCall(VecGetArrayRead(b, &input));
    PetscCall(VecGetArrayWrite(x, &output));
    PetscCall(apply_to_columns(pc, op, rows, 1, input, output));
    PetscCall(VecRestoreArrayWrite(x, &output));
    PetscCall(VecRestoreArrayRead(b, &input));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCApply_Krylith(PC pc, Vec b, Vec x) { return apply_to_vector(pc, KRYLITH_PLAIN, b, x); }

static PetscErrorCode PCApplyTranspose_Krylith(PC pc, Vec b, Vec x) {
    return apply_to_vector(pc, KRYLITH_TRANSPOSE, b, x);
}

// A dense Mat may have gaps between its columns, and Krylith's arrays have none.
static PetscErrorCode PCMatApply_Krylith(PC pc, Mat b, Mat x) {
    PetscInt rows, count, stride;
    const PetscScalar *input;
    PetscScalar *output, *packed_b, *packed_x;

    PetscFunctionBegin;
    // KSPMatSolve does not say which KSP calls, and KSPPREONLY would deliver one application as the solution.
    if (!pc->presolvedone) ((Plugin *)pc->data)->is_iterated = PETSC_FALSE;
    PetscCall(MatGetLocalSize(b, &rows, NULL));
    PetscCall(MatGetSize(b, NULL, &count));
    PetscCall(PetscMalloc2((size_t)rows * count, &packed_b, (size_t)rows * count, &packed_x));
    PetscCall(MatDenseGetLDA(b, &stride));
    PetscCall(MatDenseGetArrayRead(b, &input));
    for (size_t k = 0; rows && k < (size_t)count; k++)
        PetscCall(PetscArraycpy(packed_b + k * rows, input + k * stride, rows));
    PetscCall(MatDenseRestoreArrayRead(b, &input));

    PetscCall(apply_to_columns(pc, KRYLITH_PLAIN, rows, count, packed_b, packed_x));

    PetscCall(MatDenseGetLDA(x, &stride));
    PetscCall(MatDenseGetArray(x, &output));
    for (size_t k = 0; rows && k < (size_t)count; k++)
        PetscCall(PetscArraycpy(output + k * stride, packed_x + k * rows, rows));
    PetscCall(MatDenseRestoreArray(x, &output));
    PetscCall(PetscFree2(packed_b, packed_x));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetUp_Krylith(PC pc) {
    Plugin *self = (Plugin *)pc->data;

    PetscFunctionBegin;
    PetscCall(clear_failure(pc));
    self->has_new_pmat = PETSC_TRUE;
    PetscCall(take_matrix(pc, &self->pmat, pc->pmat));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode take_tolerances(Plugin *self, KSP ksp, PetscBool is_preonly) {
    const PetscObject object = (PetscObject)ksp;
    PetscBool is_given = PETSC_FALSE;

    PetscFunctionBegin;
    PetscCall(KSPGetTolerances(ksp, &self->rtol, &self->atol, NULL, NULL));
    // KSPPREONLY does not read these options itself.
    if (is_preonly) {
        PetscCall(PetscOptionsGetReal(object->options, object->prefix, "-ksp_rtol", &self->rtol, &is_given));
        PetscCall(PetscOptionsGetReal(object->options, object->prefix, "-ksp_atol", &self->atol, NULL));
    }
    // A program that leaves PETSc's default expects the accuracy of a factorisation, not five digits.
    if (is_given || self->rtol != (PetscReal)1e-5) self->has_tolerances = PETSC_TRUE;
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCPreSolve_Krylith(PC pc, KSP ksp, PETSC_UNUSED Vec b, PETSC_UNUSED Vec x) {
    Plugin *self = (Plugin *)pc->data;
    PetscBool is_preonly, is_cg, is_minres, bears_rounding;

    PetscFunctionBegin;
    PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &is_preonly, KSPPREONLY, "none", ""));
    PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &is_cg, KSPCG, KSPGROPPCG, KSPPIPECG, KSPPIPECGRR, KSPPIPELCG,
                                        KSPPIPEPRCG, KSPPIPECG2, KSPFCG, KSPPIPEFCG, KSPNASH, KSPSTCG, KSPGLTR, ""));
    PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &is_minres, KSPMINRES, KSPSYMMLQ, KSPCR, KSPPIPECR, ""));
    self->is_iterated = (PetscBool)!is_preonly;
    // A symmetric preconditioner suits other methods too. Chebyshev's and its eigenvalue estimate must share one.
    if (is_cg || is_minres) self->symmetric_method = is_cg ? "cg" : "minres";

    // With a preconditioner that rounds to single precision, other methods report a residual that x does not have.
    PetscCall(PetscObjectTypeCompareAny((PetscObject)ksp, &bears_rounding, KSPCG, KSPFGMRES, KSPGCR, ""));
    if (!is_preonly && !bears_rounding) self->needs_linear = PETSC_TRUE;
    PetscCall(take_tolerances(self, ksp, is_preonly));

    // Some versions of PETSc would fail this solve for the last one's failure. One that still holds is found again.
    PetscCall(clear_failure(pc));
    if (ksp->reason == KSP_DIVERGED_PC_FAILED) ksp->reason = KSP_CONVERGED_ITERATING;
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCSetCoordinates_Krylith(PC pc, PetscInt dimension, PetscInt points, PetscReal *coordinates) {
    Plugin *self = (Plugin *)pc->data;
    const size_t length = (size_t)points * dimension;

    PetscFunctionBegin;
    PetscCall(discard_set_up(self));
    PetscCall(PetscFree(self->coordinates));
    PetscCall(PetscMalloc1(length, &self->coordinates));
    for (size_t k = 0; k < length; k++) self->coordinates[k] = coordinates[k];
    self->points = points;
    self->dimension = dimension;
    PetscFunctionReturn(PETSC_SUCCESS);
}

#if PETSC_VERSION_GE(3, 23, 0)
typedef PetscOptionItems OptionItems;
#else
typedef PetscOptionItems *OptionItems;
#endif

static PetscErrorCode PCSetFromOptions_Krylith(PC pc, OptionItems PetscOptionsObject) {
    Plugin *self = (Plugin *)pc->data;
    const Plugin before = *self;
    PetscBool is_same;
    char *options;

    PetscFunctionBegin;
    PetscOptionsHeadBegin(PetscOptionsObject, "Krylith options; any other -pc_krylith_KEY gives Krylith's option KEY");
    PetscCall(PetscOptionsEnum("-pc_krylith_mode", "Whether to solve; auto does under preonly", NULL, mode_names,
                               (PetscEnum)before.mode, (PetscEnum *)&self->mode, NULL));
    PetscCall(PetscOptionsString("-pc_krylith_device", "cpu, cuda or opencl", NULL, before.device, self->device,
                                 sizeof self->device, NULL));
    PetscCall(PetscOptionsRangeInt("-pc_krylith_threads", "Threads of each rank; with 0 the ranks share the cores",
                                   NULL, before.threads, &self->threads, NULL, 0, INT_MAX));
    PetscCall(PetscOptionsString("-pc_krylith_config", "A TOML file of options", NULL, before.config, self->config,
                                 sizeof self->config, NULL));
    PetscCall(PetscOptionsBool("-pc_krylith_report", "Print the report of each solve, and the cause of each failure",
                               NULL, before.prints_report, &self->prints_report, NULL));
    PetscOptionsHeadEnd();

    if (self->threads != before.threads || strcmp(self->device, before.device)) PetscCall(discard_all(self));
    PetscCall(options_read(pc, self->config, &options));
    PetscCall(PetscStrcmp(options, self->options, &is_same));
    if (!is_same) PetscCall(discard_set_up(self));
    PetscCall(PetscFree(self->options));
    self->options = options;
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCView_Krylith(PC pc, PetscViewer viewer) {
    const Plugin *self = (Plugin *)pc->data;
    PetscBool is_ascii;
    char *toml;

    PetscFunctionBegin;
    PetscCall(PetscObjectTypeCompare((PetscObject)viewer, PETSCVIEWERASCII, &is_ascii));
    if (!is_ascii) PetscFunctionReturn(PETSC_SUCCESS);
    const char *role = !self->is_usable        ? "not set up"
                       : self->job.solves_amat ? "solving Amat, with a preconditioner from Pmat"
                       : self->job.solves      ? "solving Pmat"
                                               : "as a preconditioner";
    PetscCall(PetscViewerASCIIPrintf(viewer, "  Krylith %s on %s, %s\n", krylith_version(), self->device, role));
    PetscCall(PetscViewerASCIIPrintf(viewer, "  set-ups: %" PetscInt_FMT ", refreshes: %" PetscInt_FMT "\n",
                                     self->set_ups, self->refreshes));
    PetscCall(options_for(self, &self->job, &toml));
    PetscCall(print_lines(viewer, toml));
    PetscCall(PetscFree(toml));
    PetscCall(print_outcome(self, viewer));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCReset_Krylith(PC pc) {
    Plugin *self = (Plugin *)pc->data;

    PetscFunctionBegin;
    PetscCall(discard_all(self));
    PetscCall(PetscFree(self->coordinates));
    self->dimension = 0;
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCDestroy_Krylith(PC pc) {
    Plugin *self = (Plugin *)pc->data;

    PetscFunctionBegin;
    PetscCall(PCReset_Krylith(pc));
    PetscCall(PetscObjectComposeFunction((PetscObject)pc, "PCSetCoordinates_C", NULL));
    PetscCall(PetscFree(self->options));
    PetscCall(PetscFree(pc->data));
    PetscFunctionReturn(PETSC_SUCCESS);
}

static PetscErrorCode PCCreate_Krylith(PC pc) {
    Plugin *self;

    PetscFunctionBegin;
    PetscCall(PetscNew(&self));
    PetscCall(PetscStrncpy(self->device, "cpu", sizeof self->device));
    pc->data = self;
    pc->ops->setfromoptions = PCSetFromOptions_Krylith;
    pc->ops->setup = PCSetUp_Krylith;
    pc->ops->presolve = PCPreSolve_Krylith;
    pc->ops->apply = PCApply_Krylith;
    pc->ops->applytranspose = PCApplyTranspose_Krylith;
    pc->ops->matapply = PCMatApply_Krylith;
    pc->ops->view = PCView_Krylith;
    pc->ops->reset = PCReset_Krylith;
    pc->ops->destroy = PCDestroy_Krylith;
    PetscCall(PetscObjectComposeFunction((PetscObject)pc, "PCSetCoordinates_C", PCSetCoordinates_Krylith));
    PetscFunctionReturn(PETSC_SUCCESS);
}

// PETSc calls this when it opens libkrylith_petsc.
__attribute__((visibility("default"))) PetscErrorCode PetscDLLibraryRegister_krylith_petsc(void) {
    return PCRegister("krylith", PCCreate_Krylith);
}
