import zipfile

import numpy as np
import pytest

from immunolake.modeling.travel import archive
from immunolake.warehouse.errors import InputError

STATE = {"name": "s", "weights": np.arange(50.0), "text": b"genes"}


@pytest.fixture
def file(tmp_path):
    archive.write(tmp_path / "s.model", STATE)
    return tmp_path / "s.model"


def test_any_changed_byte_is_refused_or_changes_nothing(file):
    whole, refused = file.read_bytes(), 0
    for at in range(len(whole)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            np.testing.assert_equal(archive.read(file), STATE)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


@pytest.mark.parametrize("keep", [0, 10, -30])
def test_a_cut_file_is_refused(file, keep):
    file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(InputError, match="is damaged"):
        archive.read(file)


def test_a_newer_format_asks_for_an_upgrade(file, monkeypatch):
    monkeypatch.setattr(archive, "FORMAT", 0)
    with pytest.raises(InputError, match=r"newer format 1.*Upgrade"):
        archive.read(file)


def test_the_limit_is_on_the_unpacked_size(file, monkeypatch):
    archive.write(file, {"zeros": np.zeros(1 << 18)})
    monkeypatch.setattr(archive, "MOST_BYTES", 1 << 20)
    assert file.stat().st_size < 10_000
    with pytest.raises(InputError, match="too large"):
        archive.read(file)


def test_a_pickled_array_is_refused(file):
    with zipfile.ZipFile(file, "a") as packed, packed.open("a9.npy", "w") as member:
        np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="is damaged"):
        archive.read(file)
