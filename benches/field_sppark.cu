// sppark's BN254 arithmetic on 2^24 elements, to set beside `benches/field_peers.py arrays`.
//
//     nvcc -O3 -arch=sm_90 -I SPPARK -I BLST/src benches/field_sppark.cu -o sppark && ./sppark
//
// SPPARK and BLST are the source folders in the crates of those names.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

#include <ff/alt_bn128.hpp>

using Element = alt_bn128::fr_t;
constexpr size_t COUNT = 1 << 24, THREADS = 128, CHAIN = 100;
enum Operation { ADD, SUBTRACT, MULTIPLY, SQUARE, MULTIPLY_OFTEN };

template <Operation OPERATION>
__global__ void kernel(const Element *a, const Element *b, Element *out, int rounds) {
#ifdef __CUDA_ARCH__
    size_t i = blockIdx.x * THREADS + threadIdx.x;
    Element x = a[i], y = OPERATION == SQUARE ? x : b[i];
    if (OPERATION == ADD) x += y;
    if (OPERATION == SUBTRACT) x -= y;
    if (OPERATION == MULTIPLY) x *= y;
    if (OPERATION == SQUARE) x.sqr();
    for (int round = 0; OPERATION == MULTIPLY_OFTEN && round < rounds; round++) x *= y;
    out[i] = x;
#endif
}

template <Operation OPERATION> void launch(Element *a, Element *b, Element *out) {
    kernel<OPERATION><<<COUNT / THREADS, THREADS>>>(a, b, out, CHAIN);
}

// Prints the rate with a wait after each call, and that of calls queued back to back.
template <typename Work> void report(const char *name, double things, Work work) {
    auto median = [&](int calls) {
        std::vector<double> seconds;
        for (int repeat = 0; repeat < 11; repeat++) {
            auto started = std::chrono::steady_clock::now();
            for (int call = 0; call < calls; call++) work();
            if (cudaDeviceSynchronize() != cudaSuccess) std::abort();
            std::chrono::duration<double> took = std::chrono::steady_clock::now() - started;
            seconds.push_back(took.count() / calls);
        }
        std::sort(seconds.begin(), seconds.end());
        return things / seconds[5] / 1e9;
    };
    double awaited = median(1), queued = median(10);
    std::printf("sppark %-24s %6.2f G/s awaited, %6.2f G/s queued\n", name, awaited, queued);
}

int main() {
    std::mt19937_64 random(1);
    std::vector<uint64_t> limbs(4 * COUNT + 16);
    for (auto &limb : limbs) limb = random() >> 3;
    Element *arrays[6];
    for (int i = 0; i < 6; i++) {
        if (cudaMalloc(&arrays[i], 32 * COUNT) != cudaSuccess) std::abort();
        cudaMemcpy(arrays[i], &limbs[i], 32 * COUNT, cudaMemcpyHostToDevice);
    }
    Element *a = arrays[0], *b = arrays[1], *c = arrays[2], *d = arrays[3];
    Element *out = arrays[4], *spare = arrays[5];
    report("a + b", COUNT, [&] { launch<ADD>(a, b, out); });
    report("a * b", COUNT, [&] { launch<MULTIPLY>(a, b, out); });
    report("100 products in a chain", COUNT * CHAIN, [&] { launch<MULTIPLY_OFTEN>(a, b, out); });
    report("(a*b - c)*d + a*a", COUNT, [&] {
        launch<MULTIPLY>(a, b, out);
        launch<SUBTRACT>(out, c, out);
        launch<MULTIPLY>(out, d, out);
        launch<SQUARE>(a, a, spare);
        launch<ADD>(out, spare, out);
    });
}
