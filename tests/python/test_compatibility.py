"""Today's product, against what each release stored. Those files never change."""

import json
import zipfile

import pytest
import releases

import tcopy


@pytest.fixture(params=sorted(releases.RELEASED.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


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
    assert then - set(list_numbers(releases.read_schema(releases.compile_schema()))) == set()


def test_an_earlier_client_gets_the_same_replies(release):
    with tcopy.start_daemon() as daemon:
        talker = releases.Talker((release / "schema.pb").read_bytes(), daemon.socket)
        with talker.socket:
            for label, step, reply in read_lines(release / "conversation.jsonl"):
                assert talker.take_step(label, step) == reply, label


def test_an_earlier_catalogue_is_restored_whole(release, tmp_path):
    with zipfile.ZipFile(release / "store.zip") as archive:
        files = {bytes.fromhex(name).decode(): archive.read(name) for name in archive.namelist()}
    with releases.kept_daemon(tmp_path, files) as (client, _):
        assert releases.describe_names(client) == json.loads((release / "names.json").read_text())
        assert client.publish("new", {}) > 3, "a deleted name had the version 3"


def test_every_python_call_still_fits(release):
    today = releases.list_signatures()
    for name, parameters in read_lines(release / "signatures.jsonl"):
        assert set(parameters) <= set(today[name]), name
        positional = [each for each in parameters if ",POSITIONAL" in each]
        assert today[name][: len(positional)] == positional, name
        assert all("=" in new or "*" in new for new in set(today[name]) - set(parameters)), name
