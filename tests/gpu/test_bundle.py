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
NEEDS_RUNTIME = {
    *("bench-torch", "bench-open", "bench-busy"),
    *("dlpack-torch", "dlpack-cupy", "dlpack-jax", "frameworks"),
    *(
        "adopt-torch",
        "model-torch",
        "pretrained",
        "channels-torch",
        "broadcast",
        "runtime-ipc",
        "cupy-ipc",
        "memcheck",
        "racecheck",
    ),
}
# Even if they are made one after another at 2 s each, that leaves the first part 100 s for work.
MAX_FIRST_CONTEXTS = 35
ON_HARDWARE = "printf 'gpu Mock\\nstandin 0\\n'"

scratch = tempfile.TemporaryDirectory(prefix="tcopy bundle ")
root = Path(scratch.name)
bundle = root / "moved"
output = root / "output"


def environment(**settings):
    """Without STANDIN_DIR the suites run only the tests that they run on hardware."""
    variables = {
        "PATH": "/usr/bin:/bin",
        "LD_LIBRARY_PATH": str(root / "driver"),
        "STANDIN_DIR": str(root / "driver"),
        "STANDIN_MEMORY_MIB": "512",
    } | settings
    return {name: value for name, value in variables.items() if value is not None}


def start(*arguments, folder=bundle, **settings):
    shutil.rmtree(output, ignore_errors=True)
    return subprocess.Popen(
        [folder / "run", output, *arguments],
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


def run(*names, options=(), **settings):
    arguments = [*(f"--only={name}" for name in names), *options]
    process = start(*arguments, **settings)
    printed = process.communicate()[0]
    return read_report() | {"status": process.returncode, "printed": printed}


def failures(report):
    return {name for name, step in report["steps"].items() if step["result"] == "fail"}


def listed_steps(part=None):
    lines = subprocess.check_output([bundle / "run", "--list"], text=True).splitlines()
    return [name for its_part, name in map(str.split, lines) if part in (None, its_part)]


def mock(programs):
    """A copy of the bundle in which these programs are these lines of shell."""
    folder = Path(tempfile.mkdtemp(dir=root)) / "mocked"
    shutil.copytree(bundle, folder, symlinks=True)
    for name, script in programs.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


def survivors():
    """Processes that run one of the bundle's programs."""
    programs = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            programs.append(os.readlink(f"/proc/{pid}/exe"))
    return [program for program in programs if program.startswith(str(root))]


class Bundle(unittest.TestCase):
    def tearDown(self):
        self.assertEqual(survivors(), [])

    def test_it_is_small_and_needs_only_glibc(self):
        files = [path for path in bundle.rglob("*") if path.is_file()]
        self.assertLess(sum(path.stat().st_size for path in files), 40 << 20)
        self.assertEqual(list(bundle.rglob("libcuda*")), [])
        for path in files:
            if path.read_bytes().startswith(b"\x7fELF"):
                for line in subprocess.check_output(["ldd", path], text=True).splitlines():
                    self.assertTrue(line.strip().startswith(GLIBC), f"{path.name}: {line}")

    def test_every_driver_level_step_passes_and_is_marked_as_not_from_hardware(self):
        contexts = root / "contexts"
        quick = set(listed_steps()) - {
            *listed_steps("first"),
            "device",
            "service-ipc",
            "service-vmm",
        }
        reports = [
            run("first", CUDA_VISIBLE_DEVICES="0", STANDIN_CONTEXT_LOG=str(contexts)),
            run(*quick),
            # `make check` has run every suite both ways. Here each runs once, from the moved copy.
            run("service-ipc", CK_RUN_SUITE="sharing"),
            run("device", "service-vmm", STANDIN_MEMORY_MIB="8192"),
        ]
        steps = {name: step for report in reports for name, step in report["steps"].items()}

        self.assertEqual(set(steps), {"info", *listed_steps()})
        for name, step in steps.items():
            skips = name in NEEDS_RUNTIME or (name == "other-user" and os.geteuid() != 0)
            self.assertEqual(step["result"], "skip" if skips else "pass", step)
            self.assertNotIn("figures", step)
        self.assertLessEqual(len(contexts.read_text().splitlines()), MAX_FIRST_CONTEXTS)
        self.assertEqual(list(steps["main-job"]["skipped"]), ["pytorch"])
        self.assertEqual(list(steps["graph-capture"]["skipped"]), ["pytorch"])
        self.assertRegex(reports[0]["printed"], r"\nskip main-job +pytorch: .*torch")
        for report in reports:
            self.assertEqual((report["status"], report["ok"], report["complete"]), (0, True, True))
            self.assertFalse(report["hardware"])
            self.assertIn("NOT FROM HARDWARE", report["printed"])
            self.assertIn("Stand-in", report["gpu"])
            self.assertEqual(report["commit"], (bundle / "commit").read_text().strip())

        self.assertEqual(sorted(os.listdir(output)), ["log.txt", "report.json"])
        log = (output / "log.txt").read_text()
        self.assertIn("=== service-vmm", log)
        self.assertIn("tests/service/sharing.c", log)
        self.assertNotIn("tests/service/restarts.c", log)

    def test_tests_that_need_a_second_gpu_are_skipped_by_name(self):
        report = run(
            "device",
            "service-vmm",
            CK_RUN_SUITE="routes",
            CUDA_VISIBLE_DEVICES="0",
            STANDIN_DIR=None,
        )
        self.assertEqual(report["status"], 0)
        for step, test in (
            ("device", "copies_in_opposite_directions_do_not_lock_each_other"),
            ("service-vmm", "channels_last_copies_between_gpus"),
        ):
            self.assertEqual(report["steps"][step]["result"], "pass")
            self.assertEqual(report["steps"][step]["skipped"][test], "there is no second GPU")
            self.assertRegex(report["printed"], f"\nskip {step} +{test}: there is no second GPU\n")
            self.assertRegex(report["steps"][step]["detail"], r"^\d+ passed, 0 failed, [1-9]\d* sk")

    def test_a_step_whose_tests_are_all_skipped_is_skipped(self):
        test = "copies_in_opposite_directions_do_not_lock_each_other"
        step = run("device", CK_RUN_CASE=test, CUDA_VISIBLE_DEVICES="0")["steps"]["device"]
        self.assertEqual(step["result"], "skip")
        self.assertEqual(step["detail"], "0 passed, 0 failed, 1 skipped")

    def test_a_sanitizer_that_refuses_the_device_is_a_skip_and_its_findings_are_not(self):
        refuse = "echo '========= Error: Device not supported. Please refer to'; exit 1"
        find = "echo '========= Invalid __global__ write of size 4 bytes'; exit 1"
        for on_context, on_tests, result, detail in (
            (refuse, refuse, "skip", "does not work here: Device not supported"),
            (":", refuse, "skip", "does not work here: Device not supported"),
            (":", find, "fail", "Invalid __global__ write"),
            (":", ":", "pass", "1 passed, 0 failed"),
        ):
            sanitizer = f"shift 6; if [ $1 = gpu-hold ]; then {on_context}; else {on_tests}; fi; $1"
            mocked = mock({"gpu-probe": ON_HARDWARE, "compute-sanitizer": sanitizer})
            report = run("racecheck", folder=mocked)
            self.assertEqual(report["steps"]["racecheck"]["result"], result)
            self.assertIn(detail, report["steps"]["racecheck"]["detail"])
            self.assertEqual(report["ok"], result != "fail")

    def test_an_absent_sanitizer_or_python_is_a_skip(self):
        for script, program in ("sanitize.sh", "compute-sanitizer"), ("python.sh", "python3"):
            done = subprocess.run(
                [bundle / "bin" / script, "anything"],
                env={"PATH": str(bundle / "bin")},
                capture_output=True,
                text=True,
            )
            self.assertEqual((done.returncode, done.stdout), (77, f"{program} is not on PATH\n"))

    def test_a_step_of_several_commands_runs_all_and_names_those_that_skip(self):
        for first, second, status in (0, 77, 0), (77, 77, 77), (1, 0, 1), (77, 139, 1):
            commands = "one", f"echo first; exit {first}", "two", f"echo second; exit {second}"
            done = subprocess.run(
                [bundle / "bin/all-of.sh", *commands],
                cwd=tempfile.mkdtemp(dir=root),
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, status)
            self.assertEqual(done.stdout.splitlines()[-1], "one: first; two: second")
            self.assertEqual("\nskipped two: second\n" in done.stdout, second == 77)

    def test_steps_run_side_by_side_but_not_beside_a_measurement_and_a_holder_is_there(self):
        """The two ways to share wait for each other. Each step notes what else is running."""
        notes = Path(tempfile.mkdtemp(dir=root))
        probe = f"""
            [ $1 = info ] && exit
            cd '{notes}'
            touch $1.began $1.runs
            case $1 in share-*) until [ -e share-vmm.began -a -e share-ipc.began ]; do :; done; esac
            kill -0 $(cat holder) && holder=holder
            echo $holder *.runs
            rm $1.runs
        """
        mocked = mock(
            {"gpu-probe": probe, "gpu-hold": f"echo $$ >'{notes}/holder'; echo ready; cat"}
        )
        report = run("share-*", "outlive-exporter", "copy-ceiling", "assumptions", folder=mocked)

        self.assertEqual(failures(report), set())
        details = {name: step["detail"] for name, step in report["steps"].items()}
        self.assertRegex(details["share-vmm"], "^holder share-")
        self.assertEqual(details["outlive-exporter"], "outlive-exporter.runs")
        self.assertEqual(details["assumptions"], "holder assumptions.runs")
        self.assertEqual(details["copy-ceiling"], "holder copy-ceiling.runs")

    def test_the_steps_go_on_if_the_holder_fails(self):
        report = run("share-vmm", folder=mock({"gpu-hold": "echo no room; exit 1"}))
        self.assertEqual(report["steps"]["share-vmm"]["result"], "pass")
        self.assertIn("initialised between steps: no room", (output / "log.txt").read_text())

    def test_a_hang_takes_neither_the_time_reserved_for_later_steps_nor_another_parts(self):
        mocked = mock({"service.test": "sleep infinity"})
        names = "service-vmm", "service-ipc", "sticky-error"
        # The last has 10 s reserved, so the one before it never starts.
        report = run(*names, options=["--part-time=4"], folder=mocked)
        self.assertEqual(failures(report), {"service-vmm", "service-ipc"})
        self.assertIn("timed out", report["steps"]["service-vmm"]["detail"])
        self.assertIn("not run", report["steps"]["service-ipc"]["detail"])
        self.assertEqual(report["steps"]["sticky-error"]["result"], "pass")

    def test_the_main_job_notices_wrong_data_and_a_name_that_is_lost(self):
        for sharing, zeros, cause in ("vmm", "vmm", "wrong data in"), ("ipc", "none", "NotFound"):
            command = "tcopyctl", "run", "--supervise", f"--cuda-sharing={sharing}", "--", "python3"
            done = subprocess.run(
                [*command, "-B", bundle / "python/main_job.py"],
                env=environment(PATH=f"{bundle}/bin:/usr/bin:/bin", STANDIN_ZEROS=zeros),
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stdout.splitlines()[-1])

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
        report = run("share-vmm", "share-ipc", options=["--timeout=3"], STANDIN_HANG=hang)
        self.assertEqual(failures(report), {"share-vmm"})
        self.assertIn("timed out after 3 s", report["steps"]["share-vmm"]["detail"])
        self.assertEqual(report["steps"]["share-ipc"]["result"], "pass")

    def test_the_report_is_current_during_a_run_and_after_an_interrupt(self):
        def results():
            steps = read_report()["steps"] if (output / "report.json").exists() else {}
            return [steps.get(name, {}).get("result") for name in ("share-vmm", "share-ipc")]

        process = start("--only=first", STANDIN_HANG="cuIpcOpenMemHandle:*")
        while results() != ["pass", "running"]:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        self.assertTrue((output / "share-ipc.running").exists())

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
        mocked = mock({name: f"printf '{lines}\\n'" for name, lines in mocks.items()})
        printed = run("bench-*", folder=mocked)["printed"]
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
