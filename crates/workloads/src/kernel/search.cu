// Follows a source that has `score`, and makes a search of it.
namespace gpupool {

// The type in which scores of each type are compared.
long long widen(int);
long long widen(unsigned);
long long widen(long);
long long widen(long long);
unsigned long long widen(unsigned long);
unsigned long long widen(unsigned long long);
double widen(double);
using Score = decltype(widen(score(0ULL, (const void *)nullptr)));

template <bool maximize>
__device__ __forceinline__ void scan(gpupool_keys<Score> keys) {
    keys.maximize = maximize;
    unsigned long long stride = gridDim.x * blockDim.x, index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= keys.count) return;
    // A launch is short enough for 32 bits to count each thread's keys.
    unsigned rounds = (keys.count - index - 1) / stride + 1;
    for (unsigned long long key = keys.first + index; rounds > 0; --rounds, key += stride) {
        if (!keys.offer(key, score(key, keys.data))) return;
    }
}

}  // namespace gpupool

GPUPOOL_LAUNCH(256, 0, 0)

__global__ void __launch_bounds__(256) gpupool_search(gpupool_keys<gpupool::Score> keys) {
    keys.maximize ? gpupool::scan<true>(keys) : gpupool::scan<false>(keys);
}
