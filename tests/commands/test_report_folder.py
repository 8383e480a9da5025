"""A validation replaces an earlier one's files, and no others."""

import pytest

from immunolake.outputs import publish_report, require_report_folder
from immunolake.warehouse.errors import ConfigError


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(folder.name)
    return folder


def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    out = write(tmp_path / "out", "notes.txt", "report/mine.png")
    publish_report(write(tmp_path / "first", "report.html", "metrics.csv", "report/old.png"), out)
    require_report_folder(out, [])
    publish_report(write(tmp_path / "second", "report.html", "metrics.csv", "report/new.png"), out)
    found = {path.name: path.read_text().split()[0] for path in out.rglob("*.*")}
    assert found == {"notes.txt": "out", "mine.png": "out"} | dict.fromkeys(
        ["report.html", "metrics.csv", "new.png"], "second"
    )


@pytest.mark.parametrize("name", ["metrics.csv", "report.html", "report/roc.png"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    out = write(tmp_path / "out", name)
    with pytest.raises(ConfigError, match="left as it is"):
        publish_report(write(tmp_path / "draft", "report.html", "metrics.csv", "report/roc.png"), out)
    assert [path.read_text() for path in out.rglob("*.*")] == ["out"]


def test_an_input_is_no_place_for_the_output(tmp_path):
    write(tmp_path, "person.csv")
    with pytest.raises(ConfigError, match="is an input"):
        require_report_folder(tmp_path, [tmp_path])
    with pytest.raises(ConfigError, match="is a file"):
        require_report_folder(tmp_path / "person.csv", [])
