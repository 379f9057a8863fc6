// The interface between gpupool and a kernel that sets its own launch shape. gpupool includes it in
// any source that it compiles. Include it yourself to build PTX or a cubin with nvcc.
#pragma once

// The launch shape: threads in a block, bytes of dynamic shared memory, and the keys or rows that a
// block takes. With 0 for the last, gpupool picks the number of blocks, and they must loop.
#define GPUPOOL_LAUNCH(threads, shared_bytes, units_per_block) \
    extern "C" { __device__ unsigned gpupool_launch[3] = {threads, shared_bytes, units_per_block}; }

// The parameter of `__global__ void gpupool_search(gpupool_keys<Score> keys)`.
// Score is long long, unsigned long long or double.
template <class Score>
struct gpupool_keys {
    unsigned long long first;  // The keys are first, first + 1, ..., first + (count - 1).
    unsigned long long count;
    const void *data;
    Score limit;  // Only a score at least this good is wanted.
    unsigned long long maximize;
    unsigned long long *found;  // A count, then pairs of key and score.
    unsigned long long capacity;

    // Reports a key's score. Once it returns false, the launch will be repeated, and may stop.
    __device__ __forceinline__ bool offer(unsigned long long key, Score score) const {
        if (!(maximize ? score >= limit : score <= limit)) return true;
        if (*(volatile unsigned long long *)found > capacity) return false;
        unsigned long long slot = atomicAdd(found, 1ULL);
        if (slot >= capacity) return false;
        found[1 + 2 * slot] = key;
        *(Score *)&found[2 + 2 * slot] = score;
        return true;
    }
};

// The C++ ABI's letter for a number, or for the numbers in a vector type, and 0 for other types.
template <class T> constexpr int gpupool_letter = 0;
#define GPUPOOL_LETTER(type, letter) template <> constexpr int gpupool_letter<type> = letter;
#define GPUPOOL_LETTERS(type, vector, letter) \
    GPUPOOL_LETTER(type, letter) GPUPOOL_LETTER(vector##1, letter) GPUPOOL_LETTER(vector##2, letter) \
    GPUPOOL_LETTER(vector##3, letter) GPUPOOL_LETTER(vector##4, letter)
struct __half;
struct __half2;
GPUPOOL_LETTER(__half, 'H') GPUPOOL_LETTER(__half2, 'H')  // The ABI has no single letter for it.
GPUPOOL_LETTER(bool, 'b') GPUPOOL_LETTER(char, 'c')
GPUPOOL_LETTERS(signed char, char, 'a') GPUPOOL_LETTERS(unsigned char, uchar, 'h')
GPUPOOL_LETTERS(short, short, 's') GPUPOOL_LETTERS(unsigned short, ushort, 't')
GPUPOOL_LETTERS(int, int, 'i') GPUPOOL_LETTERS(unsigned, uint, 'j')
GPUPOOL_LETTERS(long, long, 'l') GPUPOOL_LETTERS(unsigned long, ulong, 'm')
GPUPOOL_LETTERS(long long, longlong, 'x') GPUPOOL_LETTERS(unsigned long long, ulonglong, 'y')
GPUPOOL_LETTERS(float, float, 'f') GPUPOOL_LETTERS(double, double, 'd')

// The parameter of `__global__ void gpupool_map(gpupool_rows<In, Out> rows)`.
// The letters and sizes are parameters so that gpupool can read them from the kernel's name.
template <class In, class Out, int = gpupool_letter<In>, int = sizeof(In),
          int = gpupool_letter<Out>, int = sizeof(Out)>
struct gpupool_rows {
    unsigned long long first;  // The number in the whole job of row 0 here.
    unsigned long long count;
    const void *data;
    const In *input;
    Out *output;  // It holds zeros at the start.
    unsigned long long input_width;  // Elements in a row.
    unsigned long long output_width;
};
