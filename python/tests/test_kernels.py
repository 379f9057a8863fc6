"""Users' own kernels. Compiling needs no GPU."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import SLICES
from samples import assert_same_bits

import gpupool

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER_FOLDER = EXAMPLES.parent / "crates/workloads/src/kernel"
gpu = pytest.mark.gpu

TUNED = """
GPUPOOL_LAUNCH(64, 100000, 640)
__global__ void gpupool_search(gpupool_keys<long long> keys) {
    extern __shared__ int squares[];
    for (int i = threadIdx.x; i < 25000; i += 64) squares[i] = i * i;
    __syncthreads();
    for (unsigned long long i = blockIdx.x * 640ULL + threadIdx.x, k = 0; k < 10; ++k, i += 64)
        if (i < keys.count) keys.offer(keys.first + i, squares[(keys.first + i) % 25000] % 999983);
}
"""
FAULT = "return key == 3000000000 ? *(volatile int *)8 : key % 1000;"
STUCK = "long long start = clock64(); while (clock64() - start < 100000000000LL); return 0;"


def scorer(body, returns="long long"):
    return f"__device__ {returns} score(unsigned long long key, const void *data) {{ {body} }}"


def mapper(body, types=("float", "float")):
    row, out = types
    return (
        f"__device__ void map(const {row} *row, {out} *out, unsigned long long index, "
        f"const void *data) {{ {body} }}"
    )


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=100)
    assert process.returncode == code, stderr
    return stdout, stderr


@pytest.fixture
def serve(command):
    """Starts a worker, and returns its entry."""
    finish(command("keygen key"))
    workers = []

    def start(options):
        workers.append(command(f"serve --key key --listen 127.0.0.1:0 {options}"))
        line = next(line for line in workers[-1].stderr if "serving" in line)
        return f"tcp://{line.split()[-1]}"

    yield start
    for worker in workers:
        worker.kill()


@pytest.fixture(params=["cuda:0", SLICES, "worker"])
def gpus(request):
    if request.param != "worker":
        return gpupool.Pool(request.param)
    worker = request.getfixturevalue("serve")("--devices cuda:0@64,cuda:0@32 --allow-kernels")
    return gpupool.Pool(worker, key="key")


@pytest.mark.parametrize("architecture", [61, 86, 90, 120])
def test_the_examples_compile(architecture):
    for name, job in (("collatz.cu", "search"), ("option_price.cu", "map")):
        cubin = gpupool.Kernel(EXAMPLES / name).compile(job, architecture)
        assert cubin.startswith(b"\x7fELF")
        assert gpupool.Kernel(cubin).compile(job, architecture) == cubin
    for source in (TUNED, '#include "gpupool.cuh"\n' + TUNED):
        kernel = gpupool.Kernel(source, include_dirs=HEADER_FOLDER)
        assert kernel.compile("search", architecture).startswith(b"\x7fELF")


def test_a_compile_error_has_the_users_own_file_and_line():
    Path("a.h").write_text("\n\nint x = oops;\n")
    Path("mine.cu").write_text('#include <cstdint>\n#include "a.h"\n\n' + scorer("return nope;"))
    with pytest.raises(
        ValueError, match=r'(?s)a\.h\(3\): error.*"oops".*mine\.cu\(4\): error.*"nope"'
    ):
        gpupool.Kernel(Path("mine.cu")).compile("search", 90)
    with pytest.raises(ValueError, match=r"which calls your map\(row, out, index, data\)"):
        gpupool.Kernel(scorer("return 0;")).compile("map", 90)


def test_definitions_and_nested_includes_of_one_name():
    for folder, value in (("one", 1), ("two", 2)):
        Path(folder).mkdir()
        Path(folder, "value.h").write_text(f"#pragma once\nconst int {folder} = {value};\n")
        Path(folder, f"{folder}.h").write_text('#include "value.h"\n#include "../one/value.h"\n')
    source = '\ufeff#include "one/one.h"\r\n#include <two.h>\r\n#include <stdint.h>\r\n'
    source += scorer('static_assert(one + two == SUM, "sum"); return uint32_t(key);')
    assert gpupool.Kernel(source, defines={"SUM": 3}, include_dirs="two").compile("search", 90)
    with pytest.raises(ValueError, match="static assertion failed"):
        gpupool.Kernel(source, defines={"SUM": 4}, include_dirs=["two"]).compile("search", 90)


@pytest.mark.parametrize(
    "before",
    [
        "/* gpupool_search(gpupool_keys<long long> keys) is the other way */",
        "#ifdef TUNED\n" + TUNED + "#endif",
        "GPUPOOL_LAUNCH(32, 0, 32)\n__global__ void gpupool_map(gpupool_rows<int, int> rows) {}",
        "#define rounds 10\n#define keys 3\n#define first 1",
        "#include <stdio.h>\ntypedef unsigned long long uint64_t;",
        "#include <cmath>\n#include <cfloat>\n#include <cstdint>\n"
        "double f() { return std::sqrt(DBL_EPSILON) + UINT64_C(1) + UINT8_MAX; }",
    ],
)
def test_what_else_a_source_holds_does_not_disturb_its_score(before):
    kernel = gpupool.Kernel(f"{before}\n{scorer('return count;')}", defines={"count": 8})
    assert b"gpupool_search_launch" in kernel.compile("search", 90)


def test_a_maps_types_may_come_from_definitions():
    source = mapper("*out = row->x;", ("In", "Out"))
    kernel = gpupool.Kernel(source, defines={"In": "float2", "Out": "double"})
    assert b"Li102ELi8ELi100ELi8E" in kernel.compile("map", 90)


def test_code_that_cannot_be_trusted_is_refused():
    Path("a.h").write_text("")
    cubin = gpupool.Kernel(TUNED).compile("search", 90)
    for code, defines, message in [
        (cubin[:-1], {}, "cut off"),
        (cubin[:9], {}, "cut off"),
        ("#include A\n" + TUNED, {"A": f'"{Path("a.h").resolve()}"'}, "must be written out"),
        (TUNED.replace("GPUPOOL_LAUNCH", "//"), {}, "no GPUPOOL_LAUNCH"),
        (TUNED.replace("__global__", 'extern "C" __global__'), {}, "must not be static or extern"),
    ]:
        with pytest.raises(ValueError, match=message):
            gpupool.Kernel(code, defines=defines).compile("search", 90)


def test_a_second_run_compiles_nothing_until_an_include_changes():
    def cached_after_compiling():
        gpupool.Kernel('#include "a.h"\n' + scorer("return A;")).compile("search", 90)
        return {(path.name, path.stat().st_ino) for path in Path("cache/gpupool/kernels").iterdir()}

    Path("a.h").write_text("#define A 1")
    first = cached_after_compiling()
    assert len(first) == 1 and cached_after_compiling() == first
    Path("a.h").write_text("#define A 2")
    assert cached_after_compiling() > first


def test_a_missing_compiler_says_how_to_get_it(monkeypatch):
    monkeypatch.setenv("GPUPOOL_NVRTC", "absent.so")
    with pytest.raises(OSError, match="pip install nvidia-cuda-nvrtc-cu12"):
        gpupool.Kernel(scorer("return 0;")).compile("search", 90)


def test_what_is_missing_is_said_at_once(cpu, command):
    kernel = gpupool.Kernel("this is never compiled")
    with pytest.raises(gpupool.DeviceError, match="only on GPUs, and this pool has none"):
        cpu.search(kernel, range(9), maximize=True)
    with pytest.raises(gpupool.DeviceError, match="only on GPUs"):
        cpu.map(kernel, np.ones(3), output="f32")
    with pytest.raises(ValueError, match="minimize=True or maximize=True"):
        cpu.search(kernel, range(9))
    search = f"search kernel {EXAMPLES}/collatz.cu"
    assert "--minimize" in finish(command(f"{search} --range 1..9"), 2)[1]
    assert "--range" in finish(command(f"{search} --minimize"), 2)[1]
    assert "only on GPUs" in finish(command(f"{search} --range 1..9 --minimize"), 3)[1]
    mapping = f"map {EXAMPLES}/option_price.cu {EXAMPLES}/options.csv -o out.npy"
    assert "f32:4" in finish(command(f"{mapping} --output real"), 2)[1]
    assert "only on GPUs" in finish(command(f"{mapping} --output f64:2"), 3)[1]


@gpu
def test_collatz_matches_numpy_and_the_known_answer(gpus):
    starts = np.arange(1, 200_000)
    n, steps = starts.copy(), np.zeros_like(starts)
    while (going := n > 1).any():
        n, steps = np.where(going, np.where(n % 2, 3 * n + 1, n // 2), 1), steps + going
    order = np.lexsort((starts, -steps))[:300]
    kernel = gpupool.Kernel(EXAMPLES / "collatz.cu")
    found = gpus.search(kernel, range(1, 200_000), maximize=True, top=300).best
    assert [(best.key, best.score) for best in found] == list(
        zip(starts[order], steps[order], strict=True)
    )
    [hit] = gpus.search(kernel, range(1, 10**9), maximize=True, stop_at=300).best
    assert hit.key == starts[steps >= 300][0]
    [best] = gpus.search(kernel, range(1, 10**9), maximize=True).best
    assert (best.key, best.score) == (670_617_279, 986)


@gpu
def test_option_prices_match_numpy(gpus):
    from scipy.special import ndtri

    rows, paths = np.random.default_rng(0).uniform(0.1, 1, (300_000, 5)), 16
    z = (np.arange(len(rows) * paths, dtype=np.uint64) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
    normal = ndtri(((z >> np.uint64(12)) + 0.5) / 2**52).reshape(-1, paths)
    spot, strike, rate, sigma, years = rows.T[:, :, None]
    final = spot * np.exp((rate - sigma**2 / 2) * years + sigma * np.sqrt(years) * normal)
    expected = (np.exp(-rate * years) * np.maximum(final - strike, 0)).mean(axis=1)

    kernel = gpupool.Kernel(EXAMPLES / "option_price.cu", defines={"PATHS": paths})
    prices = gpus.map(kernel, rows, output=("float64", 2))
    np.testing.assert_allclose(np.asarray(prices)[:, 0], expected, rtol=1e-9, atol=1e-12)
    assert_same_bits(gpus.map(kernel, rows, output="f64:2", gather=False), prices)


@gpu
def test_scores_of_every_type_keep_their_order(gpus):
    def best(source, keys, **options):
        found = gpus.search(gpupool.Kernel(source), keys, **options).best
        return [(entry.key, entry.score) for entry in found]

    last = range(2**64 - 2**36, 2**64)
    rising = scorer("return key;", "unsigned long long")
    assert best(rising, last, maximize=True, top=5000) == [(k, k) for k in last[:-5001:-1]]
    assert best(rising, last, maximize=True, stop_at=last[2**33]) == [(last[2**33],) * 2]
    assert best(scorer("return 7;"), last, minimize=True, top=3) == [(k, 7) for k in last[:3]]
    extreme = scorer("return 1ULL << 63;")
    assert best(extreme, range(2**30), minimize=True, top=2) == [(0, -(2**63)), (1, -(2**63))]

    table = np.array([np.nan, 0.0, -0.0, -1e-300, np.inf, 0.1, np.nan])
    lookup = scorer("return ((const double *)data)[key];", "double")
    expected = [(3, -1e-300), (1, 0), (2, 0), (5, 0.1)]
    assert best(lookup, range(7), data=table, minimize=True, top=9) == expected
    assert best(lookup, range(5, 7), data=table, maximize=True, stop_at=0.1) == [(5, 0.1)]
    assert best(lookup, range(1), data=table.tobytes(), maximize=True) == []
    with pytest.raises(ValueError, match="key 0x4: its score is inf"):
        best(lookup, range(7), data=table, maximize=True)


@gpu
def test_a_tuned_kernel_runs_from_source_ptx_and_cubin(gpus):
    keys = np.arange(7, 1_000_003)
    scores = (keys % 25000) ** 2 % 999983
    expected = list(keys[np.lexsort((keys, -scores))[:50]])
    kernels = [gpupool.Kernel(TUNED), gpupool.Kernel(gpupool.Kernel(TUNED).compile("search", 90))]
    Path("tuned.cu").write_text('#include "gpupool.cuh"\n' + TUNED)
    include = HEADER_FOLDER
    subprocess.run(["nvcc", "-arch=sm_80", "--ptx", f"-I{include}", "tuned.cu"], check=True)
    kernels += [gpupool.Kernel("tuned.ptx"), gpupool.Kernel("tuned.cu", include_dirs=[include])]
    for kernel in kernels:
        found = gpus.search(kernel, range(7, 1_000_003), maximize=True, top=50)
        assert [best.key for best in found.best] == expected


@gpu
def test_maps_take_their_own_types_and_refuse_others():
    torch, pool = pytest.importorskip("torch"), gpupool.Pool("cuda:0")
    source = "struct Pair { int a, b; };" + mapper(
        "out[0] = row->a * row->b + index;", ("Pair", "long long")
    )
    kernel, pairs = gpupool.Kernel(source), np.arange(2000, dtype=np.int32).reshape(-1, 2)
    expected = np.c_[pairs.prod(axis=1) + np.arange(1000), np.zeros(1000)]
    for rows in (pairs, np.asfortranarray(pairs), torch.tensor(pairs).cuda()):
        assert (np.asarray(pool.map(kernel, rows, output=(np.int64, 2))) == expected).all()
    out = torch.full((1000, 2), 5, device="cuda")
    assert (
        pool.map(kernel, pairs, output=(torch.int64, 2), out=out).cpu().numpy() == expected
    ).all()
    for rows, output, message in [
        (pairs[:, :1], "i64", "a row of input has 4 bytes"),
        (pairs, "f64", "it writes int64, and the output is said to be float64"),
    ]:
        with pytest.raises(ValueError, match=message):
            pool.map(kernel, rows, output=output)
    with pytest.raises(ValueError, match="the rows are float64, and the function takes float32"):
        pool.map(gpupool.Kernel(mapper("*out = *row;")), np.ones(3), output="f32")
    halves = gpupool.Kernel(
        "#include <cuda_fp16.h>\n" + mapper("*out = *row;", ("__half", "float"))
    )
    assert np.asarray(pool.map(halves, np.float16([1.5]), output="f32")).item() == 1.5
    vectors = gpupool.Kernel(mapper("*out = row->y;", ("float2", "float")))
    assert np.asarray(pool.map(vectors, np.float32([[1, 2]]), output="f32")).item() == 2
    with pytest.raises(ValueError, match="the function takes float32"):
        pool.map(vectors, np.ones((3, 2)), output="f32")


@gpu
def test_the_commands(command):
    job = f"map {EXAMPLES}/option_price.cu {EXAMPLES}/options.csv --output f64:2 -o out.npy"
    assert json.loads(finish(command(f"{job} --devices auto --json"))[0])["result"] == {"rows": 3}
    price, error = np.load("out.npy")[0]
    assert abs(price - 10.4506) < 4 * error  # The Black-Scholes price.

    Path("k.cu").write_text(scorer("return key * N % 1000003 + *(const char *)data;"))
    Path("data").write_bytes(b"a")
    search = "search kernel k.cu --range 0..2^60 --minimize --data data --devices auto --json"

    def resumed(options):
        stdout, _ = finish(command(f"{search} --time-limit 1.5 {options}"), 4)
        return json.loads(stdout)["run"]["resumed_units"] != "0"

    assert not resumed("-DN=3") and resumed("-D N=3") and not resumed("-DN=5")
    Path("data").write_bytes(b"b")
    assert not resumed("-DN=3")


@gpu
def test_a_fault_ends_the_job_with_its_range_and_keeps_the_checkpoint(command):
    Path("k.cu").write_text(scorer(FAULT))
    search = f"search kernel k.cu --range 0..2^50 --minimize --devices {SLICES} --checkpoint job"
    _, stderr = finish(command(search), 3)
    assert "error: units " in stderr and "illegal" in stderr and "carrying on" not in stderr
    assert "progress is saved" in stderr and Path("job").exists()

    script = (
        "import gpupool; gpupool.Pool().search(gpupool.Kernel('k.cu'), range(2**50), minimize=True)"
    )
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "DeviceError" in stderr and "CUDA needs a new process" in stderr


@gpu
def test_a_kernel_that_never_returns_can_be_interrupted():
    Path("k.cu").write_text(scorer(STUCK))
    script = (
        "import gpupool; gpupool.Pool().search(gpupool.Kernel('k.cu'), range(9), minimize=True)"
    )
    command = ["-m", "gpupool", "search", "kernel", "k.cu", "--range=0..9", "--minimize"]
    for arguments, code in ((command, 130), (["-c", script], -signal.SIGINT)):
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert any("has not answered" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == code


@gpu
def test_a_worker_takes_kernels_only_if_told_to_and_survives_them(serve):
    plain = gpupool.Kernel(scorer("return key % 10;"))
    with pytest.raises(gpupool.DeviceError, match="--allow-kernels"):
        gpupool.Pool(serve("--devices cuda:0"), key="key").search(plain, range(99), maximize=True)

    pool = gpupool.Pool(serve("--devices cuda:0 --allow-kernels"), key="key")
    with pytest.raises(gpupool.DeviceError, match="the kernel failed"):
        pool.search(gpupool.Kernel(scorer(FAULT)), range(2**40), minimize=True)
    stuck = pool.search(gpupool.Kernel(scorer(STUCK)), range(9), minimize=True, time_limit=3)
    assert not stuck.run.complete
    assert pool.search(gpupool.Labs(32)).best[0].score == 64
    assert pool.search(plain, range(99), maximize=True).best[0].key == 9
