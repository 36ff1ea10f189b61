"""The paper's benchmarks, on rows written in their published columns."""

import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from ivcot_core import IVCoTError
from ivcot_core.reasoning import Reasoner
from ivcot_core.reasoning.reply import Reply
from train.evaluate import main
from train.evaluation.vqa.datasets import DATASETS, DIRECTLY, read_dataset
from train.evaluation.vqa.letters import read_choice
from train.evaluation.vqa.methods import attempt

CHOICES = {"A": "None", "B": "a red cat", "C": "2"}
ASKED = {"question": "Which?", "choices": list(CHOICES.values())}
ROWS = {
    "m3cot": ASKED | {"context": "Look.", "answer": "B"},
    "scienceqa": ASKED | {"hint": "Look.", "answer": 1},
    "mmbench": {"hint": "Look.", "question": "Which?", **CHOICES, "D": "nan", "answer": "B"},
    "vstar": {"text": f"Look.\nWhich?\n(A) None\n(B) a red cat\n(C) 2\n{DIRECTLY}", "label": "B", "category": "x"},
}


def write_dataset(path, name, pictures):
    Image.new("RGB", (40, 30), "red").save(png := io.BytesIO(), "PNG")
    rows = [ROWS[name] | {"image": {"bytes": png.getvalue(), "path": None} if has else None} for has in pictures]
    path.parent.mkdir(exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def spelled(text):
    return Reply([0] * len(text), list(range(len(text))), None, list(text))


@pytest.fixture
def scripted(monkeypatch):
    """Makes every reasoner give these replies in turn, and returns the list of what it was asked."""

    def script(*replies):
        questions, waiting = [], iter(replies)
        monkeypatch.setattr(
            Reasoner, "ask", lambda _, seen, text, **o: questions.append(text) or spelled(next(waiting))
        )
        return questions

    return script


@pytest.mark.parametrize("name", DATASETS)
def test_each_benchmarks_columns_give_the_same_problem(name, tmp_path):
    first, second = read_dataset(DATASETS[name], [write_dataset(tmp_path / "test.parquet", name, [True, False])])
    assert (first.problem.text, first.problem.answer) == ("Look.\nWhich?\nA. None\nB. a red cat\nC. 2", "B")
    assert (first.picture[:4], second.picture) == (b"\x89PNG", None)


def test_an_index_may_be_saved_with_a_decimal_point(tmp_path):
    (file := tmp_path / "test.jsonl").write_text(json.dumps(ROWS["scienceqa"] | {"image": None, "answer": 1.0}))
    assert [item.problem.answer for item in read_dataset(DATASETS["scienceqa"], [file])] == ["B"]


def test_bad_rows_are_named(tmp_path):
    for row, message in [
        (ROWS["m3cot"] | {"image": None, "answer": "D"}, "line 1 has the answer 'D'"),
        (ROWS["m3cot"] | {"image": None, "choices": "a, b"}, "no list under 'choices'"),
        (ROWS["m3cot"], "no column 'image'"),
    ]:
        (file := tmp_path / "test.jsonl").write_text(json.dumps(row))
        with pytest.raises(IVCoTError, match=message):
            list(read_dataset(DATASETS["m3cot"], [file]))
    with pytest.raises(IVCoTError, match="not a Parquet file"):
        list(read_dataset(DATASETS["m3cot"], [file.rename(tmp_path / "test.parquet")]))


@pytest.mark.parametrize(
    ("marked", "letter"),
    [
        ("Not (A). Answer: ^B", "B"),
        ("So the correct answer is (^C) 2.", "C"),
        ("The answer is option ^B, a cat.", "B"),
        ("<think>(A) or (C)?</think> ^A. None", "A"),
        ("\\boxed{^B}", "B"),
        ("^b", "B"),
        ("Answer: ^A red cat.", "B"),
        ("It is not (A), which leaves ^C.", "C"),
        ("The answer is ^A since (B) purrs.", "A"),
        ("Option ^A is correct.", "A"),
        ("The correct option is ^B. a red cat", "B"),
        ("A Siamese is shown, so it is (^B).", "B"),
        ("A. None: no. B. a cat: yes. So it is (^B).", "B"),
        ("<think>Option (A) is wrong, and option", None),
        ("A cat sleeps here.", None),
        ("Answer: E", None),
        ("", None),
    ],
)
def test_reading_the_letter_and_the_step_that_committed_it(marked, letter):
    """^ stands before the character that gives the answer. Each character is committed at a step of its own."""
    assert read_choice(spelled(marked.replace("^", "")), CHOICES) == (letter and (letter, marked.index("^")))


@pytest.mark.parametrize(
    ("method", "second_pass", "replies"),
    [("ccot", False, ["graph", "B"]), ("ddcot", False, ["parts", "sights", "B"]), ("margin", True, ["musings", "B"])],
)
def test_each_pass_sees_the_earlier_ones(open_reasoner, circles, scripted, method, second_pass, replies):
    questions, problem = scripted(*replies), DATASETS["m3cot"].read("", ROWS["m3cot"])
    result = attempt(open_reasoner, circles[1], problem, method, 8, 4, second_pass)
    assert (result.correct, result.replies, questions[-1].endswith(DIRECTLY)) == (True, replies, True)
    assert all(problem.text in q and all(r in q for r in replies[:n]) for n, q in enumerate(questions))


def test_unreadable_replies_count_and_a_run_resumes(open_folder, scripted, tmp_path, capsys, monkeypatch):
    data = write_dataset(tmp_path / "test.parquet", "m3cot", [True, False, True, True, True])
    command = ["answers", "m3cot", "--data", data, "--model", open_folder, "--out", tmp_path / "out"]
    command = [*map(str, command), "--methods", "confidence+psp", "--grid", "16/8"]
    scripted("Answer: B", "Who knows?")
    main([*command, "--limit", "2"])
    with (tmp_path / "out" / "confidence+psp-16-8.jsonl").open("a") as log:
        log.write('{"letter": "A", "corr')
    questions = scripted("So. Answer: A", "B")
    monkeypatch.setenv("IVCOT_DTYPE", "bfloat16")  # a run keeps its precision when the default changes
    main(command)
    printed = capsys.readouterr().out
    assert len(questions) == 2
    assert "4 questions, leaving out 1 with no picture" in printed
    assert "| confidence+psp | 16/8 | 0.500 (0.15 to 0.85) | 1 of 4 | 7.7 |" in printed
    with pytest.raises(SystemExit, match="was answered with second_pass False"):
        main([*command, "--second-pass"])
    with pytest.raises(SystemExit, match="There is no method psp"):
        main([*command, "--methods", "psp"])


def test_a_row_that_cannot_be_asked_is_counted_and_the_miniature_claims_no_folder(open_folder, tmp_path, capsys):
    Image.new("RGB", (8, 8)).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_text("no picture")
    rows = [ROWS["m3cot"] | {"image": "bad.png"}, ROWS["m3cot"] | {"image": "good.png", "context": "?!" * 2000}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ["answers", "m3cot", "--data", str(tmp_path / "rows.jsonl"), "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="miniature cannot read"):
        main(command)
    main([*command, "--model", str(open_folder), "--methods", "margin", "--grid", "4/2"])
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("picture is damaged", "at most 2,048 tokens", "| 2 of 2 |"))


def test_table_1s_methods_run_on_a_downloaded_split(open_folder, hub, tmp_path, capsys):
    for split in ("dev", "test"):
        write_dataset(tmp_path / "data" / f"{split}-00000-of-00001.parquet", "mmbench", [True])
    hub.publish(DATASETS["mmbench"].hub_id, tmp_path)
    flags = ["--model", open_folder, "--out", tmp_path / "out", "--models-dir", tmp_path / "models"]
    main(["answers", "mmbench", *map(str, flags), "--grid", "4/2", "8/2"])
    assert capsys.readouterr().out.count(" of 1 |") == 14
    assert [name for _, name, _ in hub.downloads] == ["data/dev-00000-of-00001.parquet"]


def test_the_miniatures_measurements_run(tmp_path, capsys):
    main(["psp-vrg", "--questions", "3", "--size", "16/4", "--figure", str(tmp_path / "figure.png")])
    main(["sights", "--questions", "1"])
    main(["pick-best", "--batches", "1"])
    printed = capsys.readouterr().out
    assert all(row in printed for row in ("| confidence+psp+vrg |", "| all answers |", "| all | 3 |"))
    assert Image.open(tmp_path / "figure.png").format == "PNG"


def test_a_reply_that_fills_its_length_still_gives_its_opening_letter():
    reply = Reply([0, 0], [3, 1], None, ["B.", " a red cup which"], cut_off=True)
    assert read_choice(reply, {"A": "a cat", "B": "a red cup"}) == ("B", 3)
