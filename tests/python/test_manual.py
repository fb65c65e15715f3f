"""Runs the manual's snippets on the samples, and checks its links and its list of the API."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Of a command that needs one of these, only the flags are checked.
BEYOND_A_TEST = [
    *(
        "impel download",
        "chats.jsonl",
        "runs/chat",
        "yolo.onnx",
        "llama/config.json",
    ),  # Other models.
    *("--gpus", "--ranks", "--device opencl", "/shared/", "mpirun"),  # Other hardware.
]
SHORTER = {
    "train": ["--steps", "2"],
    "sweep": ["--steps", "2", "--trials", "2"],
    "generate": ["--max-tokens", "4"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def having(language, word):
    pages = [page for page in PAGES if any(word in block for block in blocks(page, language))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@functools.cache
def flags_of(program, command):
    return set(
        re.findall(r"--[\w-]+", subprocess.check_output([program, command, "--help"], text=True))
    )


def check_server(words):
    with subprocess.Popen([*words, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(
                found[0]
                for line in server.stderr
                if (found := re.search(r"http://127[\d.:]+", line))
            )
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(address + "/v2/health/ready").status == 200
        finally:
            server.terminate()


@having("sh", "impel ")
def test_commands(page, program):
    for line in "".join(blocks(page, "sh")).splitlines():
        found = re.search(r"(?:^|^build/| )impel ([a-z]+.*)", line)
        if not found or line.startswith(("cmake", "g++")):
            continue
        words = shlex.split(
            found[1].replace("/usr/share/datasets/fashion-mnist", "fashion"), comments=True
        )
        assert {word for word in words if word.startswith("--")} <= flags_of(program, words[0]), (
            line
        )
        if any(need in line for need in BEYOND_A_TEST) or "--device cuda" in line:
            continue
        if words[0] == "train" and "--out" in words:
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        if words[0] == "serve":
            check_server([program, *words])
            continue
        more = ["--sizes", "10"] if "matmul" in words else SHORTER.get(words[0], [])
        done = subprocess.run(
            [program, *words, *more], input="Hello\n", capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"


@having("python", "impel.")
def test_python(page):
    shutil.rmtree("runs/photos")
    names = {}
    for block in blocks(page, "python"):
        if "impel" in block or "model." in block:
            exec(block, names)


def test_cpp():
    source = (ROOT / "tests/manual/snippets.cpp").read_text()
    for page in PAGES:
        for number in range(1, len(blocks(page, "cpp")) + 1):
            name = f"{page.stem}_{number}.inc"
            assert name in source, f"tests/manual/snippets.cpp lacks {name}"
    subprocess.run([os.environ["IMPEL_SNIPPETS"]], check=True)
    assert Path("tuned.onnx").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ], f"{path}#{anchor}"


def test_every_page_and_header_is_listed():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    reference = (ROOT / "docs/api.md").read_text()
    umbrellas = "".join(
        (ROOT / "include/impel" / name).read_text() for name in ("impel.h", "commands.h")
    )
    for header in (ROOT / "include").rglob("*.h"):
        name = str(header.relative_to(ROOT / "include"))
        assert f"../include/{name}" in reference
        assert f'"{name}"' in umbrellas or header.name == "impel.h"
