import os
import runpy
import sys

import numpy as np
import pytest
from documents import code_blocks
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from programs import BIN, ROOT


@pytest.fixture
def run_example(module_daemon, monkeypatch):
    """Runs one as a program, and returns its variables."""
    monkeypatch.setenv("LUTD_SERVER", module_daemon.address)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(ROOT / "client/examples" / name), run_name="__main__")

    return run


def test_grade_picture_with_its_own_files(run_example):
    picture = run_example("grade_picture.py")["make_picture"]() / 255
    warm, sepia = (np.asarray(Image.open(f"graded-{number}.png")) for number in range(2))

    # 33 points follow a curve only so well, but they give a linear map exactly.
    assert_allclose(warm, 255 * picture ** [0.8, 1, 1.3], atol=2)
    grey = picture @ [0.2126, 0.7152, 0.0722]
    assert_allclose(sepia, 255 * grey[..., None] * [1, 0.85, 0.6], atol=0.501)


def test_grade_picture_with_given_files(run_example):
    picture = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    Image.fromarray(picture).save("picture.png")
    np.savetxt("swap.cube", list(np.ndindex(2, 2, 2)), header="LUT_3D_SIZE 2", comments="")

    run_example("grade_picture.py", "--picture", "picture.png", "swap.cube")
    assert_array_equal(np.asarray(Image.open("graded-0.png")), picture[..., ::-1])


def test_pool_embeddings(run_example):
    example = run_example("pool_embeddings.py")
    expected = [
        np.sum(example["tables"][name][ids], axis=1, where=ids[..., None] >= 0)
        for name, ids in example["bags"].items()
    ]
    assert len(expected) == 18
    assert_allclose(example["features"], np.hstack(expected), atol=1e-5)


def test_decode_codebook(run_example):
    example = run_example("decode_codebook.py")
    expected = example["codebook"][example["codes"]].reshape(2048, 2048)
    assert_array_equal(example["weights"], expected, strict=True)


def test_swap_recommender(run_example, device, capsys):
    example = run_example("swap_recommender.py", "--device", device)
    generation, scores = example["served"][-1]
    assert generation == example["first"] + example["SWAPS"]
    assert not scores.allclose(example["expected"][example["first"]], atol=0.1)
    assert "with embedding_bag: " in capsys.readouterr().out


def test_grade_frames(run_example, device, capsys):
    example = run_example("grade_frames.py", "--device", device)
    frame, graded = (example[name][::20, ::20].cpu().numpy() for name in ("frame", "graded"))
    assert_allclose(graded, frame.clip(0, 1) ** [1.3, 1, 0.8], atol=0.01)
    assert "with grid_sample: " in capsys.readouterr().out


def test_remap_labels(run_example, device, capsys):
    example = run_example("remap_labels.py", "--device", device)
    segment_of = dict(zip(example["fragments"].tolist(), example["segments"].tolist(), strict=True))
    before, after = (
        example[name][::7, ::7, ::7].flatten().tolist() for name in ("volume", "merged")
    )
    assert 0 in before
    assert after == [segment_of[label] if label else 0 for label in before]
    assert "with searchsorted: " in capsys.readouterr().out


def test_pool_sentences(run_example):
    hub = pytest.importorskip("huggingface_hub")
    try:
        for file in "tokenizer.json", "model.safetensors":
            hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", file)
    except Exception as error:  # Its HTTP library has errors of its own.
        pytest.skip(f"the model cannot be fetched: {error}")
    example = run_example("pool_sentences.py")
    words = example["words"]
    assert example["packed"].shape == (len(words), words.shape[1] + 8)
    assert example["cosines"].min() > 0.9999
    assert 0 < example["largest_error"] < np.ptp(words, axis=1).max() / 255 / 2


def test_the_manuals_code_runs(module_daemon, monkeypatch, capsys):
    monkeypatch.setenv("LUTD_SERVER", module_daemon.address)
    blocks = code_blocks("python.md", "python") + code_blocks("lane.md", "python")
    blocks += code_blocks("following.md", "python") + code_blocks("keys.md", "python")
    exec("".join(blocks).replace("127.0.0.1:7470", module_daemon.address), {})
    assert "[6.5]\n" in capsys.readouterr().out
