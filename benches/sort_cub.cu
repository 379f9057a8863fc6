// CUB's radix sort of 1 GiB of random keys on the card.
//
//     nvcc -O3 -arch=native benches/sort_cub.cu -o sort_cub && ./sort_cub

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cub/device/device_radix_sort.cuh>

__global__ void scramble(uint64_t* words) {
    uint64_t index = blockIdx.x * uint64_t(blockDim.x) + threadIdx.x, word = index;
    for (int round = 0; round < 3; round++) word = (word ^ word >> 31) * 0x9e3779b97f4a7c15 + 1;
    words[index] = word ^ word >> 32;
}

template <typename Key> void measure(const char* name) {
    const int bytes = 1 << 30, count = bytes / sizeof(Key);
    Key *keys, *sorted;
    void* room = nullptr;
    size_t room_bytes = 0;
    cudaMalloc(&keys, bytes);
    cudaMalloc(&sorted, bytes);
    scramble<<<bytes / 8 / 256, 256>>>(reinterpret_cast<uint64_t*>(keys));
    cub::DeviceRadixSort::SortKeys(room, room_bytes, keys, sorted, count);
    cudaMalloc(&room, room_bytes);

    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    float times[5];
    for (float& time : times) {
        cudaEventRecord(start);
        cub::DeviceRadixSort::SortKeys(room, room_bytes, keys, sorted, count);
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&time, start, end);
    }
    std::sort(times, times + 5);
    printf("%s: %.1f G keys/s (%s)\n", name, count / times[2] / 1e6, cudaGetErrorString(cudaGetLastError()));
}

int main() {
    measure<uint32_t>("uint32");
    measure<float>("float32");
    measure<uint64_t>("uint64");
}
