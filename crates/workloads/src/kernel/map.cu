// Follows a source that has `map`, and calls it for every row.
extern "C" { __device__ unsigned gpupool_map_launch[3] = {128, 0, 128}; }

__global__ void __launch_bounds__(128) gpupool_map(decltype(gpupool_rows_of(map)) gpupool_range) {
    gpupool_each_row(gpupool_range, [](auto... gpupool_all) { map(gpupool_all...); });
}
