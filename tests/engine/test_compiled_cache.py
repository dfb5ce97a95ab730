"""Tests that compiled code is rejected if it is incomplete or its draws differ from NumPy's."""

import shutil

import pytest

import stepaway
from stepaway.engine.generate import replicate
from stepaway.engine.jit import compiler, entry_points
from stepaway.engine.jit.builds import Build

BUILD = Build("linear", "batch")


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_build_with_a_missing_or_truncated_file_is_not_compiled(tmp_path, monkeypatch, pattern):
    build_directory = shutil.copytree(
        compiler.get_cache_directory() / "linear-batch", tmp_path / "linear-batch"
    )
    monkeypatch.setattr(compiler, "get_cache_directory", lambda: tmp_path)
    assert compiler.is_compiled(BUILD)
    (path,) = build_directory.rglob(pattern)
    path.write_bytes(b"")
    assert not compiler.is_compiled(BUILD)
    path.unlink()
    assert not compiler.is_compiled(BUILD)


@pytest.mark.usefixtures("compiled")
def test_loading_a_build_fails_if_its_normal_draws_differ_from_numpy(monkeypatch):
    def fill_perturbed_normals(out, stream, standard_deviation):
        out[:] = standard_deviation * stream.generator.standard_normal(len(out))
        out[-1:] += 1e-12

    directory = compiler.get_cache_directory() / "linear-batch"
    assert entry_points.load_entry_point(BUILD, directory)
    monkeypatch.setattr(replicate, "fill_normal", fill_perturbed_normals)
    with pytest.raises(stepaway.StepawayError, match="would show other data than a batch"):
        entry_points.load_entry_point(BUILD, directory)
