"""Files in and out, through Python and the command."""

import json
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import assert_close, assert_same_bits, formula, rows_for

import gpupool

X = np.array([[1.5, -2, 3], [0.25, 0, 1000], [7, 8, -9.5]])


def write_arrow(table, kind):
    if kind == "parquet":
        pq.write_table(table, "in", row_group_size=1000, compression="zstd")
    else:
        new = pa.ipc.new_file if kind == "file" else pa.ipc.new_stream
        with new("in", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table, max_chunksize=1000)
    return "in"


def lists(x):
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def finish(process, code=0):
    stdout, stderr = process.communicate()
    assert process.returncode == code, stderr
    return stdout, stderr


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2", "<f2", ">c8"])
@pytest.mark.parametrize("order", "CF")
def test_npy(pool, dtype, order):
    x = (100 * rows_for("angle", 50, 9000)).astype(dtype, order=order)
    np.save("in.npy", x)
    assert_same_bits(pool.encode(Path("in.npy"), 6), pool.encode(x, 6))


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_arrow_lists_and_columns(pool, kind):
    x = rows_for("angle", 300, 5000)
    expected = pool.encode(x, 9)
    for column in (lists(x), pa.array(list(x)), pa.array(list(x), pa.large_list(pa.float64()))):
        assert_same_bits(pool.encode(write_arrow(pa.table({"x": column}), kind), 9), expected)

    a, b, c = x[:, 0].astype(np.float32), np.arange(5000), x[:, 2] > 0
    path = write_arrow(pa.table({"a": a, "name": ["cat"] * 5000, "b": b, "c": c}), kind)
    assert_close(pool.encode(path, 2, label="name"), formula("amplitude", 2, np.c_[a, b, c]))
    assert_close(pool.encode(path, 1, columns=["B", 0]), formula("amplitude", 1, np.c_[b, a]))
    with pytest.raises(ValueError, match='in: column "name" holds Utf8'):
        pool.encode(path, 2)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (None, 'column "x" has a null'),
        ([1, None], 'column "x" has a null'),
        ([1, 2, 3], 'column "x" has 3 values, and in row 0 it has 2'),
        ([0, 0], "all its values are zero"),
    ],
)
def test_the_first_bad_row_of_a_parquet_file_is_named(pool, row, message):
    rows = [[1.0, 2.0]] * 2500 + [row, [float("nan"), 1.0], None]
    with pytest.raises(ValueError, match=f"^in: row 2500: {message}"):
        pool.encode(write_arrow(pa.table({"x": rows}), "parquet"), 2)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5,-2,3\n0.25,0,1000\n7,8,-9.5\n", {}),
        ("\ufeffa,b,c\r\n1.5, -2, 3\r\n\r\n0.25, 0, 1e3\r\n7, 8, -9.5", {}),
        ("Messwerte 2026\n;;\na;b;Größe\n1,5;\u22122;3;\n0,25;0;1000;\n7;8;-9,5;\n", {}),
        ("# saved by numpy\n 1.5  -2 3\n0.25 0 1000\n7 8 -9.5\n", {}),
        ('"1,5"\t"-2"\t3\n0,25\t0\t1000\n7\t8\t-9,5\n', {}),
        (",0,1,2\n0,1.5,-2,3\n1,0.25,0,1000\n2,7,8,-9.5\n", {}),
        ("0,1,2\n1.5,-2,3\n0.25,0,1000\n7,8,-9.5\n", {"header": True}),
        ('a,b,Kind,c\n1.5,-2,"x, y",3\n0.25,0,big cat,1000\n7,8,z,-9.5\n', {"label": "kind"}),
        ("y,a,b,c\nred,1.5,-2,3\n#00ff00,0.25,0,1000\nx;z,7,8,-9.5\n,,,\n", {"label": "y"}),
        ('y,a,b,c\nred,1.5,-2,3\n"# 2",0.25,0,1000\n# 3,1,1,1\nx,7,8,-9.5\n', {"label": "y"}),
        ("a,b,c,ge\u0301ne\n1.5,-2,3,0\n0.25,0,1000,1\n7,8,-9.5,0\n", {"label": "g\xe9ne"}),
        ("a,b,c,note\n1.5,-2,3,\n0.25,0,1000,\n7,8,-9.5,x\n", {"label": 3, "header": True}),
        ("T,,,\na,b,c,note\n1.5,-2,3,\n0.25,0,1000,\n7,8,-9.5,\n", {"columns": list("abc")}),
        ("# a,b,c,y\n1.5,-2,3,0\n0.25,0,1000,1\n7,8,-9.5,0\n", {"label": "y"}),
        ('"a" "b" "c"\n"1" 1.5 -2 3\n"2" 0.25 0 1000\n"3" 7 8 -9.5\n', {}),
        ("1.5,-2,3\r0.25,0,1000\r7,8,-9.5\n", {}),
        ('a,b,c,y\r1.5,-2,3,"x\ny"\r0.25,0,1000,z\r7,8,-9.5,z\r', {"label": "y"}),
        ('a,b,c,y\r\n1.5,-2,3,"x\r\n""y"""\r\n0.25,0,1000,5" z\r\n7,8,-9.5,z', {"label": "y"}),
        ("x,1.5,-2,3\ny,0.25,0,1000\nz,7,8,-9.5\n", {"label": 0}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_csv_as_people_save_it(cpu, text, options, encoding):
    Path("in.csv").write_bytes(
        text.removeprefix("\ufeff" * (encoding == "utf-16")).encode(encoding)
    )
    assert_same_bits(cpu.encode("in.csv", 2, **options), cpu.encode(X, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,x\n", ':4: row 1: column "b": "x" is not a number'),
        ("1,2\n,4\n5,6\n", ':2: row 1: column "0": the cell is empty'),
        ("NA,2\n3,4\n", ':1: row 0: column "0": "NA" is not a number'),
        ("1,2\n#N/A,4\n", ':2: row 1: column "0": "#N/A" is not a number'),
        ("1,2\n,\n3,4\n", ":2: row 1: all its cells are empty"),
        ("1,2\n3,4,5\n6,7,8\n", ":1: row 0: it has 2 values"),
        ("1,2,3\n0.5,1,2\n", ":1: .*--header"),
        ("1,2\n3,4\n5", ":3: row 2: it has 1 values"),
        ("5;2\n1,234;4\n", ":2: row 1: .*could be a fraction or thousands"),
        ("0,1\n0.6,0.8\n", ":1: .*--header"),
        ("", ": there are no rows"),
        ('1,2\n3,"4\n5,6\n', ":2: a quote that opens here is not closed"),
        ('1 2\n# sensor "B moved\n3 4\n# "C too\n5 6\n', ":2: a quote that opens"),
        ('x\r\n1.5\r\n""\r\n2.5\r\n', ":3: row 1: all its cells are empty"),
    ],
)
def test_a_bad_csv_file_says_where_and_why(cpu, text, message):
    Path("in.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"^in\.csv{message}"):
        cpu.encode("in.csv", 2)


def test_labels_that_are_not_utf_8_are_not_merged(cpu):
    Path("in.csv").write_bytes("a,b,y\n1,2,café\n3,4,cafè\n".encode("latin-1"))
    with pytest.raises(ValueError, match=r"^in\.csv:2: the label is not UTF-8"):
        list(cpu.loader("in.csv", 1, label="y"))


def test_a_first_row_of_missing_values_is_no_header(cpu):
    Path("in.csv").write_text(",,cat\n1,2,dog\n3,4,cat\n")
    with pytest.raises(ValueError, match=r"^in\.csv:1: row 0: "):
        cpu.encode("in.csv", 2, label=2)


def test_a_pandas_index_is_no_feature(cpu):
    table = pa.table({"x": lists(X), "sample": [100, 200, 300]})
    table = table.replace_schema_metadata({"pandas": '{"index_columns": ["sample"]}'})
    assert_same_bits(cpu.encode(write_arrow(table, "parquet"), 2), cpu.encode(X, 2))


def test_cut_off_files_are_refused(cpu):
    np.save("in.npy", X)
    for name in ("in.npy", write_arrow(pa.table({"x": lists(X)}), "parquet")):
        Path(name).write_bytes(Path(name).read_bytes()[:-9])
        with pytest.raises(ValueError, match="cut off"):
            cpu.encode(name, 2)


def test_an_arrow_footer_reserves_no_more_than_the_file_has(cpu):
    contents = Path(write_arrow(pa.table({"x": X[0]}), "file")).read_bytes()
    # The only block follows the magic and the schema. Its offset is followed by its two lengths.
    offset = 16 + int.from_bytes(contents[12:16], "little")
    length = contents.rindex(offset.to_bytes(8, "little")) + 16
    for lie in (1 << 34, -1):
        claim = lie.to_bytes(8, "little", signed=True)
        Path("in").write_bytes(contents[:length] + claim + contents[length + 8 :])
        with pytest.raises(ValueError, match=r"in: .* its footer points outside it"):
            cpu.encode("in", 1)


def test_a_parquet_page_that_fails_its_checksum_is_refused(cpu):
    pq.write_table(pa.table({"x": X[0]}), "in", compression="none", write_page_checksum=True)
    Path("in").write_bytes(Path("in").read_bytes().replace(X[0].tobytes(), X[2].tobytes()))
    with pytest.raises(ValueError, match=r"in: the file is damaged.*checksum"):
        cpu.encode("in", 1)


def test_a_long_csv_file_gives_its_numbers_and_the_line_of_a_bad_one(cpu):
    x = np.random.default_rng(1).normal(size=(40_000, 3))
    lines = ["a,b,y,c", *(f"{a!r}, {b!r},cat,{c!r}" for a, b, c in x.tolist())]
    lines.insert(20_000, "")
    Path("in").write_text("\r\n".join(lines))
    assert_same_bits(cpu.encode("in", 2, label="y"), cpu.encode(x, 2))
    Path("in").write_text("\n".join([*lines, "1,nan,dog,2"]))
    with pytest.raises(ValueError, match="in:40003: row 40000: value 1 is NaN"):
        cpu.encode("in", 2, label="y")


def test_the_command_writes_a_whole_file_or_none(command, cpu):
    np.save("in.npy", X)
    job = "encode in.npy --qubits 3 --encoding zz-feature-map --reps 3 --precision float64"
    stdout, _ = finish(command(f"{job} -o out.npy --json"))
    assert json.loads(stdout)["result"] == {"rows": 3, "qubits": 3}
    expected = cpu.encode(X, 3, "zz-feature-map", reps=3, precision="float64")
    assert_same_bits(np.load("out.npy"), expected)

    assert "would overwrite" in finish(command(f"{job} -o in.npy"), 2)[1]
    np.save("in.npy", X * [[1], [np.nan], [1]])
    assert "in.npy: row 1: value 0 is NaN" in finish(command(f"{job} -o out.npy"), 2)[1]
    assert_same_bits(np.load("out.npy"), expected)
    assert not Path("out.npy.partial").exists()


@pytest.mark.parametrize("damage", [False, True])
def test_a_killed_command_resumes_if_its_rows_are_intact(command, cpu, damage):
    x = rows_for("angle", 10, 12000)
    path = write_arrow(pa.table({"x": lists(x)}), "parquet")
    job = f"encode {path} --qubits 10 --encoding zz-feature-map --reps 40 -o out.npy --json"
    process = command(job.replace("--json", "--checkpoint job"))
    # A device is named in the checkpoint once it has finished some rows.
    while not (os.path.exists("job") and b"cpu" in Path("job").read_bytes()):
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert not Path("out.npy").exists()
    if damage:
        with open("out.npy.partial", "r+b") as partial:
            partial.seek(200)
            partial.write(b"oops")

    stdout, stderr = finish(command(f"{job} --checkpoint job"))
    assert (json.loads(stdout)["run"]["resumed_units"] == "0") == damage, stderr
    assert_same_bits(np.load("out.npy"), cpu.encode(x, 10, "zz-feature-map", reps=40))


def test_a_parquet_file_ten_times_a_memory_cap_encodes_under_it(command, cpu):
    cap, random = 100 << 20, np.random.default_rng(0)
    x = random.uniform(-3, 3, size=(20_000, 256))
    table = pa.table({"x": lists(x)})
    with pq.ParquetWriter("in", table.schema, compression="none", use_dictionary=False) as writer:
        for _ in range(26):
            writer.write_table(table)
    assert os.path.getsize("in") > 10 * cap

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    job = "encode in --qubits 8 --encoding amplitude -o out.npy --devices cpu@2"
    finish(command(job, preexec_fn=limit))
    states = np.load("out.npy", mmap_mode="r")
    assert len(states) == 26 * len(x)
    assert_same_bits(states[-len(x) :], cpu.encode(x, 8))
    os.remove("in")
    os.remove("out.npy")


def test_no_csv_row_is_taken_for_a_header_or_a_comment_in_silence(capfd):
    pool = gpupool.Pool("cpu")
    Path("in.csv").write_text("a,b,c\n1,2\n3,4\n5,6\n")
    with pytest.raises(ValueError, match=r"^in\.csv:1: this could be a title, or a header"):
        pool.encode("in.csv", 1, header=True)
    Path("in.csv").write_text("name,a,b\n#1,1,2\n# 2,3,4\nx,5,6\n")
    assert len(pool.encode("in.csv", 1, columns=["a", "b"])) == 2
    assert "in.csv:3: skipping" in capfd.readouterr().err
