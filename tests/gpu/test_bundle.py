"""test_bundle.py BUNDLE STANDIN: the bundle's runner, on a moved copy and the stand-in driver."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

GLIBC = ("linux-vdso", "libc.", "libm.", "libdl.", "librt.", "libpthread.", "/lib64/ld-linux")
NEEDS_RUNTIME = ("interop", "sanitizer")

scratch = tempfile.TemporaryDirectory(prefix="tcopy bundle ")
root = Path(scratch.name)
bundle = root / "moved"
output = root / "output"


def environment(**settings):
    return {
        "PATH": "/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(root / "driver"),
        "STANDIN_DIR": str(root / "driver"),
        "STANDIN_MEMORY_MIB": "512",
    } | settings


def start(*arguments, **settings):
    shutil.rmtree(output, ignore_errors=True)
    return subprocess.Popen(
        [bundle / "run", output, *arguments],
        env=environment(**settings),
        cwd="/",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def read_report():
    report = json.loads((output / "report.json").read_text())
    report["steps"] = {step["name"]: step for step in report["steps"]}
    return report


def run(*names, timeout=None, **settings):
    arguments = [f"--only={name}" for name in names] + [f"--timeout={timeout}"] * bool(timeout)
    process = start(*arguments, **settings)
    printed = process.communicate()[0]
    return read_report() | {"status": process.returncode, "printed": printed}


def failures(report):
    return {name for name, step in report["steps"].items() if step["result"] == "fail"}


def survivors():
    """Processes that run one of the bundle's programs."""
    programs = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            programs.append(os.readlink(f"/proc/{pid}/exe"))
    return [program for program in programs if program.startswith(str(bundle))]


class Bundle(unittest.TestCase):
    def tearDown(self):
        self.assertEqual(survivors(), [])

    def test_it_is_small_and_needs_only_glibc(self):
        files = [path for path in bundle.rglob("*") if path.is_file()]
        self.assertLess(sum(path.stat().st_size for path in files), 20 << 20)
        self.assertEqual(list(bundle.rglob("libcuda*")), [])
        for path in files:
            if path.read_bytes().startswith(b"\x7fELF"):
                for line in subprocess.check_output(["ldd", path], text=True).splitlines():
                    self.assertTrue(line.strip().startswith(GLIBC), f"{path.name}: {line}")

    def test_every_driver_level_step_passes_and_is_marked_as_not_from_hardware(self):
        listed = subprocess.check_output([bundle / "run", "--list"], text=True).split()[1::2]
        reports = [
            run("probes", "bench", *NEEDS_RUNTIME),
            # `make check` has run every suite both ways. Here each runs once, from the moved copy.
            run("service-ipc", CK_RUN_SUITE="sharing"),
            run(
                "doctor", "device", "restarts", "package", "service-vmm", STANDIN_MEMORY_MIB="8192"
            ),
        ]
        steps = reports[0]["steps"] | reports[1]["steps"] | reports[2]["steps"]

        self.assertEqual(set(steps), {"info", *listed})
        for name, step in steps.items():
            skips = step["part"] in NEEDS_RUNTIME or name in ("bench-torch", "bench-open")
            self.assertEqual(step["result"], "skip" if skips else "pass", step)
            self.assertNotIn("figures", step)
        for report in reports:
            self.assertEqual((report["status"], report["ok"], report["complete"]), (0, True, True))
            self.assertFalse(report["hardware"])
            self.assertIn("NOT FROM HARDWARE", report["printed"])
            self.assertIn("Stand-in", report["gpu"])
            self.assertEqual(report["commit"], (bundle / "commit").read_text().strip())
        self.assertIn("=== service-vmm", (output / "log.txt").read_text())

    def test_no_gpu_is_said_and_is_a_failure(self):
        report = run(CUDA_VISIBLE_DEVICES="")
        self.assertEqual((report["status"], list(report["steps"])), (1, ["info"]))
        self.assertIn("no usable GPU", report["printed"])
        self.assertFalse(report["hardware"])

    def test_zeros_through_a_shared_mapping_fail_that_way_of_sharing(self):
        for way in ("vmm", "ipc"):
            report = run("share-vmm", "share-ipc", "fatbin", "doctor", STANDIN_ZEROS=way)
            self.assertEqual(failures(report), {f"share-{way}", "doctor"})
            self.assertEqual(report["status"], 1)
            self.assertIn(f"FAIL share-{way}", report["printed"])

    def test_a_model_is_loaded_and_swapped_by_either_way_of_sharing(self):
        for way in ("vmm", "ipc"):
            with tempfile.TemporaryDirectory() as folder:
                printed = subprocess.check_output(
                    ["tcopyctl", "run", f"--cuda-sharing={way}", "--", "gpu-model"],
                    env=environment(PATH=str(bundle / "bin")),
                    cwd=folder,
                    text=True,
                )
                self.assertEqual(os.listdir(folder), [])
            for case in ("load", "load-to-bfloat16", "swap"):
                self.assertIn(f"figure {case}.tcopy ", printed)

    def test_its_python_package_works_and_notices_wrong_data(self):
        self.assertEqual(run("package")["steps"]["package"]["result"], "pass")
        self.assertEqual(failures(run("package", STANDIN_ZEROS="ipc")), {"package"})

    def test_a_failing_export_is_named(self):
        call = "cuMemExportToShareableHandle"
        report = run("share-vmm", "share-ipc", STANDIN_FAIL=f"{call}:*")
        self.assertEqual(failures(report), {"share-vmm"})
        self.assertIn(call, report["steps"]["share-vmm"]["detail"])

    def test_a_hang_times_out_and_the_run_goes_on(self):
        hang = "cuMemImportFromShareableHandle:*"
        report = run("share-vmm", "share-ipc", timeout=3, STANDIN_HANG=hang)
        self.assertEqual(failures(report), {"share-vmm"})
        self.assertIn("timed out after 3 s", report["steps"]["share-vmm"]["detail"])
        self.assertEqual(report["steps"]["share-ipc"]["result"], "pass")

    def test_the_report_is_current_during_a_run_and_after_an_interrupt(self):
        process = start("--only=probes", STANDIN_HANG="cuIpcOpenMemHandle:*")
        while not (output / "report.json").exists() or "share-ipc" not in read_report()["steps"]:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        self.assertEqual(read_report()["steps"]["share-vmm"]["result"], "pass")

        process.send_signal(signal.SIGINT)
        process.communicate()
        report = read_report()
        self.assertEqual((process.returncode, report["complete"]), (1, False))
        self.assertIn("interrupted", report["steps"]["share-ipc"]["detail"])

    def test_figures_are_kept_and_set_side_by_side_when_the_driver_is_real(self):
        mocks = {
            "gpu-probe": "gpu Mock\\nstandin 0",
            "gpu-bench": "figure dense.CUDA 4 GB/s\\nfigure dense.tcopy 3 GB/s\\ndone",
            "gpu-model": "figure load.tcopy 5 GB/s\\ndone",
            "python3": "figure dense.PyTorch 2 GB/s",
        }
        mocked = Path(shutil.copytree(bundle, root / "mocked"))
        for name, lines in mocks.items():
            (mocked / "bin" / name).write_text(f"#!/bin/sh\nprintf '{lines}\\n'\n")
            (mocked / "bin" / name).chmod(0o755)

        printed = subprocess.check_output(
            [mocked / "run", output, "--only", "bench"], text=True, stderr=subprocess.DEVNULL
        )
        self.assertRegex(printed, r"tcopy +CUDA +PyTorch\ndense +GB/s +3.0 +4.0 +2.0\n")
        self.assertRegex(printed, r"\nload +GB/s +5.0 +- +-\n")
        self.assertNotIn("NOT FROM HARDWARE", printed)
        step = read_report()["steps"]["bench-tcopy"]
        self.assertEqual(step["figures"]["dense.tcopy"], {"value": 3, "unit": "GB/s"})
        self.assertEqual(step["detail"], "done")

    def test_an_unknown_step_is_wrong_usage(self):
        process = start("--only=nonsense")
        self.assertIn("no step or part 'nonsense'", process.communicate()[0])
        self.assertEqual(process.returncode, 2)


if __name__ == "__main__":
    with scratch:
        shutil.copytree(sys.argv[1], bundle)
        (root / "driver").mkdir()
        shutil.copy(sys.argv[2], root / "driver")
        unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
