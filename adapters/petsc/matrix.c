// PETSc's matrices and null spaces, in the forms that Krylith reads.

#include "plugin.h"

// This rank's rows. A rank may have more entries than a PetscInt counts, so the indices always have 64 bits.
typedef struct {
    int64_t rows;
    int64_t entries;
    int64_t *starts;
    int64_t *columns;
    PetscScalar *values;
} Csr;

static PetscErrorCode read_rows(Mat mat, Csr *csr) {
    PetscInt first, end, length;

    PetscFunctionBegin;
    PetscCall(MatGetOwnershipRange(mat, &first, &end));
    csr->rows = end - first;
    PetscCall(PetscMalloc1(csr->rows + 1, &csr->starts));
    csr->starts[0] = 0;
    for (PetscInt row = first; row < end; row++) {
        PetscCall(MatGetRow(mat, row, &length, NULL, NULL));
        csr->starts[row - first + 1] = csr->starts[row - first] + length;
        PetscCall(MatRestoreRow(mat, row, &length, NULL, NULL));
    }
    csr->entries = csr->starts[csr->rows];

    PetscCall(PetscMalloc1(csr->entries, &csr->values));
    PetscCall(PetscMalloc1(csr->entries, &csr->columns));
    for (PetscInt row = first; row < end; row++) {
        const PetscInt *columns;
        const PetscScalar *values;
        const int64_t start = csr->starts[row - first];
        PetscCall(MatGetRow(mat, row, &length, &columns, &values));
        for (PetscInt k = 0; k < length; k++) csr->values[start + k] = values[k];
        for (PetscInt k = 0; k < length; k++) csr->columns[start + k] = columns[k];
        PetscCall(MatRestoreRow(mat, row, &length, &columns, &values));
    }
    PetscFunctionReturn(PETSC_SUCCESS);
}

static uint64_t digest(uint64_t hash, int64_t count, const int64_t *words) {
    for (int64_t k = 0; k < count; k++) {
        hash = (hash ^ (uint64_t)words[k]) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 29;
    }
    return hash;
}

// MatConvert would take any other Mat too, but with a product for each of its columns.
PetscErrorCode matrix_has_entries(Mat mat, PetscBool *has_entries) {
    PetscFunctionBegin;
    PetscCall(PetscObjectTypeCompareAny((PetscObject)mat, has_entries, MATNEST, MATIS, ""));
    if (!*has_entries) PetscCall(MatHasOperation(mat, MATOP_GET_ROW, has_entries));
    PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode matrix_is_current(const MatrixCopy *copy, Mat mat, PetscBool *is_current) {
    PetscObjectState state;

    PetscFunctionBegin;
    PetscCall(PetscObjectStateGet((PetscObject)mat, &state));
    *is_current = (PetscBool)(copy->matrix && copy->id == ((PetscObject)mat)->id && copy->state == state);
    PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode matrix_copy(MatrixCopy *copy, Mat mat, const KrylithContext *context, KrylithStatus *status) {
    const MPI_Comm comm = PetscObjectComm((PetscObject)mat);
    PetscBool has_entries, is_square, has_whole_rows;
    PetscInt size, block_size;
    Mat converted = NULL;
    Csr csr;

    PetscFunctionBegin;
    PetscCall(matrix_has_entries(mat, &has_entries));
    PetscCheck(has_entries, comm, PETSC_ERR_SUP,
               "Krylith needs the entries of Pmat, which a matrix of type %s does not give",
               ((PetscObject)mat)->type_name);
    PetscCall(MatHasCongruentLayouts(mat, &is_square));
    PetscCheck(is_square, comm, PETSC_ERR_ARG_SIZ, "Krylith needs as many columns as rows on each rank");
    PetscCall(MatGetSize(mat, &size, NULL));
    PetscCall(MatGetBlockSize(mat, &block_size));

    PetscCall(PetscObjectBaseTypeCompareAny((PetscObject)mat, &has_whole_rows, MATSEQAIJ, MATMPIAIJ, MATSEQBAIJ,
                                            MATMPIBAIJ, ""));
    if (!has_whole_rows) PetscCall(MatConvert(mat, MATAIJ, MAT_INITIAL_MATRIX, &converted));
    PetscCall(read_rows(converted ? converted : mat, &csr));
    PetscCall(MatDestroy(&converted));

    // MatGetNonzeroState can stay the same for a new pattern, as after a second MatSetPreallocationCOO.
    const uint64_t pattern = digest(digest(1, csr.rows + 1, csr.starts), csr.entries, csr.columns);
    int is_same_pattern = copy->matrix && copy->id == ((PetscObject)mat)->id && copy->pattern == pattern;
    PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, &is_same_pattern, 1, MPI_INT, MPI_LAND, comm));
    if (is_same_pattern) {
        *status = krylith_matrix_set_values(copy->matrix, csr.entries, csr.values);
    } else {
        matrix_clear(copy);
        *status = krylith_matrix_create_csr64(context, SCALAR, 0, csr.rows, size, csr.entries, csr.starts, csr.columns,
                                              csr.values, &copy->matrix);
    }
    PetscCall(PetscFree(csr.starts));
    PetscCall(PetscFree(csr.columns));
    PetscCall(PetscFree(csr.values));

    if (*status == KRYLITH_OK && block_size > 1) *status = krylith_matrix_set_block_size(copy->matrix, (int)block_size);
    if (*status != KRYLITH_OK) matrix_clear(copy);
    copy->id = ((PetscObject)mat)->id;
    copy->pattern = pattern;
    PetscCall(PetscObjectStateGet((PetscObject)mat, &copy->state));
    PetscFunctionReturn(PETSC_SUCCESS);
}

void matrix_clear(MatrixCopy *copy) {
    krylith_matrix_destroy(copy->matrix);
    copy->matrix = NULL;
}

PetscErrorCode null_space_basis(MatNullSpace space, PetscInt rows, PetscInt *count, PetscScalar **basis) {
    PetscBool has_constant = PETSC_FALSE;
    PetscInt given = 0;
    const Vec *vectors = NULL;

    PetscFunctionBegin;
    if (space) PetscCall(MatNullSpaceGetVecs(space, &has_constant, &given, &vectors));
    *count = given + (has_constant ? 1 : 0);
    PetscCall(PetscMalloc1((size_t)rows * *count, basis));
    for (PetscInt k = 0; k < given; k++) {
        const PetscScalar *values;
        PetscInt length;
        PetscCall(VecGetLocalSize(vectors[k], &length));
        PetscCheck(length == rows, PETSC_COMM_SELF, PETSC_ERR_ARG_SIZ,
                   "A vector of the null space has %" PetscInt_FMT " rows here, but the matrix has %" PetscInt_FMT,
                   length, rows);
        PetscCall(VecGetArrayRead(vectors[k], &values));
        for (PetscInt row = 0; row < rows; row++) (*basis)[(size_t)rows * k + row] = values[row];
        PetscCall(VecRestoreArrayRead(vectors[k], &values));
    }
    for (PetscInt row = 0; has_constant && row < rows; row++) (*basis)[(size_t)rows * given + row] = 1;
    PetscFunctionReturn(PETSC_SUCCESS);
}
