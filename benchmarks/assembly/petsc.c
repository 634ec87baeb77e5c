/* Times PETSc's preallocated assembly as examples/assembly_benchmark.rs times ours: MESH aij|baij. Prints JSON. */

#include <inttypes.h>
#include <petscmat.h>
#include <time.h>

enum { REASSEMBLIES = 3 };

typedef struct {
  PetscInt nodes, block_size, elements, most_nodes;
  /* `neighbours` counts the blocks in each node's rows. */
  const PetscInt *starts, *connectivity, *neighbours;
  PetscScalar *template, *values;
  PetscInt *unknowns;
} Mesh;

typedef struct {
  double wall, cpu;
} Times;

_Static_assert(sizeof(PetscInt) == 4 && sizeof(PetscScalar) == 8, "PETSc needs 32-bit indices and real doubles");

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static Times now(void) { return (Times){seconds(CLOCK_MONOTONIC), seconds(CLOCK_PROCESS_CPUTIME_ID)}; }

static void print_since(Times start) {
  Times end = now();
  printf("{\"wall\": %g, \"cpu\": %g}", end.wall - start.wall, end.cpu - start.cpu);
}

static long status_bytes(const char *key) {
  char line[256];
  long kilobytes = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status))
    if (!strncmp(line, key, strlen(key))) kilobytes = atol(line + strlen(key));
  if (status) fclose(status);
  return 1024 * kilobytes;
}

static PetscErrorCode read_mesh(const char *path, Mesh *mesh) {
  PetscInt *words;
  FILE *file = fopen(path, "rb");
  PetscCheck(file && !fseek(file, 0, SEEK_END), PETSC_COMM_SELF, PETSC_ERR_FILE_OPEN, "cannot open %s", path);
  size_t count = ftell(file) / sizeof *words;
  rewind(file);
  PetscCall(PetscMalloc1(count, &words));
  PetscCheck(fread(words, sizeof *words, count, file) == count, PETSC_COMM_SELF, PETSC_ERR_FILE_READ, "short read");
  fclose(file);
  *mesh = (Mesh){.nodes = words[0], .block_size = words[1], .elements = words[2], .most_nodes = words[3]};
  mesh->starts = words + 4;
  mesh->connectivity = mesh->starts + mesh->elements + 1;
  mesh->neighbours = mesh->connectivity + mesh->starts[mesh->elements];
  PetscInt most = mesh->most_nodes * mesh->block_size;
  PetscCall(PetscMalloc3(most * most, &mesh->template, most * most, &mesh->values, most, &mesh->unknowns));
  for (PetscInt k = 0; k < most * most; k++) mesh->template[k] = 1.0 / (k + 3);
  return PETSC_SUCCESS;
}

static PetscErrorCode preallocate(const Mesh *mesh, PetscBool blocked, Mat *a) {
  PetscInt size = mesh->block_size;
  PetscInt rows = mesh->nodes * size;
  PetscInt *lengths;
  if (blocked) return MatCreateSeqBAIJ(PETSC_COMM_SELF, size, rows, rows, 0, mesh->neighbours, a);
  PetscCall(PetscMalloc1(rows, &lengths));
  for (PetscInt row = 0; row < rows; row++) lengths[row] = mesh->neighbours[row / size] * size;
  PetscCall(MatCreateSeqAIJ(PETSC_COMM_SELF, rows, rows, 0, lengths, a));
  return PetscFree(lengths);
}

static PetscErrorCode assemble(const Mesh *mesh, PetscBool blocked, int round, Mat a) {
  PetscInt size = mesh->block_size;
  for (PetscInt element = 0; element < mesh->elements; element++) {
    const PetscInt *nodes = mesh->connectivity + mesh->starts[element];
    PetscInt count = mesh->starts[element + 1] - mesh->starts[element];
    PetscInt width = count * size;
    double factor = 1 + round + element % 7;
    for (PetscInt k = 0; k < width * width; k++) mesh->values[k] = factor * mesh->template[k];
    if (blocked) {
      PetscCall(MatSetValuesBlocked(a, count, nodes, count, nodes, mesh->values, ADD_VALUES));
      continue;
    }
    for (PetscInt node = 0; node < count; node++)
      for (PetscInt k = 0; k < size; k++) mesh->unknowns[node * size + k] = nodes[node] * size + k;
    PetscCall(MatSetValues(a, width, mesh->unknowns, width, mesh->unknowns, mesh->values, ADD_VALUES));
  }
  PetscCall(MatAssemblyBegin(a, MAT_FINAL_ASSEMBLY));
  return MatAssemblyEnd(a, MAT_FINAL_ASSEMBLY);
}

/* A hash of every entry's place and bits. */
static PetscErrorCode digest(const Mesh *mesh, Mat a, uint64_t *hash) {
  *hash = 0;
  for (PetscInt row = 0; row < mesh->nodes * mesh->block_size; row++) {
    PetscInt count;
    const PetscInt *columns;
    const PetscScalar *values;
    PetscCall(MatGetRow(a, row, &count, &columns, &values));
    for (PetscInt at = 0; at < count; at++) {
      uint64_t words[3] = {row, columns[at]};
      memcpy(words + 2, values + at, sizeof *words);
      for (int k = 0; k < 3; k++) *hash = ((*hash << 23 | *hash >> 41) ^ words[k]) * 0x9e3779b97f4a7c15u;
    }
    PetscCall(MatRestoreRow(a, row, &count, &columns, &values));
  }
  return PETSC_SUCCESS;
}

int main(int count, char **arguments) {
  Mesh mesh;
  Mat a;
  uint64_t digests[2];
  PetscCall(PetscInitializeNoArguments());
  PetscCheck(count == 3, PETSC_COMM_SELF, PETSC_ERR_USER, "usage: petsc MESH aij|baij");
  PetscBool blocked = !strcmp(arguments[2], "baij");
  PetscCall(read_mesh(arguments[1], &mesh));
  long before = status_bytes("VmRSS:");

  printf("{\"first\": ");
  Times start = now();
  PetscCall(preallocate(&mesh, blocked, &a));
  PetscCall(assemble(&mesh, blocked, 0, a));
  print_since(start);
  PetscCall(digest(&mesh, a, &digests[0]));

  for (int round = 1; round <= REASSEMBLIES; round++) {
    printf(round == 1 ? ", \"again\": [" : ", ");
    start = now();
    PetscCall(MatZeroEntries(a));
    PetscCall(assemble(&mesh, blocked, round, a));
    print_since(start);
  }
  printf("], \"peak\": %ld", status_bytes("VmHWM:") - before);
  PetscCall(digest(&mesh, a, &digests[1]));
  printf(", \"digests\": [%" PRIu64 ", %" PRIu64 "]}\n", digests[0], digests[1]);
  PetscCall(MatDestroy(&a));
  return PetscFinalize();
}
