// Prices call options by Monte Carlo. A row is the spot price, the strike, the interest rate, the
// volatility and the years to expiry; its output is the price and its standard error:
//
//     gpupool map examples/option_price.cu examples/options.csv --output f64:2 -o prices.npy
//
// The random numbers follow from the row's number, so the prices are the same on any pool.

#ifndef PATHS
#define PATHS 100000
#endif

// SplitMix64, as a number between 0 and 1.
__device__ double uniform(unsigned long long counter) {
    unsigned long long z = (counter + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return (((z ^ z >> 31) >> 12) + 0.5) / (1ULL << 52);
}

__device__ void map(const double *row, double *out, unsigned long long index, const void *data) {
    double spot = row[0], strike = row[1], rate = row[2], volatility = row[3], years = row[4];
    double drift = (rate - volatility * volatility / 2) * years, spread = volatility * sqrt(years);
    double sum = 0, squares = 0;
    for (int path = 0; path < PATHS; ++path) {
        double normal = normcdfinv(uniform(index * PATHS + path));
        double payoff = fmax(spot * exp(drift + spread * normal) - strike, 0.0);
        sum += payoff;
        squares += payoff * payoff;
    }
    double mean = sum / PATHS, discount = exp(-rate * years);
    out[0] = discount * mean;
    out[1] = discount * sqrt((squares / PATHS - mean * mean) / PATHS);
}
