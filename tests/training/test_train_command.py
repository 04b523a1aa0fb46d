"""`dnnc train` and `dnnc merge`, on one network with BatchNorm and dropout, and so one build."""

import json
import os
import resource
import signal
import struct
import subprocess
import time
import xml.etree.ElementTree as xml

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from support import DNNC, dnnc, normal, reference, run
from text_models import parse

from dnnc import TrainingSession

COUNT = 50
IMAGES = normal(COUNT, 2, 6, 6)
LABELS = IMAGES[:, 0, :3].sum(axis=2).argmax(axis=1)
NETWORK = parse(
    """
    network (float[n, 2, 6, 6] x) => (float[n, 3] y) <float ratio = {0.25}, bool trains = {1}> {
        a = Conv <pads = [1, 1, 1, 1]> (x, filters)
        b, next_mean, next_variance = BatchNormalization <training_mode = 1>
            (a, scale, shift, mean, variance)
        c = Relu(b)
        d = Flatten(c)
        e = Dropout(d, ratio, trains)
        y = Gemm(e, dense, bias)
    }""",
    weights={
        "filters": normal(8, 2, 3, 3) / 4,
        "scale": np.ones(8, np.float32),
        "shift": np.zeros(8, np.float32),
        "mean": np.zeros(8, np.float32),
        "variance": np.ones(8, np.float32),
        "dense": normal(288, 3) / 20,
        "bias": normal(3),
    },
)
COMPILING = ["--loss", "cross-entropy", "--optimizer", "adamw"]
USUAL = ["train", "model.onnx", "-i", "x=x.npy", "--labels", "y.npy", *COMPILING, "--lr", 0.01]
USUAL += ["--batch", 16, "--validate", 0.2, "--seed", 5]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(NETWORK, "model.onnx")
    np.save("x.npy", IMAGES)
    np.save("y.npy", LABELS)


def read(path):
    with open(path, "rb") as file:
        return file.read()


def trained(*flags):
    dnnc(*USUAL, "-o", "trained.onnx", *flags)
    return read("trained.onnx")


def refusal(*flags, status=1, **options):
    message = dnnc(*USUAL, "-o", "refused.onnx", *flags, status=status, **options).stderr
    assert not os.path.exists("refused.onnx")
    return message


def weights_in(path):
    return {it.name: numpy_helper.to_array(it) for it in onnx.load(path).graph.initializer}


def metadata_of(checkpoint):
    contents = read(checkpoint)
    return json.loads(contents[8 : 8 + struct.unpack_from("<Q", contents)[0]])["__metadata__"]


def test_it_learns_and_changes_only_the_initializers():
    flags = ["--epochs", 8, "--json", "--chart", "loss.svg", "--warmup", 4, "--schedule", "cosine"]
    report = json.loads(dnnc(*USUAL, "-o", "trained.onnx", *flags).stdout)
    assert report["parameters"] == ["filters", "scale", "shift", "dense", "bias"]
    assert report["statistics"] == ["mean", "variance"]
    assert [epoch["steps"] for epoch in report["epochs"]] == list(range(3, 25, 3))
    assert report["loss"] < report["epochs"][0]["loss"] / 3
    rates = [*np.arange(1, 5) / 4, *(1 + np.cos(np.pi * np.arange(20) / 20)) / 2]
    assert_allclose(report["learning_rates"], 0.01 * np.array(rates), rtol=1e-6)
    curves = xml.parse("loss.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [24, 8]

    before, after = weights_in("model.onnx"), weights_in("trained.onnx")
    changed = [name for name in before if not np.array_equal(before[name], after[name])]
    assert sorted(changed) == sorted(report["parameters"] + report["statistics"])
    model = onnx.load("trained.onnx")
    del model.graph.initializer[:]
    model.graph.initializer.extend(NETWORK.graph.initializer)
    assert model == NETWORK


def test_the_file_for_inference_computes_what_validation_did():
    flags = ["--no-shuffle", "--for-inference", "--json", "--epochs", 2]
    report = json.loads(dnnc(*USUAL, "-o", "trained.onnx", *flags).stdout)
    onnx.checker.check_model("trained.onnx", full_check=True)
    (logits,) = reference(onnx.load("trained.onnx"), {"x": IMAGES[40:]})
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(10), LABELS[40:]]
    assert_allclose(report["validation_loss"], losses.mean(), rtol=1e-4)
    assert_allclose(report["validation_accuracy"], np.mean(logits.argmax(axis=1) == LABELS[40:]))


def test_inference_is_refused_if_the_next_statistics_are_read():
    model = onnx.load("model.onnx")
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("next_mean"))
    onnx.save(model, "model.onnx")
    assert "'next_mean'" in refusal("--for-inference")


def test_the_bytes_depend_on_the_seed_and_not_on_the_threads():
    files = {trained("--epochs", 2, "--threads", threads) for threads in (1, 2, 3, 16)}
    assert len(files) == 1
    in_order = ["--epochs", 2, "--no-shuffle"]  # so that only dropout sees the seed
    assert trained(*in_order) != trained(*in_order, "--seed", 6)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_with_the_same_bytes(stop):
    saving = ["--checkpoint", "run.safetensors", "--checkpoint-every", 4]
    endless = map(str, [DNNC, *USUAL, "-o", "trained.onnx", *saving, "--steps", 10**6])
    with subprocess.Popen(list(endless), stdout=subprocess.DEVNULL, process_group=0) as process:
        while not os.path.exists("run.safetensors") and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, stop)
    assert not os.path.exists("trained.onnx")
    taken = int(metadata_of("run.safetensors")["steps"])
    assert taken >= 4
    assert trained(*saving, "--steps", taken + 7, "--threads", 3) == trained("--steps", taken + 7)


def test_merge_and_python_give_the_same_file():
    expected = trained("--epochs", 2, "--checkpoint", "run.safetensors")
    assert metadata_of("run.safetensors")["version"] == "1"
    dnnc("merge", "model.onnx", "--checkpoint", "run.safetensors", "-o", "merged.onnx")
    assert read("merged.onnx") == expected

    session = TrainingSession(
        "model.onnx", "cross-entropy", optimizer="adamw", dims={"n": (1, 16)}, lr=0.01, seed=5
    )
    session.fit({"x": IMAGES}, LABELS, batch=16, epochs=2, validate=0.2)
    session.save("saved.onnx")
    assert read("saved.onnx") == expected
    session.fit({"x": IMAGES}, LABELS, batch=16, epochs=3, validate=0.2)
    session.load_checkpoint("run.safetensors")
    assert session.steps == 6
    assert_array_equal(session.get_parameters()["dense"], weights_in("merged.onnx")["dense"])
    session.save("saved.onnx", for_inference=True)
    assert read("saved.onnx") == trained("--epochs", 2, "--for-inference")


def test_a_fixed_batch_is_taken_in_parts_by_both_loops():
    expected = trained("--dim", "n=4", "--epochs", 2)
    session = TrainingSession(
        "model.onnx", "cross-entropy", optimizer="adamw", dims={"n": 4}, lr=0.01, seed=5
    )
    history = session.fit({"x": IMAGES}, LABELS, batch=16, epochs=2, validate=0.2)
    assert (history[1].training.terms, history[1].validation.terms) == (36, 12)
    session.save("saved.onnx")
    assert read("saved.onnx") == expected


@pytest.mark.parametrize(
    ("labels", "complaint"),
    [
        (np.where(np.arange(COUNT) == 17, 3, LABELS), "example 17 has the label 3, which is out"),
        (LABELS - 1, "has the label -1"),
        (LABELS[:-1], "'bad.npy' has 49 labels, but 'x.npy' has 50 examples"),
        (LABELS * 0 + 0.5, "example 0 has 0.5, but 'labels' takes 64-bit integers"),
        (np.eye(3)[LABELS], "If they are one-hot"),
        (LABELS[0], "each example needs a label"),
        (np.stack([LABELS] * 2, axis=1), "bad.npy: the labels' shape does not fit"),
    ],
)
def test_bad_labels(labels, complaint):
    np.save("bad.npy", labels)
    assert complaint in refusal("--labels", "bad.npy")


def test_files_in_other_orders_and_types_give_the_same_model():
    expected = trained()
    np.save("x.npy", np.asfortranarray(IMAGES))
    np.save("y.npy", LABELS.astype(">i8"))
    assert trained() == expected
    np.save("x.npy", IMAGES.astype(">f8"))
    np.save("y.npy", LABELS.astype(np.float32)[:, None])
    assert trained() == expected


def test_a_chart_that_cannot_be_written_is_refused_before_training():
    os.mkdir("charts")
    assert "'charts': it is a folder" in refusal("--chart", "charts")


def test_a_batch_outside_the_dims_is_refused():
    assert "makes 'n' 16, but --dim allows 1 to 4" in refusal("--dim", "n=1..4", status=2)


def test_integers_are_narrowed_only_if_they_fit():
    text = "g (int32[n] x) => (float[n, 3] y) { y = Gather(table, x) }"
    onnx.save(parse(text, weights={"table": normal(3, 3)}), "model.onnx")
    np.save("x.npy", LABELS.astype(np.int32))
    expected = trained()
    np.save("x.npy", LABELS)
    assert trained() == expected
    np.save("x.npy", np.where(np.arange(COUNT) == 7, 2**32, LABELS))
    assert "example 7 has 4294967296, but 'x' takes 32-bit integers" in refusal()


@pytest.mark.parametrize("name", ["dnnc.history", "__metadata__", "dense.lora_left"])
def test_names_that_a_checkpoint_uses_are_refused(name):
    model = onnx.load("model.onnx")
    model.graph.initializer[-1].name = model.graph.node[-1].input[2] = name
    onnx.save(model, "model.onnx")
    assert f"another use for the name '{name}'" in refusal()


def test_a_weight_that_outgrows_float16_is_not_written():
    text = "g (float[n] x) => (float[n] y) { wide = Cast <to = 1> (w) y = Mul(x, wide) }"
    onnx.save(parse(text, weights={"w": np.ones(1, np.float16)}), "model.onnx")
    np.save("x.npy", np.ones(4))
    np.save("y.npy", np.full(4, 1e6 + 1))
    flags = ["--loss", "mse", "--optimizer", "sgd", "--lr", 0.5, "--checkpoint", "run.safetensors"]
    message = refusal(*flags)
    assert "'w' has reached 1e+06" in message
    assert "values are in 'run.safetensors'" in message


def test_bad_examples():
    np.save("x.npy", IMAGES[:, :, 1:])
    assert "[50, 2, 5, 6] does not hold examples for input 'x'" in refusal()
    np.save("x.npy", IMAGES)
    os.truncate("x.npy", 1000)
    assert "x.npy: the file is truncated" in refusal()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--only nothing*", "matches no float initializer; the model has: ratio, filters"),
        ("--epochs 2 --steps 3", "not both"),
        ("-o model.onnx", "would overwrite 'model.onnx'"),
        ("--checkpoint y.npy", "would overwrite 'y.npy'"),
        ("--chart refused.onnx", "two different files"),
        ("--chart refused.onnx.data", "kept for the trained model's external data"),
        ("--loss mse:z", "has no output 'z'"),
    ],
)
def test_bad_usage(flags, complaint):
    assert complaint in refusal(*flags.split(), status=2)


def test_a_checkpoint_of_another_run_is_refused_and_kept():
    saving = ["--checkpoint", "run.safetensors"]
    merging = ["merge", "model.onnx", *saving, "-o", "refused.onnx"]
    trained(*saving)
    saved = read("run.safetensors")
    assert 'its --lr is "0.01", not "0.5"' in refusal(*saving, "--lr", 0.5)
    assert "has taken 3 steps" in refusal(*saving, "--steps", 2)
    for damaged in (saved[:-9], saved[:-200] + b"\x55" + saved[-199:], saved[:5]):
        with open("run.safetensors", "wb") as file:
            file.write(damaged)
        for message in (refusal(*saving), dnnc(*merging, status=1).stderr):
            assert "truncated" in message or "damaged" in message
    with open("run.safetensors", "wb") as file:
        file.write(saved.replace(b'"version":"1"', b'"version":"2"'))
    assert "another version" in refusal(*saving)
    with open("run.safetensors", "wb") as file:
        file.write(saved)
    os.replace("trained.onnx", "model.onnx")
    assert "belongs to another model" in refusal(*saving)
    assert "belongs to another model" in dnnc(*merging, status=1).stderr
    assert read("run.safetensors") == saved


def test_a_loss_that_is_not_finite_leaves_the_steps_before_it():
    np.save("x.npy", np.where(np.arange(COUNT).reshape(-1, 1, 1, 1) == 20, np.nan, IMAGES))
    assert "step 2: the " in refusal("--no-shuffle", "--checkpoint", "run.safetensors")
    dnnc("merge", "model.onnx", "--checkpoint", "run.safetensors", "-o", "merged.onnx")
    assert read("merged.onnx") == trained("--no-shuffle", "--steps", 1)


def test_a_full_disk_for_the_model_loses_no_training():
    message = dnnc(*USUAL, "-o", "/dev/full", status=1).stderr
    assert "No space left" in message
    kept = message.split("--checkpoint ")[1].split()[0].strip("'")
    dnnc("merge", "model.onnx", "--checkpoint", kept, "-o", "merged.onnx")
    os.remove(kept)
    assert read("merged.onnx") == trained()


def test_the_bundles_own_loop_keeps_its_checkpoint_on_a_full_disk():
    dnnc("model.onnx", *COMPILING, "--dim", "n=1..16", "-o", "bundle")
    run("make", "-C", "bundle", "train", "CFLAGS=-O0 -Wall -Wextra -Werror")
    loop = ["bundle/model_train", *USUAL[2:6], *USUAL[10:], "--checkpoint", "run.safetensors"]
    run(*loop)
    saved = read("run.safetensors")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2,) * 2)

    message = run(*loop, "--epochs", 2, status=1, preexec_fn=limit_files).stderr
    assert "cannot write 'run.safetensors'" in message
    assert read("run.safetensors") == saved
    assert not os.path.exists("run.safetensors.partial")
    dnnc("merge", "model.onnx", "--checkpoint", "run.safetensors", "-o", "merged.onnx")
    assert read("merged.onnx") == trained()


def test_inspect_and_bench_show_the_backward_kernels():
    flags = ["model.onnx", *COMPILING, "--dim", "n=1..16", "--json"]
    profile = json.loads(dnnc("bench", *flags, "--runs", 1, "--profile").stdout)["profile"]
    timed = " ".join(kernel["kernel"] for kernel in profile)
    assert timed.count("adamw") == 1
    for shown in (timed, dnnc("inspect", *flags).stdout):
        assert "conv3x3_grad" in shown
        assert "adamw" in shown
