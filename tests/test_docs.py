"""The examples in the manual run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import grexkit

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["tutorial.md", "library.md", "sequence.md"])
def test_examples_run(page, tmp_path):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert blocks
    if page == "sequence.md":
        pytest.importorskip("enformer_pytorch")
    for language, code in blocks:
        program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run([*program, code], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"
    if page == "tutorial.md":
        planted = pl.read_csv(tmp_path / "pathways/results.tsv", separator="\t").filter(gene_set="planted", hit=True)
        assert {"case_control", "T", "B"} & set(planted["stratum"]) == {"case_control"}


@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")), ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_site_builds_with_every_anchor_and_both_references(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", "-q", "-W", ROOT / "docs", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "--max-effects" in (tmp_path / "commands.html").read_text()
    assert "max_effects" in (tmp_path / "api.html").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
def test_example_studies_find_something(path, tmp_path):
    if "sequence" in path.stem:
        pytest.importorskip("enformer_pytorch")
    done = grexkit.run(path, out=tmp_path)
    assert done.evidence["hit"].any()
    genes = pl.read_csv(tmp_path / "data/genes.tsv", separator="\t")["gene"]
    assert set(done.evidence["gene"]) <= set(genes)
