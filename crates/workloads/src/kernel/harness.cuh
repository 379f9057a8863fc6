// What search.cu and map.cu call. It comes before the user's macros, which may have any name.
#pragma once

// The type in which scores of each type are compared.
long long gpupool_widen(int);
long long gpupool_widen(unsigned);
long long gpupool_widen(long);
long long gpupool_widen(long long);
unsigned long long gpupool_widen(unsigned long);
unsigned long long gpupool_widen(unsigned long long);
double gpupool_widen(double);

template <bool maximize, class Score, class Function>
__device__ __forceinline__ void gpupool_scan(gpupool_keys<Score> keys, Function score) {
    keys.maximize = maximize;
    unsigned long long stride = gridDim.x * blockDim.x, index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= keys.count) return;
    // A launch is short enough for 32 bits to count each thread's keys.
    unsigned rounds = (keys.count - index - 1) / stride + 1;
    for (unsigned long long key = keys.first + index; rounds > 0; --rounds, key += stride) {
        if (!keys.offer(key, score(key, keys.data))) return;
    }
}

template <class In, class Out, class Index, class Data>
gpupool_rows<In, Out> gpupool_rows_of(void (*)(const In *, Out *, Index, Data));

template <class Rows, class Function>
__device__ __forceinline__ void gpupool_each_row(Rows rows, Function map) {
    unsigned long long row = blockIdx.x * 128ULL + threadIdx.x;
    if (row < rows.count) {
        map(rows.input + row * rows.input_width, rows.output + row * rows.output_width,
            rows.first + row, rows.data);
    }
}
