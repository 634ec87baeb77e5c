// A kernel that sums figures over rows takes these parameters first. Each thread goes through its rows, and reports
// what it found. The number of threads depends on the rows alone, so every run gives the same sums.
#define FIGURES u64 threads, OUT(double) partials
#define EACH(row, rows) for (u64 row = ITEM; row < (rows) && ITEM < threads; row += threads)
#define REPORT(figures, count) \
    for (u32 figure = 0; figure < (count) && ITEM < threads; figure++) \
        partials[figure * threads + ITEM] = figures[figure]

