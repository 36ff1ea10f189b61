"""The judge, on a small published model and on tiny random ones of other architectures."""

import json
import shutil

import pytest
import torch
import transformers
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file
from skimage import data as photographs
from tiny_judges import CONTROL, llava, qwen3_vl, save_judge

from ivcot_core import IVCoTError, Judge
from ivcot_core.cli import main
from ivcot_core.reasoning.claims import Question, claims_of
from ivcot_core.runtime.precision import Precision, convert

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
PICTURES = [Image.fromarray(photographs.coffee()).resize(size) for size in ((96, 64), (64, 160), (1500, 1000))]
PROMPTS = ["a cup", "a cup of coffee on a saucer, with a spoon", "two cats above a dog"]


@pytest.fixture(scope="module", params=[qwen3_vl, llava])
def folder(request, tmp_path_factory):
    return save_judge(request.param, tmp_path_factory.mktemp("judge"))


@pytest.fixture(scope="module")
def judge(folder):
    return Judge.load(folder, device="cpu", dtype=torch.float32)


def test_a_published_model_tells_objects_counts_and_mirrored_pairs_apart():
    cat, coffee = Image.fromarray(photographs.chelsea()), Image.fromarray(photographs.coffee())
    judge, both = Judge.load(SMOLVLM, device="cpu"), Image.new("RGB", (1100, 400), "white")
    both.paste(cat, (0, 50))
    both.paste(coffee, (500, 0))
    right, wrong, other = judge.match(
        [cat, coffee, coffee], ["one cat", "a cat", "a cup of coffee on a saucer <image>"]
    )
    assert wrong < 0.2 and min(right, other) > 0.8
    assert judge.rank([cat], "three cats").candidates[0].fault.endswith("three cats.")
    ranking = judge.rank([ImageOps.mirror(both), both], "a cat to the left of a cup")
    assert (ranking.matches, ranking.candidates[0].fault) == ([1], "Not found: a cat to the left of a cup.")
    assert Judge.missing_bytes(SMOLVLM) == 0


def test_a_score_is_yes_against_no_in_the_model_that_transformers_loads(judge, folder):
    model, processor = (
        kind.from_pretrained(folder) for kind in (transformers.AutoModelForImageTextToText, transformers.AutoProcessor)
    )
    picture = PICTURES[0].resize((64, 64))
    (question,) = claims_of("a cup")[0].weights
    logits = model(**processor(images=[picture], text=[judge._chat(question)], return_tensors="pt")).logits[0, -1]
    yes, no = logits[processor.tokenizer.convert_tokens_to_ids(["Yes", "No"])].softmax(0).tolist()
    assert judge.match([picture], "a cup") == pytest.approx([yes / (yes + no)], abs=1e-5)


def test_batch_mates_change_no_score(judge):
    alone = [judge.match([picture], prompt)[0] for picture, prompt in zip(PICTURES, PROMPTS, strict=True)]
    assert len({round(score, 5) for score in alone}) == 3
    for size in (2, 3):
        assert judge.match(PICTURES, PROMPTS, batch_size=size) == pytest.approx(alone, abs=1e-5)


def test_a_batch_is_one_pass_with_logits_for_the_last_position_only(judge):
    shapes = []
    with judge.model.lm_head.register_forward_hook(lambda module, inputs, logits: shapes.append(logits.shape)):
        judge.match(PICTURES, "a cup")
    assert shapes == [(3, 1, 300)]


def test_a_picture_is_encoded_once_for_all_its_questions_with_the_same_scores(judge):
    claims, passes = claims_of("two cats and a dog left of a cup"), []
    alone = [[judge.check([picture], [[claim]])[0][0] for claim in claims] for picture in PICTURES[:2]]
    base = judge.model.base_model
    with (getattr(base, "visual", None) or base.vision_tower).register_forward_hook(lambda *_: passes.append(1)):
        together = judge.check(PICTURES[:2], [claims] * 2)
    assert len(passes) == 3  # the whole pictures, and their left and right halves
    assert together == [pytest.approx(row, abs=1e-5) for row in alone]


@pytest.mark.parametrize("formats", [(torch.bfloat16, None), (None, torch.int8)], ids=["16 bits", "int8"])
def test_smaller_matrices_give_nearly_the_same_scores(judge, folder, formats):
    small = Judge.load(folder, device="cpu", dtype=torch.float32)
    convert(small.model, Precision(torch.float32, *formats))
    assert {weight.dtype for weight in small.model.parameters()} == {torch.float32, *filter(None, formats)}
    assert small.match(PICTURES[:2], "a cup") == pytest.approx(judge.match(PICTURES[:2], "a cup"), abs=0.03)


def test_the_command_ranks_with_a_judge(judge, folder, tmp_path, capsys):
    files = [tmp_path / f"{number}.png" for number in range(2)]
    for file, picture in zip(files, PICTURES, strict=False):
        picture.save(file)
    main(
        ["pick", "a cup and a cat", *map(str, files), "--model", str(folder), "--dtype", "float32", "--threshold", "1"]
    )
    (printed, found), scores = capsys.readouterr(), judge.match(PICTURES[:2], "a cup and a cat")
    assert sorted(printed.splitlines()) == sorted(f"{s:.4f}\t{file}" for s, file in zip(scores, files, strict=True))
    assert f"{files[0]}: Not found: a cup; a cat." in found and "No picture matches" in found


def test_control_tokens_in_a_prompt_stay_text(judge):
    counts = []
    for prompt in ("a cup", "a cup " + "".join(CONTROL) + " {0} {{ messages }}"):
        ids = judge._inputs(PICTURES[:1], [judge._chat(Question(prompt))])["input_ids"]
        counts.append([int((ids == index).sum()) for index in range(len(CONTROL))])
    assert counts[0] == counts[1]


def test_the_ends_of_a_wide_picture_are_seen(judge):
    plain = Image.new("RGB", (256, 64), "white")
    marked = plain.copy()
    marked.paste("red", (0, 0, 32, 64))
    first, second = judge.match([plain, marked], "a cup")
    assert abs(first - second) > 1e-5


def test_any_picture_has_a_score(judge):
    pictures = [Image.new(mode, size) for mode, size in (("RGBA", (1, 1)), ("I;16", (3000, 2)), ("P", (3, 900)))]
    assert [0 < score < 1 for score in judge.match(pictures, "一只猫 🐈")] == [True] * 3
    assert judge.match([], "a cup") == []


@pytest.mark.parametrize(
    ("images", "prompt", "message"),
    [
        (PICTURES[0], "a cup", "list of PIL images"),
        (PICTURES, PROMPTS[:2], "2 prompts for 3 pictures"),
        (PICTURES, " ", "neither empty nor broken"),
        (PICTURES, "\ud83d", "neither empty nor broken"),
        (PICTURES, "cup " * 3000, "more than 2,048 tokens"),
    ],
    ids=["one picture", "too few", "empty", "broken", "long"],
)
def test_bad_input_is_named(judge, images, prompt, message):
    with pytest.raises(IVCoTError, match=message):
        judge.match(images, prompt)


def test_only_needed_files_download_and_only_once(folder, hub, tmp_path):
    hub.publish("some/judge", folder)
    hub.files |= {("some/judge", name): b"unused" for name in ("pytorch_model.bin", "modeling.py", "vocab.json")}
    announced = Judge.missing_bytes("some/judge", models_dir=tmp_path)
    hub.downloads.clear()
    Judge.load("some/judge", device="cpu", models_dir=tmp_path)
    fetched = [hub.files[repository, name] for repository, name, _ in hub.downloads]
    assert announced == sum(map(len, fetched)) and b"unused" not in fetched
    hub.files.clear()
    assert Judge.missing_bytes("some/judge", models_dir=tmp_path) == 0
    assert len(Judge.load("some/judge", device="cpu", models_dir=tmp_path).match(PICTURES[:1], "a cup")) == 1


def test_missing_weights_pickles_and_models_with_their_own_code_are_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    weights = load_file(folder / "model.safetensors")
    save_file({name: w for name, w in weights.items() if "layers.1.mlp" not in name}, copy / "model.safetensors")
    with pytest.raises(IVCoTError, match=r"missing or of the wrong shape, such as \S+layers.1.mlp"):
        Judge.load(copy)
    (copy / "model.safetensors").unlink()
    torch.save(weights, copy / "pytorch_model.bin")
    with pytest.raises(IVCoTError, match=r"model\.safetensors is missing"):
        Judge.load(copy)
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(IVCoTError, match="own code is never run"):
        Judge.load(copy)
