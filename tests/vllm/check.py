"""Two engines, one after the other, must generate transformers' text on one copy of the weights.

scripts/check-vllm runs this, in an environment with vLLM and a network with only loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import engine
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tcopy

HERE = Path(__file__).parent


def write_entry_points(folder: Path) -> None:
    """tcopy's, as pip would install them, and the plain platform's."""
    groups = tomllib.loads((HERE / "../../pyproject.toml").read_text())["project"]["entry-points"]
    groups["vllm.general_plugins"]["plain"] = "plain_plugin:install_kernels"
    groups["vllm.platform_plugins"] = {"plain": "plain_plugin:name_platform"}
    lines = []
    for group, points in groups.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]

    package = folder / "plain-0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: plain\nVersion: 0\n")
    (package / "entry_points.txt").write_text("\n".join(lines))


def generate_with_transformers(source: str, tokenizer: Any) -> list[list[int]]:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    results = []
    for prompt in engine.PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=engine.N_TOKENS, do_sample=False)
        results.append(tokens[0, -engine.N_TOKENS :].tolist())
    return results


def run_engine(folder: Path, options: dict[str, Any], **variables: str) -> dict[str, Any]:
    variables["PYTHONPATH"] = os.pathsep.join([str(folder), str(HERE), os.environ["PYTHONPATH"]])
    command = [sys.executable, HERE / "engine.py", json.dumps(options), folder / "report.json"]
    subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, check=True)
    return json.loads((folder / "report.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/check-vllm")
    parser.add_argument("model")
    parser.add_argument("n_ranks", type=int)
    arguments = parser.parse_args()
    options = {"model": arguments.model, "dtype": "float32"}
    if arguments.n_ranks > 1:
        options |= {"tensor_parallel_size": arguments.n_ranks, "distributed_executor_backend": "mp"}

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    expected = generate_with_transformers(arguments.model, tokenizer)
    print("transformers:", tokenizer.batch_decode(expected), flush=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        tcopy.start_daemon("--memory-limit", "cpu=4G"),
        tcopy.connect() as client,
    ):
        write_entry_points(Path(folder))

        def check_engine(title: str, **variables: str) -> dict[str, int]:
            """Gives the names' versions afterwards."""
            report = run_engine(Path(folder), options, **variables)
            print(f"{title}, started in {report['start_s']:.1f} s:", report["ranks"], flush=True)
            assert report["tokens"] == expected, tokenizer.batch_decode(report["tokens"])
            assert len(client.names()) == len(report["ranks"]) == arguments.n_ranks
            for rank in report["ranks"]:
                assert rank["shared_parameters"] == rank["parameters"] > 0
                assert rank["shared_buffers"] == 0
                assert rank["refused"] == ["reload_weights", "reset_weights"]
            return {row["name"]: row["version"] for row in client.names()}

        versions = check_engine("first engine", ASK_FOR_WEIGHT_MEMORY="1")
        assert check_engine("second engine") == versions, "it loaded the weights again"
        if arguments.n_ranks > 1:
            client.unpublish(lost := max(versions))
            after = check_engine("engine without one rank's name")
            assert [name for name in versions if after[name] != versions[name]] == [lost]
    print("Each engine generated transformers' text, on", *versions)


if __name__ == "__main__":
    main()
