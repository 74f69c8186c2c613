import re

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from hushwire_testbed.cli import main


def last_row(section):
    """The leading number in each cell of the last row of the section's first table."""
    table = re.search(r"(^\|.*\n)+", section, re.MULTILINE)
    return [float(cell.split()[0]) for cell in table[1].split("|")[2:-1]]


def test_the_study_draws_and_tabulates_both_papers(tmp_path):
    result = CliRunner().invoke(main, ["study", "--out", str(tmp_path / "new"), "--runs", "10"])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "new" / "study.md").read_text(encoding="utf-8")
    images = re.findall(r"\]\((.+\.png)\)", page)
    assert len(images) == 6
    assert all(imread(tmp_path / "new" / image).std() > 0.05 for image in images)
    *_, thresholds, costs, errors = page.split("\n## ")
    assert last_row(thresholds) == pytest.approx([4.712] * 4, abs=0.1)
    assert max(last_row(costs)) < 0.5
    assert max(last_row(errors)) < 0.5


def test_a_folder_that_cannot_be_made_is_named_at_once(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(main, ["study", "--out", str(tmp_path / "file" / "study")])
    assert result.exit_code == 1
    assert "Not a directory" in result.output
