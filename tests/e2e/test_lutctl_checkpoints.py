"""lutctl with files that hold many tensors: .safetensors, an index of them, and .npz."""

import json
import os
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import CASES, NO_DAEMON, errors_of
from safetensors.numpy import save_file

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
SHARDS = {
    "model-00001-of-00002.safetensors": {"embed.weight": ROWS, "steps": np.array(7)},
    "model-00002-of-00002.safetensors": {"head.weight": -ROWS, "head.bias": ROWS[1]},
}
INDEX = "model.safetensors.index.json"


def names(daemon):
    return [table["name"] for table in daemon.report("list")["tables"]]


def values(daemon, name):
    daemon.lutctl("get", name, "-o", "got.npy")
    return np.load("got.npy")


def refusal(file):
    return errors_of("lutctl", NO_DAEMON, "put", file)


def save_index(folder, weight_map):
    index = {"metadata": {"total_size": 68}, "weight_map": weight_map}
    Path(folder, INDEX).write_text(json.dumps(index, indent=2, sort_keys=True))
    return Path(folder, INDEX)


def save_checkpoint(folder):
    Path(folder).mkdir(parents=True)
    for shard, tensors in SHARDS.items():
        save_file(tensors, Path(folder, shard), metadata={"format": "pt"})
    return save_index(folder, {name: shard for shard in SHARDS for name in SHARDS[shard]})


@pytest.mark.parametrize(
    ("file", "save", "alien"),
    [
        ("m.safetensors", save_file, np.ones(2, ml_dtypes.float8_e8m0fnu)),
        ("m.npz", lambda arrays, file: np.savez(file, **arrays), np.array([{}, {}])),
        ("m.npz", lambda arrays, file: np.savez_compressed(file, **arrays), np.ones(2, "g")),
    ],
)
def test_what_cannot_be_a_table_is_listed_and_blocks_nothing(daemon, file, save, alien):
    left_out = {
        "steps": np.array(70001),
        "a/kernel:0": ROWS,
        "alien": alien,
        "wide": np.zeros((1, 2**20 + 1), np.uint8),
        "deep": np.zeros([1] * 9),
    }
    save(left_out | {"weight": ROWS}, file)
    result = daemon.try_lutctl("put", file, "--dtype=float16")
    assert result.returncode == 0, result.stderr
    assert sorted(line.split("'")[3] for line in result.stderr.splitlines()) == sorted(left_out)
    assert "NAME=FILE#TENSOR" in result.stderr
    assert names(daemon) == ["weight"]
    assert_array_equal(values(daemon, "weight"), ROWS.astype(np.float16), strict=True)

    for name in left_out:
        assert f"tensor '{name}': " in refusal(f"{file}#{name}")
    daemon.lutctl("put", f"kernel={file}#a/kernel:0")
    assert_array_equal(values(daemon, "kernel"), ROWS, strict=True)
    save(left_out, file)
    assert "none of" in refusal(file)


@pytest.mark.skipif(not CASES.exists(), reason=f"{CASES} is absent")
def test_the_sample_cases(daemon):
    for file, odd in [("scalar_tensor_blocks_file", "bn.num"), ("slash_in_tensor_name", "model/")]:
        result = daemon.try_lutctl("put", CASES / f"{file}.safetensors")
        assert f"left out tensor '{odd}" in result.stderr
    assert names(daemon) == ["b", "embed.weight"]
    daemon.lutctl("put", f"half={CASES}/ml_dtypes_bfloat16.npy", "--dtype=bfloat16")
    assert daemon.lutctl("get", "half") == "1\n2\n"
    assert "save it as float64" in refusal(CASES / "longdouble.npy")
    np.save("ends.npy", [[0.0] * 3, [1.0] * 3])
    for cube in "cube_out_video_range", "cube_free_text_line":
        daemon.lutctl("put", CASES / f"{cube}.cube")
        daemon.lutctl("interp", cube, "-i", "ends.npy", "-o", "out.npy")
        assert abs(np.load("out.npy") - np.load("ends.npy")).max() < 1e-6


def test_a_name_takes_the_only_tensor_that_is_no_scalar(daemon):
    np.savez("m.npz", steps=7, weight=ROWS)
    assert "left out tensor 'steps'" in daemon.try_lutctl("put", "t=m.npz").stderr
    assert_array_equal(values(daemon, "t"), ROWS)
    np.savez("m.npz", steps=7, weight=ROWS, other=np.ones(2, "g"))
    assert "pick one, as in 'm.npz#weight'" in refusal("t=m.npz")


def test_says_which_tables_it_replaced(daemon):
    save_file({"weight": ROWS}, "a.safetensors")
    np.savez("b.npz", weight=ROWS[0], bias=ROWS[1])
    assert "replaced" not in daemon.lutctl("put", "a.safetensors")
    assert daemon.lutctl("put", "b.npz").splitlines()[1:] == [
        "weight is float32[3]; no grid; outside: raise; replaced float32[2, 3]",
        "bias is float32[3]; no grid; outside: raise",
    ]
    (table,) = json.loads(daemon.lutctl("put", "a.safetensors", "--json"))["tables"]
    assert table["replaced"]["shape"] == [3]
    both = daemon.lutctl_errors("put", "a.safetensors", "b.npz")
    assert "'weight' is given twice, by 'a.safetensors' and by 'b.npz'" in both


def test_an_npz_holds_what_an_npy_can(daemon):
    arrays = {
        "fortran": np.asfortranarray(ROWS.astype(">f8")),
        "large": np.arange(300_000),
        "empty": np.zeros((0, 4), np.int8),
        "records": np.array([(1, "é")], [("n", "u1"), ("s", "U2")]),
    }
    np.savez_compressed("m.npz", **arrays)
    daemon.lutctl("put", "m.npz")
    for name, array in arrays.items():
        assert_array_equal(values(daemon, name), array)
    np.savez("one.npz", [7, 299_999])
    assert daemon.lutctl("gather", "large", "-i", "one.npz") == "7\n299999\n"
    with zipfile.ZipFile("one.npz", "a") as archive:
        archive.writestr("notes.txt", "not an array")
    assert "left out tensor 'notes.txt'" in daemon.try_lutctl("put", "one.npz").stderr
    assert daemon.lutctl("get", "arr_0") == "7\n299999\n"


def test_a_damaged_npz_is_refused_whole():
    large = np.arange(50_000)
    np.savez("m.npz", good=ROWS, bad=large)
    whole = Path("m.npz").read_bytes()
    Path("m.npz").write_bytes(whole.replace(large[-2:].tobytes(), large[:2].tobytes()))
    assert "tensor 'bad': it is damaged: CRC error" in refusal("m.npz")
    Path("m.npz").write_bytes(whole[:-30])
    assert "not a whole .npz file" in refusal("m.npz")


def test_reads_shards_by_their_index(daemon):
    index = save_checkpoint("model")
    result = daemon.try_lutctl("put", index, "--if-generation=head.bias=0")
    assert "left out tensor 'steps'" in result.stderr
    assert names(daemon) == ["embed.weight", "head.bias", "head.weight"]
    assert_array_equal(values(daemon, "head.weight"), -ROWS, strict=True)

    second = list(SHARDS)[1]
    Path("model", second).unlink()
    assert f"shard '{second}': No such file" in refusal(index)
    result = daemon.try_lutctl("put", f"words={INDEX}#embed.weight", cwd="model")
    assert result.returncode == 0, result.stderr
    assert_array_equal(values(daemon, "words"), ROWS, strict=True)


def test_follows_the_links_of_a_hugging_face_cache(daemon):
    index = save_checkpoint("hub/models--a--b/snapshots/0123/text_encoder")
    own, shared = Path("hub/models--a--b/blobs"), Path("hub/blobs/ab")
    own.mkdir()
    shared.mkdir(parents=True)
    for number, file in enumerate(sorted(index.parent.iterdir())):
        file.rename(own / str(number))
        file.symlink_to(f"../../../blobs/{number}")
    (own / "1").rename(shared / "1")
    (own / "1").symlink_to("../../blobs/ab/1")
    assert daemon.try_lutctl("put", index).returncode == 0
    assert names(daemon) == ["embed.weight", "head.bias", "head.weight"]


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("../model-x/m.safetensors", "not a path within the index's folder"),
        ("{here}/model-x/m.safetensors", "not a path within the index's folder"),
        ("link.safetensors\0.safetensors", "not a path within the index's folder"),
        ("link.safetensors", "a link leads outside"),
        ("folder/m.safetensors", "a link leads outside"),
        ("pipe.safetensors", "not a regular file"),
        ("pytorch_model.bin", "not a .safetensors file"),
        ("model-00001-of-00002.safetensors", "tensor 'w': it is not in shard"),
    ],
)
def test_an_index_leads_only_to_shards_in_its_folder(shard, message):
    save_checkpoint("model")
    Path("model-x").mkdir()
    save_file({"w": ROWS}, "model-x/m.safetensors")
    Path("model/link.safetensors").symlink_to("../model-x/m.safetensors")
    Path("model/folder").symlink_to("../model-x")
    os.mkfifo("model/pipe.safetensors")
    assert message in refusal(save_index("model", {"w": shard.format(here=Path.cwd())}))


def test_other_json_is_no_index():
    Path("config.json").write_text('{"hidden_size": 8}')
    assert "no weight_map" in refusal("config.json")
    assert "name of a file for each tensor" in refusal(save_index(".", {"w": ["a.safetensors"]}))
