// Follows a source that has `map`, and calls it for every row.
namespace gpupool {

template <class In, class Out, class Index, class Data>
gpupool_rows<In, Out> rows_of(void (*)(const In *, Out *, Index, Data));

}  // namespace gpupool

GPUPOOL_LAUNCH(128, 0, 128)

__global__ void __launch_bounds__(128) gpupool_map(decltype(gpupool::rows_of(map)) rows) {
    unsigned long long row = blockIdx.x * 128ULL + threadIdx.x;
    if (row < rows.count) {
        map(rows.input + row * rows.input_width, rows.output + row * rows.output_width,
            rows.first + row, rows.data);
    }
}
