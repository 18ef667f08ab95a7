"""Today's product, against what each release stored. Those files never change.

A release's broken.json lists what a later one has broken on purpose.
"""

import json
import os
import struct
import zipfile

import pytest
import releases

import tcopy


def list_releases_with(file):
    return sorted(path.parent for path in releases.RELEASED.glob(f"*/{file}"))


@pytest.fixture(params=list_releases_with("schema.pb"), ids=lambda folder: folder.name)
def release(request):
    return request.param


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_broken(release):
    return json.loads((release / "broken.json").read_text())


def list_numbers(scope, prefix=""):
    """Every field and enum value in a file or a message."""
    for enum in scope.enum_type:
        yield from ((prefix, enum.name, value.name, value.number) for value in enum.value)
    for message in scope.nested_type if prefix else scope.message_type:
        name = f"{prefix}.{message.name}"
        yield from ((name, f.name, f.number, f.label, f.type, f.type_name) for f in message.field)
        yield from list_numbers(message, name)


def test_the_schema_has_only_grown(release):
    then = set(list_numbers(releases.read_schema((release / "schema.pb").read_bytes())))
    assert len(then) > 200
    gone = then - set(list_numbers(releases.read_schema(releases.compile_schema())))
    broken = read_broken(release)["fields"]
    assert {row[:2] for row in gone} == {(m, field) for m in broken for field in broken[m]}


def test_an_earlier_client_gets_the_same_replies(release):
    broken = read_broken(release)
    with tcopy.start_daemon() as daemon:
        talker = releases.Talker((release / "schema.pb").read_bytes(), daemon.socket)
        with talker.socket:
            for label, step, reply in read_lines(release / "conversation.jsonl"):
                if label in broken["refused"]:
                    assert "upgrade" in talker.read_refusal(step)
                elif label not in broken["never_reached"]:
                    assert talker.take_step(label, step) == reply, label


def test_an_earlier_catalogue_is_restored_whole(release, tmp_path):
    with zipfile.ZipFile(release / "store.zip") as archive:
        files = {bytes.fromhex(name).decode(): archive.read(name) for name in archive.namelist()}
    with releases.kept_daemon(tmp_path, files) as (client, _):
        assert releases.describe_names(client) == json.loads((release / "names.json").read_text())
        assert client.publish("new", {}) > 3, "a deleted name had the version 3"


@pytest.mark.parametrize("n_free_slots", [0, 10])
def test_an_earlier_catalogue_is_rewritten_in_todays_format(release, tmp_path, n_free_slots):
    """A large manifest needs a slot at the keeper. Without one, its record stays as it is."""
    with zipfile.ZipFile(release / "store.zip") as archive:
        files = {bytes.fromhex(name).decode(): archive.read(name) for name in archive.namelist()}
    capacity = len(files) + n_free_slots
    for folder in tmp_path / "first", tmp_path / "second":
        folder.mkdir()
        with releases.kept_daemon(folder, files, capacity) as (client, store):
            names = releases.describe_names(client)
            files = {name: os.pread(fd, os.fstat(fd).st_size, 0) for name, fd in store.items()}
        assert names == json.loads((release / "names.json").read_text())
        assert struct.unpack_from("<8sQ", files["catalogue"]) == (b"tcopycat", 2)


@pytest.mark.parametrize("stored", list_releases_with("state.zip"), ids=lambda folder: folder.name)
def test_an_earlier_state_folder_opens_whole(stored, tmp_path):
    """Extracted, the files are this user's, as the daemon wants. A stop must not harm them."""
    with zipfile.ZipFile(stored / "state.zip") as archive:
        archive.extractall(tmp_path / "state")
        keys = [name.split(".")[0] for name in archive.namelist() if name.endswith(".data")]
    assert len(set(keys)) < len(keys), "a name has two data files"
    expected = json.loads((stored / "state.json").read_text())
    unreadable = None if os.geteuid() == 0 else releases.PRIVATE
    expected.pop(unreadable, None)

    for _ in range(2):
        with (
            tcopy.start_daemon("--memory-limit", "cpu=1G", state_dir=tmp_path / "state") as daemon,
            tcopy.connect(daemon.socket) as client,
        ):
            assert releases.describe_persistent_names(client, unreadable) == expected
            if unreadable:
                with pytest.raises(tcopy.PermissionDenied):
                    client.open(unreadable)
            assert client.publish("new", {}) > 5, "a deleted name had the version 5"


def test_every_python_call_still_fits(release):
    today = releases.list_signatures()
    for name, parameters in read_lines(release / "signatures.jsonl"):
        assert set(parameters) <= set(today[name]), name
        positional = [each for each in parameters if ",POSITIONAL" in each]
        assert today[name][: len(positional)] == positional, name
        assert all("=" in new or "*" in new for new in set(today[name]) - set(parameters)), name
