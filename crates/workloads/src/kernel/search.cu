// Follows a source that has `score`, and makes a search of it.
extern "C" { __device__ unsigned gpupool_search_launch[3] = {256, 0, 0}; }
using gpupool_score = decltype(gpupool_widen(score(0ULL, (const void *)nullptr)));

// A kernel for each direction: with both loops in one, ptxas makes one of them 10% slower.
__global__ void __launch_bounds__(256) gpupool_search(gpupool_keys<gpupool_score> gpupool_range) {
    gpupool_scan<false>(gpupool_range, [](auto... gpupool_all) { return score(gpupool_all...); });
}

extern "C" __global__ void __launch_bounds__(256) gpupool_maximize(gpupool_keys<gpupool_score> gpupool_range) {
    gpupool_scan<true>(gpupool_range, [](auto... gpupool_all) { return score(gpupool_all...); });
}
