// The longest Collatz chain. Below a billion it starts at 670,617,279 and has 986 steps:
//
//     gpupool search kernel examples/collatz.cu --range 1..10^9 --maximize
//
// Chains that start below 12,327,829,503 stay within 64 bits.

__device__ long long score(unsigned long long key, const void *data) {
    int steps = 0;
    for (unsigned long long n = key; n > 1; ++steps) {
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    return steps;
}
