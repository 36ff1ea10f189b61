import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor, ImageDraw
from training_kit import flags, torchrun

from ivcot_core import IVCoT, IVCoTError
from train import evaluate
from train.evaluation import generate as drawing
from train.evaluation.compbench import prompts as compbench
from train.evaluation.geneval import prompts as geneval
from train.evaluation.geneval.colours import COLOURS, box_colour, pixel_colours
from train.evaluation.geneval.rules import Detection, relations, satisfies
from train.evaluation.picture_sets import Manifest, claim
from train.evaluation.results import COMPBENCH_RESULTS
from train.records import write_record

QUICK = {"steps": 1, "size": 32, "pictures": 2}
LEFT, RIGHT = (0, 0, 10, 10), (30, 0, 40, 10)


def objects(name, count=1, **more):
    return {"class": name, "count": count, **more}


def record(tag, *include, prompt="a photo", **more):
    return {"tag": tag, "include": list(include), "prompt": prompt, **more}


RECORDS = [record("single_object", objects("computer mouse")), record("colors", objects("cat", color="red"))]


def write_lines(path, records):
    path.write_text("".join(json.dumps(one) + "\n" for one in records))
    return path


def run(*words, **options):
    evaluate.main([*map(str, words), *flags(options)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def options(base_file, tmp_path):
    prompts = write_lines(tmp_path / "prompts.jsonl", RECORDS)
    return QUICK | {"model": base_file, "prompts": prompts, "out": tmp_path / "out"}


@pytest.fixture
def lists(options, tmp_path):
    (tmp_path / "color_val.txt").write_bytes("a red café.\r\n\r\na {blue} 100% cup".encode())
    (tmp_path / "shape_val.txt").write_text("a round cup\n")
    return options | {"prompts": tmp_path, "categories": ["color"]}


def test_geneval_layout_and_resuming(options):
    run("geneval", **options)
    out, whole = options["out"], contents(options["out"])
    pictures = [f"0000{prompt}/samples/000{number}.png" for prompt in (0, 1) for number in (0, 1)]
    assert set(whole) == {"evaluation.json", "00000/metadata.jsonl", "00001/metadata.jsonl", *pictures}
    assert json.loads(whole["00001/metadata.jsonl"]) == RECORDS[1]
    assert len({whole[name] for name in pictures}) == 4  # though both prompts have the same text

    shutil.rmtree(out / "00001")
    kept = (out / pictures[0]).stat().st_mtime_ns
    run("geneval", **options)
    assert contents(out) == whole
    assert (out / pictures[0]).stat().st_mtime_ns == kept


def test_two_processes_draw_what_one_does(options, tmp_path):
    options |= {"pictures": 3}
    command = [*torchrun(2, "train.evaluate"), "geneval", *flags(options | {"out": tmp_path / "two"})]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    root = Path(evaluate.__file__).parents[1]
    subprocess.run(command, check=True, timeout=300, cwd=root, env=environment)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ivcot_core.runtime.devices.default_device", lambda: torch.device("cpu"))
            run("geneval", **options)
    finally:
        torch.set_num_threads(threads)
    assert len(contents(options["out"])) == 9
    assert contents(tmp_path / "two") == contents(options["out"])


def test_a_folder_begun_in_float32_goes_on_in_it(options, monkeypatch):
    run("geneval", **options)
    whole = contents(options["out"])
    shutil.rmtree(options["out"] / "00001")
    monkeypatch.setenv("IVCOT_DTYPE", "bfloat16")
    run("geneval", **options)
    assert contents(options["out"]) == whole


def test_a_folder_is_never_mixed(options, base_file, tmp_path):
    run("geneval", **options)
    before = contents(options["out"])
    other = IVCoT.load(base_file, device="cpu")
    next(other.network.denoiser.parameters()).data += 1
    other.save(tmp_path / "other.safetensors")
    for change, message in [
        ({"model": tmp_path / "other.safetensors"}, "drawn with model"),
        ({"seed": 1, "cfg": 2}, r"seed 0 \(now 1\), cfg 4.5"),
        ({"prompts": write_lines(tmp_path / "other.jsonl", RECORDS[::-1])}, "other geneval prompts"),
        ({"out": tmp_path}, "did not make"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("geneval", **options | change)
    assert contents(options["out"]) == before


@pytest.mark.parametrize(
    ("bad", "change", "message"),
    [
        (record("colors", objects("cat", color="teal")), {}, "line 3 .*include.0.color"),
        (record("position", objects("cat", position=["above", 0])), {}, "line 3 .*earlier entry"),
        (record("colors", objects("cat"), prompt="cat " * 3000), {}, "line 3: .*tokens"),
        (RECORDS[0], {"steps": 0}, "--steps must be"),
    ],
)
def test_bad_input_is_found_before_anything_is_written(options, bad, change, message):
    write_lines(options["prompts"], [*RECORDS, bad])
    with pytest.raises(SystemExit, match=message):
        run("geneval", **options | change)
    assert not contents(options["out"])


def test_compbench_samples_hold_only_finished_pictures(lists, monkeypatch):
    samples = lists["out"] / "color" / "samples"

    def interrupt_the_second(path):
        if samples.exists():
            assert os.listdir(samples) == ["a red café._000000.png"]  # what a kill would leave
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(drawing, "flush_to_disk", interrupt_the_second)
        run("compbench", **lists)
    run("compbench", **lists | {"categories": ["shape", "color"]})
    names = [f"{text}_00000{n}.png" for n, text in enumerate(["a red café."] * 2 + ["a {blue} 100% cup"] * 2)]
    assert set(os.listdir(samples)) == set(names)
    assert len(os.listdir(lists["out"] / "shape" / "samples")) == 2

    (samples / ".DS_Store").touch()
    with pytest.raises(SystemExit, match="DS_Store is not one of the pictures"):
        run("compbench", **lists)


@pytest.mark.parametrize(
    ("prompt", "fault"),
    [("a_b", "underscore"), ("a/b", "slash"), (".a", "dot"), ("a\tb", "control"), ("é" * 123, "246 bytes")],
)
def test_prompts_that_cannot_be_file_names(tmp_path, prompt, fault):
    (tmp_path / "color_val.txt").write_text(f"fine\n\n{prompt}", encoding="utf-8")
    with pytest.raises(IVCoTError, match=f"line 3: .*{fault}"):
        compbench.read_prompts(tmp_path, "color", 1)


@pytest.mark.parametrize(("windows", "stem"), [(False, "at 11:44"), (True, "at 11：44")])
def test_the_colon_changes_only_on_windows(monkeypatch, windows, stem):
    monkeypatch.setattr(compbench, "_WINDOWS", windows)
    assert compbench.name_stem("at 11:44", "here") == stem


def test_the_official_prompt_files(reference):
    folder = reference / "benchmarks"
    tags = [prompt.entry["tag"] for prompt in geneval.read_prompts(folder / "geneval/evaluation_metadata.jsonl", 4)]
    assert {tag: tags.count(tag) for tag in tags} == geneval.TASKS
    for category in COMPBENCH_RESULTS:
        prompts = compbench.read_prompts(folder / "t2i_compbench", category, 10)
        assert [int(path.stem.split("_")[1]) for prompt in prompts for path in prompt.pictures] == list(range(3000))
    with pytest.raises(IVCoTError, match="assumes 10 pictures"):
        compbench.read_prompts(folder / "t2i_compbench", "complex", 4)


@pytest.fixture
def verdicts(tmp_path):
    """A whole GenEval set in `tmp_path`, where counting fails and half of position does."""
    records = [record(tag, objects("cat")) for tag, count in geneval.TASKS.items() for _ in range(count)]
    claim(tmp_path, Manifest("mine", {"benchmark": "geneval", "pictures": 2}, {"geneval": records}))
    return [
        {"filename": f"/elsewhere/{index:05}/samples/{number:04}.png", "tag": one["tag"], "prompt": one["prompt"]}
        | {"correct": one["tag"] != "counting" and (one["tag"], number) != ("position", 0)}
        for index, one in enumerate(records)
        for number in range(2)
    ]


def test_geneval_table(verdicts, tmp_path, capsys):
    write_lines(tmp_path / "results.jsonl", verdicts[::-1])
    run("table", geneval=tmp_path)
    *_, paper, mine = capsys.readouterr().out.splitlines()
    assert paper.startswith("| IV-CoT (paper's figures) | 1.00 | 0.96")
    assert mine == "| mine (official scorer, 2 pictures a prompt) | 1.00 | 1.00 | 0.00 | 1.00 | 0.50 | 1.00 | 0.75 |"
    for rows, message in [
        (verdicts[1:], "lacks 1 of 1,106 pictures, such as 00000/samples/0000.png"),
        (verdicts + verdicts[:1], "twice"),
        ([row | {"prompt": "another"} for row in verdicts], "lacks 1,106"),
    ]:
        write_lines(tmp_path / "results.jsonl", rows)
        with pytest.raises(SystemExit, match=message):
            run("table", geneval=tmp_path)


def test_unofficial_results_never_pass_for_official(verdicts, tmp_path, capsys):
    path = tmp_path / "unofficial_results.json"
    write_record(path, 1, {"detector": "some/detector", "scores": dict.fromkeys(geneval.TASKS, 0.12)}, indent=None)
    run("table", geneval=tmp_path)
    printed = capsys.readouterr().out
    assert "No official results" in printed
    assert ["UNOFFICIAL" in line for line in printed.splitlines() if "| 0.12" in line] == [True]
    path.rename(tmp_path / "results.jsonl")
    with pytest.raises(SystemExit, match="not a result of the official scorer"):
        run("table", geneval=tmp_path)


def test_compbench_table(tmp_path, capsys):
    settings = {"benchmark": "compbench", "pictures": 10}
    claim(tmp_path, Manifest("mine", settings, {category: ["a cup"] * 300 for category in COMPBENCH_RESULTS}))
    for place, (category, folder) in enumerate(COMPBENCH_RESULTS.items()):
        kind = str if "blip" in folder else float
        answers = [{"question_id": number, "answer": kind(number % 2 * place / 5)} for number in range(3000)]
        (path := tmp_path / category / folder / "vqa_result.json").parent.mkdir(parents=True)
        path.write_text(json.dumps(answers))
    run("table", compbench=tmp_path)
    assert capsys.readouterr().out.endswith("| 0.0000 | 0.1000 | 0.2000 | 0.3000 | 0.4000 | 0.5000 | 0.2500 |\n")
    for rows, message in [(answers[:-1], "lacks 1 of 3,000"), ([{"question_id": 0, "answer": "nan"}], "record 1")]:
        path.write_text(json.dumps(rows))
        with pytest.raises(SystemExit, match=message):
            run("table", compbench=tmp_path)


boxes = st.tuples(*[st.integers(0, 200)] * 2, *[st.integers(1, 100)] * 2).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)


@given(boxes, boxes, st.integers(-50, 50))
def test_positions_follow_the_geometry(first, second, shift):
    opposite = {"left of": "right of", "right of": "left of", "above": "below", "below": "above"}
    transposed = {"left of": "above", "right of": "below", "above": "left of", "below": "right of"}
    found = relations(first, second)
    assert relations(second, first) == {opposite[name] for name in found}
    assert relations(*((b[1], b[0], b[3], b[2]) for b in (first, second))) == {transposed[name] for name in found}
    assert relations(*([2 * edge + shift for edge in box] for box in (first, second))) == found
    assert relations(first, first) == set()
    assert relations((first[0] - 5000, first[1], first[2] - 5000, first[3]), second) == {"left of"}


@pytest.mark.parametrize(
    ("x", "y", "expected"), [(39, 0, set()), (41, 0, {"right of"}), (200, -200, {"right of", "above"})]
)
def test_the_dead_zone_of_positions(x, y, expected):
    assert relations((x, y, x + 100, y + 100), (0, 0, 100, 100)) == expected


TWO_CATS = record("counting", objects("cat", 2), exclude=[objects("cat", 3)])
DOG_ON_THE_RIGHT = record("position", objects("cat"), objects("dog", position=["right of", 0]))


@pytest.mark.parametrize(
    ("wanted", "found", "passes"),
    [
        (TWO_CATS, [("cat", 0.95, LEFT)] * 2 + [("cat", 0.9, RIGHT)], True),
        (TWO_CATS, [("cat", 0.95, LEFT)] * 3, False),
        (TWO_CATS, [("cat", 0.95, LEFT), ("dog", 0.95, RIGHT)], False),
        (DOG_ON_THE_RIGHT, [("cat", 0.31, LEFT), ("dog", 0.5, RIGHT)], True),
        (DOG_ON_THE_RIGHT, [("cat", 0.3, LEFT), ("dog", 0.5, RIGHT)], False),
        (DOG_ON_THE_RIGHT, [("cat", 0.9, RIGHT), ("dog", 0.5, LEFT)], False),
        (RECORDS[1], [("cat", 0.5, RIGHT), ("cat", 0.6, LEFT)], True),
        (RECORDS[1], [("cat", 0.6, RIGHT), ("cat", 0.5, LEFT)], False),
    ],
)
def test_rules(wanted, found, passes):
    detections = [Detection(*row) for row in found]
    assert satisfies(geneval.read_request(wanted), detections, {LEFT: "red", RIGHT: "blue"}.get) is passes


@pytest.mark.parametrize("colour", COLOURS)
def test_colours_are_named_against_any_background(colour):
    fill = ImageColor.getrgb({"brown": "saddlebrown"}.get(colour, colour))
    assert pixel_colours(Image.new("RGB", (1, 1), fill)).item() == colour
    for background in ("white", "gray", "forestgreen", fill):
        image = Image.new("RGB", (100, 100), background)
        ImageDraw.Draw(image).ellipse((20, 20, 80, 80), outline=fill, width=14)
        assert box_colour(image, (20, 20, 80, 80)) == colour


@pytest.mark.parametrize(("paint", "expected"), [((0, 15, 100, 45), "red"), ((45, 45, 55, 55), "black")])
def test_paint_outvotes_shadow_but_a_speck_does_not(paint, expected):
    image = Image.new("RGB", (100, 100), "black")
    image.paste("red", paint)
    assert box_colour(image, (0, 0, 100, 100)) == expected


def test_grey_and_boxes_off_the_picture_have_no_colour():
    assert box_colour(Image.new("RGB", (9, 9), "gray"), (0, 0, 9, 9)) is None
    assert box_colour(Image.new("RGB", (9, 9), "red"), (20, 20, 29, 29)) is None
    assert box_colour(Image.new("RGB", (9, 9), "red"), (-3, -3, 12, 12)) == "red"


@pytest.fixture
def mouse_detector(tmp_path):
    """A real, tiny transformers detector that sees a mouse in everything."""
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = YolosConfig(**sizes, image_size=[32, 32], num_detection_tokens=2, id2label={0: "cat", 1: "mouse"})
    model = YolosForObjectDetection(config)
    model.class_labels_classifier.layers[-1].bias.data[1] = 50
    model.save_pretrained(tmp_path / "detector")
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 32}).save_pretrained(tmp_path / "detector")
    return tmp_path / "detector"


def test_unofficial_scoring_of_a_folder(options, mouse_detector, tmp_path, capsys):
    from train.evaluation.detector import DetectorScorer

    run("geneval", **options)
    out = options["out"]
    run("score-unofficial", out, detector=mouse_detector)
    assert capsys.readouterr().out.endswith(f"(UNOFFICIAL: {mouse_detector}, 2 prompts) | 1.00 | 0.00 | 0.50 |\n")
    with pytest.raises(IVCoTError, match="names the class 'dog'"):
        DetectorScorer(str(mouse_detector), "cpu").passes(Image.new("RGB", (32, 32)), DOG_ON_THE_RIGHT)
    with pytest.raises(SystemExit, match="Cannot load"):
        run("score-unofficial", out, detector=out)
    with pytest.raises(SystemExit, match="1 single_object prompts, and GenEval has 80"):
        run("table", geneval=out)
    (out / "00001/samples/0000.png").unlink()
    with pytest.raises(SystemExit, match="lacks 1 of its pictures"):
        run("score-unofficial", out, detector=mouse_detector)
