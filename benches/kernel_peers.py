"""Users' kernels on a GPU, beside hand-written CuPy. Needs cupy."""

import cupy
import numpy as np
from timing import median_seconds

import gpupool

SCORES = {
    "cheap": (
        2**42,
        """unsigned x = (unsigned)key * 0x9e3779b1u + (unsigned)(key >> 32);
        x = (x ^ x >> 15) * 0x85ebca6bu; x = (x ^ x >> 13) * 0xc2b2ae35u; return x ^ x >> 16;""",
    ),
    "costly": (
        2**35,
        """unsigned long long x = key;
        for (int i = 0; i < 200; ++i) x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL + i;
        return x >> 1;""",
    ),
}

# Each thread keeps its own best, and the host takes the best of those.
LOOP = """
extern "C" __global__ void loop(unsigned long long first, unsigned rounds, long long *scores,
                                unsigned long long *keys) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
    long long best = scores[thread];
    unsigned long long key = first + thread;
    for (; rounds > 0; --rounds, key += stride) {
        long long value = score(key, nullptr);
        if (value < best) { best = value; keys[thread] = key; }
    }
    scores[thread] = best;
}
"""

MAP = """
__device__ void map(const float *row, float *out, unsigned long long index, const void *data) {
    for (int k = 0; k < 4; ++k) out[k] = sinf(row[k]) * row[3 - k];
}
"""
EACH = """
extern "C" __global__ void each(const float *rows, float *outs, unsigned long long count) {
    unsigned long long row = blockIdx.x * 128ULL + threadIdx.x;
    if (row < count) map(rows + 4 * row, outs + 4 * row, row, nullptr);
}
"""


def compare_search(pool: gpupool.Pool, name: str, count: int, body: str) -> None:
    source = f"__device__ long long score(unsigned long long key, const void *data) {{ {body} }}"
    kernel, loop = gpupool.Kernel(source), cupy.RawKernel(source + LOOP, "loop")
    threads = 2**22

    def by_hand(count: int) -> tuple[int, int]:
        scores, keys = cupy.full(threads, 2**63 - 1), cupy.zeros(threads, cupy.uint64)
        step = max(count // 16, threads)
        for first in range(0, count, step):
            arguments = (np.uint64(first), np.uint32(step // threads), scores, keys)
            loop((threads // 256,), (256,), arguments)
        return int(scores.min()), int(keys[scores == scores.min()].min())

    def with_gpupool(count: int) -> tuple[float, int]:
        [best] = pool.search(kernel, range(count), minimize=True).best
        return best.score, best.key

    assert by_hand(2**30) == with_gpupool(2**30)
    ours, theirs = (
        median_seconds(lambda: with_gpupool(count), 1),
        median_seconds(lambda: by_hand(count), 1),
    )
    rates = f"gpupool {count / ours:.3e}/s, by hand {count / theirs:.3e}/s"
    print(f"{name} score: {rates}: {100 * theirs / ours:.1f}% (target 97%)")


def compare_map(pool: gpupool.Pool, rows: int) -> None:
    kernel, each = gpupool.Kernel(MAP), cupy.RawKernel(MAP + EACH, "each")
    x = np.random.default_rng(0).random((rows, 4), np.float32)

    def with_cupy() -> object:
        there = cupy.asarray(x)
        out = cupy.empty_like(there)
        each((-(-rows // 128),), (128,), (there, out, np.uint64(rows)))
        return out.get()

    def with_gpupool() -> object:
        return np.asarray(pool.map(kernel, x, output="f32:4", device="cpu"))

    assert np.array_equal(with_gpupool(), with_cupy())
    runs = 51 if rows < 2**23 else 5
    ours, theirs = median_seconds(with_gpupool, runs), median_seconds(with_cupy, runs)
    times = f"gpupool {1e3 * ours:.2f} ms, CuPy {1e3 * theirs:.2f} ms"
    print(f"map of {rows} rows: {times}: {theirs / ours:.2f}x (target 3x on large arrays)")


if __name__ == "__main__":
    card = gpupool.Pool("cuda:0", quiet=True)
    for score_name, (keys, code) in SCORES.items():
        compare_search(card, score_name, keys, code)
    for length in (1000, 2**20, 2**23, 2**26):
        compare_map(card, length)
