// Writes `value` if the word is `expected`, and returns what it was.
#ifdef __CUDACC_RTC__
#define COMPARE_EXCHANGE atomicCAS
#else
#define COMPARE_EXCHANGE atomic_cmpxchg
#endif

