"""Runs the examples of README.md and docs/. docs/contributing.md says how to write one."""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import circom
import pytest
import sealed

import gpupool

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = {"networkx", "pyarrow", "ray", "torch"}
FENCE = re.compile(
    r"(?:^<!-- (?P<mark>.*?) -->\n+)?^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n", re.MULTILINE
)
# These would build, install, or reach beyond the scratch folder.
OUTSIDE = re.compile(r"(?<![\w./-])(cargo|rustup|pip|pytest|ssh|scp|srun|ray|serve) ")

RAY_CLUSTER = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import ray.cluster_utils, sealed
assert sealed.is_sealed()
node = {{"num_cpus": 1, "num_gpus": 0, **sealed.NODE}}
cluster = ray.cluster_utils.Cluster(initialize_head=True, head_node_args=node)
os.environ["RAY_ADDRESS"] = cluster.address
sys.stdout = open("ray.out", "w", buffering=1)
"""


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    mark: str
    output: "Block | None" = None

    @property
    def stand_in(self):
        """The function of `stand_ins.py` that runs it, if any."""
        return self.mark.partition("stand-ins: ")[2]

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks_of(page):
    text, blocks, end = page.read_text(encoding="utf-8"), [], 0
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start("code"))
        block = Block(page, line, found["language"], found["code"], found["mark"] or "")
        if blocks and block.language in ("text", "json") and not text[end : found.start()].strip():
            blocks[-1].output = block
        blocks.append(block)
        end = found.end()
    return blocks


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
EXAMPLES = [it for it in BLOCKS if it.language in ("sh", "python", "cuda") or it.stand_in]


def run_sealed(script, *arguments):
    if not sealed.is_possible():
        pytest.skip("needs root, for a network namespace")
    assert sealed.run(script, *arguments, timeout=300) == 0


class Reader:
    """Follows one page, in a folder and a Python namespace of its own."""

    def __init__(self, page, folder):
        self.folder, self.names, self.workers = folder, {}, {}
        self.unread = [block for block in EXAMPLES if block.page == page]
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "bin").mkdir()
        for name, arguments in (("gpupool", "-m gpupool"), ("python", "")):
            script = folder / "bin" / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            script.chmod(0o755)

    def enter(self, monkeypatch):
        monkeypatch.chdir(self.folder)
        monkeypatch.setenv("PATH", str(self.folder / "bin"), prepend=os.pathsep)
        # An uninstalled package may be on a relative path, which the new folder would break.
        monkeypatch.setenv("PYTHONPATH", str(Path(gpupool.__file__).parents[1]), prepend=os.pathsep)
        for kind in ("STATE", "CACHE", "CONFIG"):
            monkeypatch.setenv(f"XDG_{kind}_HOME", str(self.folder / kind.lower()))
        for name in ("DEVICES", "KEY", "PROFILE"):
            monkeypatch.delenv(f"GPUPOOL_{name}", raising=False)

    def read_up_to(self, block):
        """Runs the earlier blocks that `-m` or `-k` left out, since this one may need them."""
        while (earlier := self.unread.pop(0)) is not block:
            if not earlier.mark or earlier.stand_in:
                with contextlib.suppress(pytest.skip.Exception):
                    self.run(earlier)

    def run(self, block):
        if block.stand_in:
            return self.on_stand_ins(block)
        code = re.sub(r"tcp://[\w.:\[\]-]+", lambda host: self.worker(host[0]), block.code)
        return getattr(self, block.language)(code, block)

    def worker(self, host):
        """The entry of a worker on loopback that stands for `host`."""
        if host not in self.workers:
            key = self.folder / "config/gpupool/key"
            if not key.exists():
                subprocess.run(["gpupool", "keygen", key], check=True)
            serve = ["gpupool", "serve", "--devices=cpu@1", "--listen=127.0.0.1:0"]
            process = subprocess.Popen(serve, stderr=subprocess.PIPE, text=True)
            self.workers[host] = process, process.stderr.readline().split()[-1]
        return f"tcp://{self.workers[host][1]}"

    def sh(self, code, block):
        code = code.replace("cargo run --release --", "gpupool")
        assert not OUTSIDE.search(code), f"{block} needs <!-- not run: REASON -->"
        shell = ["bash", "-euo", "pipefail", "-c", code]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.run(shell, **streams, encoding="utf-8", check=True, timeout=300).stdout

    def python(self, code, block):
        if re.search(r"\bray\b", code):
            return self.on_ray(code)
        # The padding gives a traceback the page's own line numbers.
        program = compile("\n" * block.line + code, block.page, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                exec(program, self.names)
            except ModuleNotFoundError as error:
                if error.name not in OPTIONAL:
                    raise
                pytest.skip(f"needs {error.name}")
        return printed.getvalue()

    def on_ray(self, code):
        pytest.importorskip("ray")
        Path("on_ray.py").write_text(f"{RAY_CLUSTER}{code}ray.shutdown()\ncluster.shutdown()\n")
        run_sealed("on_ray.py")
        return Path("ray.out").read_text()

    def on_stand_ins(self, block):
        if block.stand_in == "ray":
            pytest.importorskip("ray")
        following = self.unread[0].code if self.unread else ""
        run_sealed(Path(__file__).with_name("stand_ins.py"), block.stand_in, block.code, following)

    def cuda(self, code, block):
        """Saves the file that the first line names, and compiles it, which needs no GPU."""
        name = re.match(r"// (\w+\.cu)\b", code)
        assert name, f"{block} must start with a comment that names its file"
        Path(name[1]).write_text(code)
        job = "map" if re.search(r"void (gpupool_)?map\(", code) else "search"
        assert gpupool.Kernel(Path(name[1])).compile(job, 86).startswith(b"\x7fELF")

    def close(self):
        self.names.clear()
        for process, _ in self.workers.values():
            process.terminate()
            process.communicate()


@pytest.fixture(scope="module")
def readers():
    by_page = {}
    yield by_page
    for reader in by_page.values():
        reader.close()


def case(block):
    marks = [pytest.mark.gpu] if block.mark == "gpu" else []
    if block.mark.startswith("not run: "):
        marks = [pytest.mark.skip(reason=block.mark)]
    return pytest.param(block, id=str(block), marks=marks)


@pytest.mark.parametrize("block", [case(block) for block in EXAMPLES])
def test_an_example_runs_and_prints_what_its_page_says(block, readers, tmp_path, monkeypatch):
    if block.page not in readers:
        readers[block.page] = Reader(block.page, tmp_path)
    reader = readers[block.page]
    reader.enter(monkeypatch)
    reader.read_up_to(block)
    printed = reader.run(block)
    if block.output and block.output.language == "json":
        assert json.loads(printed)["result"] == json.loads(block.output.code)
    elif block.output:
        assert [line.rstrip() for line in printed.splitlines()] == block.output.code.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_its_check(page):
    blocks = [block for block in BLOCKS if block.page == page]
    assert page.read_text(encoding="utf-8").count("```") == 2 * len(blocks)
    library = (ROOT / "crates/gpupool/src/lib.rs").read_text(encoding="utf-8")
    for block in blocks:
        assert re.fullmatch(r"|gpu|stand-ins: \w+|not run: \w.*", block.mark), block
        if block.language == "rust":
            assert f'include_str!("../../../{page.relative_to(ROOT)}")' in library, block
        elif block.language == "json":
            json.loads(block.code)
        elif block not in EXAMPLES and block.language != "text":
            assert block.mark.startswith("not run: "), block


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_the_example_circuit_has_the_constraints_that_its_page_gives():
    one, y, x, square, cube = ((wire, 1) for wire in range(5))
    rows = [([x], [x], [square]), ([square], [x], [cube]), ([(0, 5), x, cube], [one], [y])]
    assert (ROOT / "examples/cubic/cubic.r1cs").read_bytes() == circom.r1cs(rows, 5)
