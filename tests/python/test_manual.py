"""The code in the README, the manual and --help, each run as a user would run it.

A block is run if it is marked python, c, cpp or sh. One that needs root, a GPU or another machine,
or that builds the project, is marked shell or py.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401 (safetensors reads bfloat16 with it)
import numpy
import pytest
import tiny_models
from safetensors.numpy import load_file, save_file
from support import PATIENCE_S, wait_until

import tcopy

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(tcopy.__file__).with_name("bin")
LIBRARY = Path(tcopy.__file__).parents[2] / "client/.libs"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WEIGHT = numpy.arange(6, dtype="f").reshape(2, 3)

# What a fragment of C may take for granted.
FRAGMENT = """
#include <poll.h>
#include <stdio.h>
#include <tcopy.h>
#define check(call) if ((call) != TCOPY_OK) return puts(tcopy_last_error()) + 1
int main(void) {
    tcopy_client *client; tcopy_bundle *bundle; tcopy_mapping *mapping; tcopy_status status = 0;
    tcopy_tensor tensor, target, update, tensors[1]; tcopy_entry entries[1]; void *stream = NULL;
    tcopy_array one = { sizeof(one), (float[]){ 1 }, TCOPY_FLOAT32 };
    tcopy_operand arrays[] = { { .array = &one } };
    const char *keys[] = { "w" }; size_t n_weights = 1; uint64_t version = 1;
    check(tcopy_connect(NULL, &client));
    check(tcopy_load(client, "model.safetensors", "model", NULL, NULL));
    check(tcopy_put(client, arrays, 1, NULL, &target));
    check(tcopy_put(client, arrays, 1, NULL, &update));
    { FRAGMENT }
    return status || *tcopy_last_error() ? puts(tcopy_last_error()) + 1 : 0;
}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder with the files that the manual names, a new daemon, and tcopy as if installed."""
    monkeypatch.chdir(tmp_path)
    snapshot = ".cache/huggingface/hub/models--openai-community--gpt2/snapshots/0"
    for stem in "model", "step-2000", "gpt2/model", f"{snapshot}/model", "build/default/small":
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        save_file({"mlp.weight": WEIGHT, "wte.weight": WEIGHT + 1}, f"{stem}.safetensors")
    Path("model.safetensors.index.json").write_text(
        '{"weight_map": {"mlp.weight": "model.safetensors"}}'
    )
    Path("first.c").write_text(blocks(ROOT / "docs/c.md", "c")[0])
    Path("my-test").symlink_to("/bin/true")
    package = (ROOT / "client/tcopy.pc.in").read_text().replace("@libdir@", str(LIBRARY))
    Path("tcopy.pc").write_text(package.replace("@includedir@", str(ROOT / "client/include")))
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(LIBRARY), prepend=":")
    for name in "HOME", "PKG_CONFIG_PATH":
        monkeypatch.setenv(name, str(tmp_path))
    with tcopy.start_daemon():
        yield


def shell(script):
    done = subprocess.run(
        ["bash", "-e", "-c", script], input="", capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def running(script):
    with subprocess.Popen(
        ["bash", "-e", "-c", script], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def compile_c(source, compiler="cc -std=c99 -pedantic -Wall -Werror -x c"):
    Path("source").write_text(source)
    shell(f"{compiler} source -x none $(pkg-config --cflags --libs tcopy) -o program")


@pages_with("python")
def test_the_python_runs(page, tmp_path):
    """With a daemon running, and a tiny model in gpt2's place."""
    repository = tmp_path / "models--openai-community--gpt2"
    tiny_models.save("gpt2", repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    hub = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", "\n".join(blocks(page, "python"))]
    with tcopy.start_daemon("--memory-limit", "cpu=1G"):
        subprocess.run(command, env=os.environ | hub, timeout=300, check=True)


@pages_with("sh")
def test_the_commands_run(page, desk):
    for block in blocks(page, "sh"):
        if "while " in block:
            with running(block):
                wait_until(Path("latest.safetensors").exists)
        else:
            shell(block)


@pages_with("c")
def test_the_c_runs(page, desk):
    for block in blocks(page, "c"):
        if "main(" not in block:
            compile_c(FRAGMENT.replace("FRAGMENT", block), "cc -x c")
            shell("tcopyctl run -- ./program")
        elif "for (;;)" in block:
            compile_c(block)
            with running("./program gpt2/ wte.weight cpu") as worker:
                assert worker.stdout.readline().startswith("version 1 is at 0x")
                shell("tcopyctl load step-2000.safetensors model")
                assert worker.stdout.readline().startswith("version 2 is at 0x")
        else:
            compile_c(block)
            assert shell("./program") == "3\n"


@pages_with("cpp")
def test_the_cpp_runs(page, desk):
    for block in blocks(page, "cpp"):
        compile_c(block, "c++ -std=c++11 -pedantic -Wall -Wextra -Werror -x c++")
        shell("./program")


def list_commands():
    listing = shell("tcopyctl --help").split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def read_help(command):
    """Its options, and its examples."""
    text, examples = shell(f"{command} --help").split("Examples:\n")
    return set(re.findall(r"(?:^  |, )(--[a-z-]+)", text, re.M)), examples.splitlines()


def test_every_command_has_examples_that_run(desk):
    for command in ["", *list_commands()]:
        examples = read_help(f"tcopyctl {command}")[1]
        assert command in examples[0]
        shell("\n".join(examples))
    assert load_file("copy.safetensors")["mlp.weight"].tolist() == WEIGHT.tolist()

    for number, example in enumerate(read_help("tcopyd")[1]):
        path = "tcopy.sock" if "tcopy.sock" in example else f"{number}.sock"
        with running(f"TCOPY_SOCKET={path} {example}"):
            shell(f"until tcopyctl --socket {path} status; do sleep 0.01; done")


def test_the_man_pages_and_the_manual_have_every_command_and_option(desk):
    words = {word for name in list_commands() for word in [name, *read_help(f"tcopyctl {name}")[0]]}
    daemon_words = read_help("tcopyd")[0]
    for page, wanted in (
        ("client/ctl/tcopyctl.1", words),
        ("docs/cli.md", words),
        ("daemon/tcopyd.1", daemon_words),
        ("docs/daemon.md", daemon_words),
    ):
        text = (ROOT / page).read_text().replace("\\-", "-").replace("\\fB", "")
        assert wanted - set(re.findall(r"[a-z-]+", text)) == set(), page


@pytest.mark.parametrize("program", ["tcopyctl", "tcopyd"])
def test_a_program_tells_its_version_and_takes_no_abbreviation(program, desk):
    assert shell(f"{program} --version") == f"{program} {tcopy.__version__}\n"
    assert "in full" in shell(f"! {program} --vers 2>&1")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tcopyctl de", ["delete", "devices"]),
        ("tcopyctl --json copy --r", ["--reshape"]),
        ("tcopyctl create a --dtype bf", ["bfloat16"]),
        ("tcopyctl show m", ["model", r"my\ \$\(touch\ ran\)"]),
        ("tcopyd --so", ["--socket", "--socket-mode"]),
        ("tcopyd --ver", ["--version"]),
    ],
)
def test_completion_offers(line, offered, desk):
    shell("tcopyctl create model --shape 1; tcopyctl create 'my $(touch ran)' --shape 1")
    words = line.split()
    printed = shell(f"""source {ROOT}/client/ctl/completion.bash; set +e
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}; _tcopy {words[0]} {words[-1]} {words[-2]}
        printf '%s\\n' "${{COMPREPLY[@]}}" """)
    assert sorted(printed.splitlines()) == offered
    assert not Path("ran").exists()


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CONTRIBUTING.md"]:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
