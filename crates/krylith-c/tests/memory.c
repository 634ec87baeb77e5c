// Under any limit on the address space, a call succeeds or returns KRYLITH_OUT_OF_MEMORY.
#include "common.h"
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 100000 };
static int32_t starts[ROWS + 1], columns[3 * ROWS];
static double values[3 * ROWS], b[ROWS], x[ROWS];

static void leave_room(long bytes) {
    long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%ld", &pages) == 1);
    rlim_t limit = pages * sysconf(_SC_PAGESIZE) + bytes;
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}));
}

static KrylithStatus solve(const char *options) {
    KrylithContext *context;
    KrylithMatrix *a;
    KrylithSolver *solver;
    KrylithStatus status = krylith_context_create(NULL, 3, &context);
    if (status) return status;
    status = krylith_matrix_create_csr32(context, KRYLITH_DOUBLE, 0, ROWS, ROWS, starts[ROWS], starts, columns, values, &a);
    if (status) return status;
    status = krylith_solver_create(a, options, &solver);
    return status ? status : krylith_solve(solver, ROWS, b, x);
}

static KrylithStatus solve_in_child(const char *options, long room) {
    if (fork() == 0) {
        leave_room(room);
        KrylithStatus status = solve(options);
        CHECK(status == KRYLITH_OK ? fabs(x[ROWS / 2] - 1) < 1e-6 : x[ROWS / 2] == 7);
        _exit(status);
    }
    int end;
    CHECK(wait(&end) > 0 && WIFEXITED(end));
    return WEXITSTATUS(end);
}

int main(void) {
    for (int row = 0, at = 0; row < ROWS; row++) {
        for (int column = row > 0 ? row - 1 : 0; column <= row + 1 && column < ROWS; column++) {
            columns[at] = column;
            values[at] = column == row ? 100 : -1;
            b[row] += values[at++];
        }
        starts[row + 1] = at;
        x[row] = 7;
    }
    const char *options[] = {"method = 'direct'", "method = 'cg'\npc = 'ic0'"};
    for (int k = 0; k < 2; k++) {
        long room = 0;
        KrylithStatus status;
        while ((status = solve_in_child(options[k], room)) == KRYLITH_OUT_OF_MEMORY && room < 1L << 32) {
            room += (1 << 20) + room / 16;
        }
        CHECK(status == KRYLITH_OK && room > 0);
    }
    puts("memory ... ok");
}
