import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import jax_ordinal as jo
from jax_ordinal.cli import _demo, _startup, main

N = 100
NAMES = ["007", "NA", "=A1", "$x^$", "é b", *(f"s{item}" for item in range(5, N))]
TRUTH = 1000 * squareform(pdist(np.random.default_rng(0).random((N, 2))))
TABLE = pd.DataFrame(TRUTH**2, NAMES, NAMES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jo.io.write(TABLE, "in.csv")
    yield
    gc.unfreeze()


@pytest.fixture
def run(capsys):
    def run(line, *more):
        return main([*line.split(), *more]), *capsys.readouterr()

    return run


def in_a_new_process(line, without=()):
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({without!r}));"
        "runpy.run_module('jax_ordinal', run_name='__main__')"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(jo.__file__).parents[1])}
    command = [sys.executable, "-c", script, *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_from_a_file_to_distances_a_map_and_a_picture(run):
    known = ["--known", "007", "é b", str(TRUTH[0, 4]), "--known", "NA", "s9", str(TRUTH[1, 9])]
    status, out, err = run("recover in.csv -o out.tsv --coordinates xy.csv --plot p.png", *known)
    assert (status, err) == (0, "")
    assert "0 of 4,950" in out and "reliable" in out and "007 to é b" in out
    result = jo.io.read("out.tsv")
    assert list(result.index) == NAMES
    assert np.abs(result.to_numpy() - TRUTH).mean() < 0.02 * TRUTH.max()
    points = pd.read_csv("xy.csv", index_col=0)
    assert np.abs(squareform(pdist(points)) - TRUTH).mean() < 0.02 * TRUTH.max()
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_the_estimate(run):
    gappy = TABLE.copy()
    gappy.iloc[0, 1] = gappy.iloc[1, 0] = np.nan
    jo.io.write(gappy, "gappy.csv")
    status, out, _ = run("recover gappy.csv -o out.npy --json")
    (facts,), estimate = strict_json(out)["results"], jo.recover(gappy)
    assert (status, facts["items"], facts["missing_pairs"]) == (0, N, 1)
    assert facts["error"] == pytest.approx(float(estimate.error))
    assert facts["worst_items"][0]["label"] == NAMES[int(estimate.misfit.argmax())]
    np.testing.assert_array_equal(np.load("out.npy"), estimate.distances)


def test_options_reach_the_estimator(run):
    lopsided = -TABLE * np.where(np.tri(N), 1, 2)
    jo.io.write(lopsided, "similar.csv")
    status, _, err = run("recover similar.csv -o out.npy --similarity")
    assert status == 1 and "--symmetrize mean" in err and not Path("out.npy").exists()
    line = "recover similar.csv -o out.npy --similarity --symmetrize max --method midpoints"
    assert run(line)[0] == 0
    expected = jo.recover(TABLE, method="midpoints").distances
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_an_unreliable_result_says_why(run):
    jo.io.write(-TABLE, "similar.csv")
    status, out, err = run("recover similar.csv -o out.csv")
    assert (status, err) == (0, "")
    assert "UNRELIABLE" in out and "--similarity" in out


def test_a_batch_keeps_good_results_and_lists_failures(run):
    Path("b").mkdir()
    jo.io.write(TABLE.iloc[::-1, ::-1], "b/in.csv")
    jo.io.write(TABLE, "b/in.tsv")
    jo.io.write(TABLE * np.where(np.tri(N), 1, 2), "lopsided.csv")
    Path("broken.csv").write_text(",a,b\na,0,what\nb,1,0\n")
    files = "in.csv broken.csv b/in.csv lopsided.csv b/in.tsv absent.csv"
    status, out, err = run(f"recover {files} -o out --coordinates out --json")
    report = strict_json(out)
    assert status == 1 and "3 of 6 files failed" in err
    causes = {failure["file"]: failure["message"] for failure in report["failures"]}
    assert "line 2" in causes["broken.csv"] and "asymmetric" in causes["lopsided.csv"]
    assert "No such file" in causes["absent.csv"]
    assert len(list(Path("out").iterdir())) == 2 * len(report["results"]) == 6
    for facts in report["results"]:
        result = jo.io.read(facts["written"]["distances"])
        assert list(result.index) == list(jo.io.read(facts["file"]).index)
        assert np.abs(result.loc[NAMES, NAMES].to_numpy() - TRUTH / TRUTH.max()).mean() < 0.02


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o in.csv", "overwrite the input"),
        ("-o soft.csv", "overwrite the input"),
        ("-o hard.csv", "overwrite the input"),
        ("-o .", "overwrite the input"),
        ("-o out.csv --coordinates ./in.csv", "overwrite the input"),
        ("-o out.csv --coordinates out.csv", "overwrite the output"),
        ("-o out.csv --coordinates dangling.csv", "overwrite the output"),
        ("-o out.csv --coordinates out.csv/", "also named as a folder"),
        ("-o out.xyz", "no format"),
        ("-o out.csv --plot p.xyz", "no format"),
        ("-o out.csv --coordinates xy.phy", "write coordinates as"),
        ("-o nowhere/out.csv", "does not exist"),
        ("-o out.csv --known 007 7 5", "--known names '7'"),
        ("hard.csv -o out.csv", "name a folder"),
        ("hard.csv -o in.csv/", "not a folder"),
    ],
)
def test_mistakes_are_refused_before_any_work(run, monkeypatch, arguments, cause):
    monkeypatch.setattr(jo, "recover", pytest.fail)
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    Path("dangling.csv").symlink_to("out.csv")
    names, content = set(os.listdir()), Path("in.csv").read_bytes()
    status, out, err = run(f"recover in.csv {arguments}")
    assert (status, out) == (1, "") and cause in err
    assert (set(os.listdir()), Path("in.csv").read_bytes()) == (names, content)


@pytest.mark.parametrize("option", ["--known a b 0", "--known a b nan", "--known a a 1", "--dim 0"])
def test_bad_option_values_are_usage_errors(run, option):
    with pytest.raises(SystemExit, match="2"):
        run(f"recover in.csv -o out.csv {option}")


def test_help_needs_neither_jax_nor_numpy():
    result = in_a_new_process("recover --help", without=("jax", "numpy"))
    assert result.returncode == 0 and "--known A B DISTANCE" in result.stdout


def test_a_missing_package_names_its_extra():
    result = in_a_new_process("recover in.csv -o out.csv", without=("pandas",))
    assert result.returncode == 1
    assert "jax-ordinal[io]" in result.stderr and "Traceback" not in result.stderr


def test_the_cache_is_the_users_own_or_private_or_absent(monkeypatch, tmp_path):
    def cache_with(**environment):
        monkeypatch.setattr(os, "environ", environment)
        _startup.use_compilation_cache()
        return environment.get("JAX_COMPILATION_CACHE_DIR")

    assert cache_with(JAX_COMPILATION_CACHE_DIR="mine", XDG_CACHE_HOME=str(tmp_path)) == "mine"
    assert cache_with(XDG_CACHE_HOME=str(tmp_path)) == str(tmp_path / "jax-ordinal")
    assert (tmp_path / "jax-ordinal").stat().st_mode & 0o077 == 0
    assert cache_with(XDG_CACHE_HOME=str(tmp_path / "in.csv")) is None


def test_cities_are_where_they_should_be():
    places = _demo.cities()
    for name, position in {
        "Paris": (48.86, 2.35),
        "New York": (40.71, -74.01),
        "Lima": (-12.05, -77.04),
    }.items():
        city = places.names.index(name)
        assert (places.latitude[city], places.longitude[city]) == pytest.approx(position, abs=0.05)
    assert (np.diff(_demo.distorted(np.linspace(0, np.pi, 10_000))) > 0).all()


def test_the_demo_needs_no_optional_package_and_the_default_wins():
    result = in_a_new_process("demo", without=("pandas", "pyarrow", "matplotlib", "sklearn"))
    assert (result.returncode, result.stderr) == (0, "")
    rms = {line.split()[0]: float(line.split()[-1]) for line in result.stdout.splitlines()[-3:]}
    assert 100 * rms["calibrated"] < min(rms["midpoints"], rms["plain"])


def test_the_demo_draws_one_method():
    result = in_a_new_process("demo --method midpoints --plot demo.svg", without=("pandas",))
    assert result.returncode == 0
    assert "midpoints" in result.stdout and "calibrated" not in result.stdout
    assert "<svg" in Path("demo.svg").read_text()
