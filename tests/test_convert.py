import dataclasses

import polars as pl
import pytest
from numpy.testing import assert_allclose

import grexkit


@pytest.fixture(scope="module")
def trained(study):
    expression = study.expression.with_columns(gene=pl.Series(["A", "a", "../B", "C'); DROP TABLE extra"]))
    return grexkit.train(genotypes=study.genotypes, expression=expression, build="GRCh38").weights


@pytest.mark.parametrize("to", ["predictdb", "pgs-catalog", "tsv", "grexkit"])
def test_converted_weights_predict_the_same(study, trained, to, tmp_path):
    files = grexkit.convert(weights=trained, to=to, out=tmp_path).files
    expected = grexkit.predict(genotypes=study.genotypes, weights=trained).predictions
    ours = grexkit.predict(genotypes=study.genotypes, weights=tmp_path if to == "grexkit" else files).predictions

    assert all(file.parent == tmp_path for file in files)
    assert_allclose(ours.select(expected.columns).drop("IID"), expected.drop("IID"), rtol=1e-12)


def test_predictdb_keeps_phi_and_the_build(trained, tmp_path):
    read = grexkit.read_weights(grexkit.convert(weights=trained, to="predictdb", out=tmp_path).files[0])
    assert read.build == "GRCh38"
    assert read.models.sort("gene")["phi"].to_list() == trained.models.sort("gene")["phi"].to_list()


def test_weights_per_standard_deviation_need_ld_and_become_per_allele(study, trained, tmp_path):
    scaled = dataclasses.replace(trained, scale="sd")
    with pytest.raises(grexkit.InputError, match="Add --ld"):
        grexkit.convert(weights=scaled, to="tsv", out=tmp_path)
    (file,) = grexkit.convert(weights=scaled, to="tsv", ld=study.genotypes, out=tmp_path).files

    sds = study.variants.select("id", sd=study.calls.std(axis=1, ddof=1))
    expected = trained.entries.filter(term=0).join(sds, on="id", maintain_order="left")
    assert_allclose(pl.read_csv(file, separator="\t")["weight"], expected["weight"] / expected["sd"])
