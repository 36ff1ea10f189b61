"""Which caption goes with which picture, in every layout. Each picture's bytes are its own caption."""

import json
import tarfile
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from training_kit import write_tar

from ivcot_core import IVCoTError
from ivcot_core.loading.sources import Store
from train.data.public import ECHO_PARTS, PUBLIC_SETS
from train.data.samples import Sample, Share
from train.data.sources import list_sources, read_samples
from train.data.tables import read_prompt_list


def everything(*sources, limit=None, seed=0, column=None, store=None):
    listings = list_sources(list(map(str, sources)), store or Store.at(None), ignored=Store.at("nowhere").folders[0])
    return list(read_samples(listings, column, limit, seed))


def read(*sources, **options):
    items = everything(*sources, **options)
    samples = [item for item in items if isinstance(item, Sample)]
    assert all(sample.picture.read().decode() == sample.caption for sample in samples)
    assert len({sample.name for sample in samples}) == len(samples)
    return samples, {item.name: item.reason for item in items if not isinstance(item, Sample)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.fixture
def public(tmp_path):
    """Six pairs in each of the three published layouts, with the names repeating as they do there."""
    blip, share, echo = folders = [tmp_path / name for name in PUBLIC_SETS]
    for part in ("dalle3", "object_1"):
        write_tar(
            blip / f"{part}.tar", {f"{n:05}.{s}": f"{part} {n}".encode() for n in range(3) for s in ("jpg", "txt")}
        )
    for part in range(2):
        members = {f"image/{n}.png": f"share {n}".encode() for n in range(part, 6, 2)}
        write_tar(share / f"text_to_image_part_{part}.tar", members)
    write_tar(share / "text_and_image_to_image_part_0.tar", {"image/0.png": b"an edit"})
    records = [{"input_prompt": f"share {n}", "output_image": f"image/{n}.png"} for n in range(6)]
    write(share, {"text_to_image.json": json.dumps(records, indent=1)})
    for (index, part), prefix in zip(ECHO_PARTS.items(), ("", "images/"), strict=True):
        write_tar(
            echo / part / "images/0-5000.tar.gz", {f"{prefix}{n:05}.jpg": f"{part} {n}".encode() for n in (2, 0, 1)}
        )
        lines = [
            {"instruction": f"{part} {n}", "output_image": f"/Echo-4o-Image/{part}/images/{n:05}.jpg"} for n in range(3)
        ]
        write(echo, {f"{part}/{index}": "\n".join(map(json.dumps, lines))})
    write_tar(echo / "Multi-Reference-Image/images/0-5000.tar.gz", {"00000.jpg": b"needs input pictures"})
    return folders


def test_the_three_public_layouts(public, tmp_path):
    for sources, count in [*(([folder], 6) for folder in public), (public, 18), ([tmp_path], 18)]:
        samples, skipped = read(*sources)
        assert (len(samples), skipped) == (count, {})
    assert len(read(public[2] / "Surrel-Fantasy-Image")[0]) == 3


def test_the_public_sets_download_by_name_and_then_work_offline(public, hub, tmp_path):
    for folder, listed in zip(public, PUBLIC_SETS.values(), strict=True):
        hub.publish(listed.hub_id, folder)
    store = Store([tmp_path / "downloads"])
    assert len(read("paper", store=store)[0]) == 18
    assert not [name for _, name, _ in hub.downloads if "text_and_image" in name or "Multi" in name]
    hub.server_close()
    assert len(read("Yejy53/Echo-4o-Image", "blip3o-60k", store=store)[0]) == 12


def test_a_limit_takes_sources_whole_and_then_a_seeded_draw(public):
    def captions(seed):
        return [sample.caption for sample in read(*public, limit=15, seed=seed)[0]]

    assert len(captions(1)) == 15
    assert captions(1) == captions(1) != captions(2)
    assert captions(1)[:12] == captions(2)[:12]


def read_in_shares(folder, processes, limit):
    """As threads that gather as processes do."""
    listings, lists, barrier = list_sources([str(folder)], Store.at(None), folder / "out"), {}, Barrier(processes)

    def read_share(rank):
        def gather(own):
            lists[rank] = own
            barrier.wait(30)
            joined = [item for part in lists.values() for item in part]
            barrier.wait(30)
            return joined

        return list(read_samples(listings, None, limit, 0, Share(rank, processes, gather)))

    with ThreadPoolExecutor(processes) as threads:
        items = [item for part in threads.map(read_share, range(processes)) for item in part]
    return [sorted(item.name for item in items if isinstance(item, Sample) == kept) for kept in (True, False)]


@pytest.mark.parametrize("limit", [None, 4])
def test_each_of_echos_archives_is_read_once_by_any_number_of_processes(public, monkeypatch, limit):
    alone, opened, open_tar = read_in_shares(public[2], 1, limit), [], tarfile.open
    monkeypatch.setattr(tarfile, "open", lambda path: opened.append(path) or open_tar(path))
    assert read_in_shares(public[2], 3, limit) == alone
    assert (len(alone[0]), alone[1], list(Counter(opened).values())) == (limit or 6, [], [1, 1])


@pytest.mark.parametrize("processes", [1, 2])
def test_a_draw_from_part_of_echo_is_still_full(public, processes):
    (public[2] / "Surrel-Fantasy-Image/images/0-5000.tar.gz").unlink()
    kept, skipped = read_in_shares(public[2], processes, 3)
    assert (len(set(kept)), len(kept), skipped) == (3, 3, [f"conflict.jsonl: {n:05}.jpg" for n in range(3)])


def test_the_draw_of_the_first_release_can_be_repeated(public):
    listings = list_sources([str(public[2])], Store.at(None), public[2] / "out")
    drawn = sorted(sample.caption for sample in read_samples(listings, None, 3, 42, echo_by_index=False))
    assert drawn == ["Instruction-Following-Image 0", "Surrel-Fantasy-Image 1", "Surrel-Fantasy-Image 2"]


def test_a_missing_archive_is_reported_by_its_pictures(public):
    (public[1] / "text_to_image_part_1.tar").unlink()
    samples, skipped = read(public[1])
    assert (len(samples), skipped) == (3, {f"text_to_image.json: {n}.png": "no picture" for n in (1, 3, 5)})


@given(st.sampled_from(["a.tar", "a.tar.gz"]), st.floats(0, 0.6))
def test_a_truncated_archive_is_an_error(tmp_path_factory, name, share):
    members = {f"{n}.{suffix}": str(n).encode() for n in range(20) for suffix in ("jpg", "txt")}
    path = write_tar(tmp_path_factory.mktemp("cut") / name, members)
    size = int(path.stat().st_size * share)
    path.write_bytes(path.read_bytes()[: size - size % 512 if size % 2 else size])
    with pytest.raises(IVCoTError, match="cut short or damaged"):
        read(path)


@given(
    st.sampled_from(["a.tar", "a.tar.gz"]),
    st.permutations([(n, s) for n in "ab" for s in ("jpg", "txt", "sketch.png")]),
)
def test_a_tars_members_may_come_in_any_order(tmp_path_factory, name, order):
    path = write_tar(tmp_path_factory.mktemp("tar") / name, {f"./set/{n}.{suffix}": n.encode() for n, suffix in order})
    assert sorted((sample.caption, sample.sketch.read()) for sample in read(path)[0]) == [("a", b"a"), ("b", b"b")]


def test_a_folder_as_people_keep_it(tmp_path):
    files = {
        "IMG.JPG": "one\ntwo",
        "img.TXT": b"\xef\xbb\xbfone\r\ntwo",
        "sub/v1.2 é.webp": "{café}",
        "sub/v1.2 e\u0301.txt": "{café}",
        "lonely.png": "",
        "orphan.txt": "",
        "latin.png": "",
        "latin.txt": b"caf\xe9",
    }
    system = dict.fromkeys([".DS_Store", "Thumbs.db", "._IMG.JPG", "__MACOSX/a.jpg", ".git/a.png"], "")
    folder = write(tmp_path / "set", files | system)
    (folder / "sub" / "loop").symlink_to(folder)
    samples, skipped = read(folder)
    assert [sample.name for sample in samples] == ["set/IMG.JPG", "set/sub/v1.2 é.webp"]
    assert skipped == {
        "set/lonely.png": "no caption",
        "set/orphan.txt": "no picture",
        "set/latin.png": "unreadable caption",
    }


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("metadata.csv", 'file_name,text\na.png,"red, round; big"\nsub/b.png,blue\n'),
        (
            "Metadata.CSV",
            '\ufeffMy set\r\n\r\nFile Name; Caption\r\na.png;"red, round; big"\r\n;\r\nsub\\B.PNG; blue \r\n',
        ),
        ("metadata.csv", "prompt\tfile_name\nred, round; big\t./a.png\nblue\tsub/b.png"),
        (
            "metadata.jsonl",
            '{"file_name":"a.png","text":"red, round; big"}\r\n\r\n{"file_name":"sub/b.png","Text":"blue"}',
        ),
    ],
)
def test_metadata_files_as_people_save_them(tmp_path, name, table):
    samples, skipped = read(
        write(tmp_path, {"train/a.png": "red, round; big", "train/sub/b.png": "blue", f"train/{name}": table})
    )
    assert (len(samples), skipped) == (2, {})


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("metadata.csv", "file_name,text\na.png,red, round\n", "line 2 has more cells"),
        ("metadata.csv", 'file_name,text\na.png,"red\nb.png,blue\n', "quotation mark"),
        ("metadata.csv", "file_name,text,caption\na.png,x,y\n", "--caption-column"),
        ("metadata.csv", "picture,words\na.png,x\n", "no header with a file_name"),
        ("metadata.jsonl", '{"file_name": "a.png", "text": "x"}\n{oops', "line 2 is not a JSON object"),
        ("metadata.jsonl", '{"file_name": "a.png", "words": "x"}', "--caption-column"),
    ],
)
def test_an_ambiguous_metadata_file_names_the_place(tmp_path, name, table, message):
    with pytest.raises(IVCoTError, match=message):
        read(write(tmp_path, {"a.png": "x", name: table}))


def test_metadata_chooses_its_column_and_sketch_and_stays_in_its_folder(tmp_path):
    table = "file_name,text,caption,sketch_file_name\na.png,x,y,lines/a.png\n../outside.png,z,z,\n"
    write(tmp_path, {"set/a.png": "y", "set/lines/a.png": "lines", "set/metadata.csv": table, "outside.png": "z"})
    (sample,), skipped = read(tmp_path / "set", column="Caption")
    assert (sample.sketch.read(), skipped) == (b"lines", {"outside.png": "no picture"})


def test_data_beside_a_public_sets_files_is_read_too(public):
    for archive in list(public[0].iterdir()):
        archive.rename(public[1] / archive.name)
    write(public[2], {"mine/a.png": "mine", "mine/a.txt": "mine"})
    assert [len(read(folder)[0]) for folder in public[1:]] == [12, 7]


def test_a_caption_that_two_pictures_could_take_is_given_to_neither(tmp_path):
    samples, skipped = read(write(tmp_path / "set", {"1.jpg": "a", "1.png": "b", "1.txt": "a"}))
    assert (samples, set(skipped.values())) == ([], {"ambiguous caption"})
    with pytest.raises(IVCoTError, match=r"two files named 1\.jpg"):
        read(write_tar(tmp_path / "joined.tar", {"1.jpg": b"a", "1.txt": b"a", "./1.jpg": b"b"}))


def test_overlapping_sources_are_refused(public, tmp_path):
    with pytest.raises(IVCoTError, match="count twice"):
        read(tmp_path, public[0])


def test_zip_xz_and_parquet_files_are_read_in_a_folder_and_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        table = {"in/metadata.csv": "file_name,text\n2.png,two", "in/2.png": "two"}
        for name, content in {"1.png": "one", "1.txt": "one", "__MACOSX/._1.png": "", **table}.items():
            archive.writestr(name, content)
    write_tar(tmp_path / "b.tar.xz", {"3.jpg": b"three", "3.txt": b"three"})
    rows = [{"image": {"bytes": b"four", "path": None}, "sketch": b"lines", "text": "four"}]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "c.parquet")
    write(tmp_path, {"d/5.png": "five"})
    parquet.write_table(pyarrow.table({"file_name": ["5.png"], "text": ["five"]}), tmp_path / "d/metadata.parquet")
    for sources in ([tmp_path], sorted(tmp_path.iterdir())):
        samples, skipped = read(*sources)
        assert (sorted(sample.caption for sample in samples), skipped) == (["five", "four", "one", "three", "two"], {})
        assert [sample.sketch.read() for sample in samples if sample.sketch] == [b"lines"]
    for name in ("a.zip", "b.tar.xz", "c.parquet"):
        (path := tmp_path / name).write_bytes(path.read_bytes()[:80])
        with pytest.raises(IVCoTError, match="cut short"):
            read(path)


def test_captions_as_other_trainers_name_them(tmp_path):
    files = {"a.png": "a", "a.caption": "a", "b.png": "b", "b.png.txt": "b", "b.jpg": "c", "b.jpg.CAPTION": "c"}
    samples, skipped = read(write(tmp_path, files))
    assert (len(samples), skipped) == (3, {})


def test_all_that_is_left_out_is_named(tmp_path):
    folder = write(tmp_path / "set", {"a.rar": "", "b.psd": ""})
    for name in ("more", "more.tar"):
        (folder / name).symlink_to(tmp_path / "unplugged")
    parquet.write_table(pyarrow.table({"url": ["x"], "caption": ["y"]}), folder / "urls.parquet")
    with tarfile.open(write_tar(folder / "c.tar", {"1.json": b"{}"}), "a") as archive:
        archive.add(folder / "more", "link")
    named = {"a.rar", "b.psd", "more", "more.tar", "urls.parquet", "c.tar/1.json", "c.tar/link"}
    assert read(folder)[1].keys() == {f"set/{name}" for name in named}


def test_empty_rows_and_old_line_ends(tmp_path):
    folder = write(tmp_path / "set", {"a.png": "a", "b.png": "one\ntwo", "b.txt": "one\rtwo"})
    rows = {"file_name": ["a.png", None, None], "text": ["a", None, "a title"]}
    parquet.write_table(pyarrow.table(rows), folder / "metadata.parquet")
    samples, skipped = read(folder)
    assert (len(samples), skipped) == (2, {"set/metadata.parquet, row 3": "no picture"})


def test_a_public_sets_record_without_a_caption_stops_nothing(public):
    records = json.loads((index := public[1] / "text_to_image.json").read_text())
    records[0]["input_prompt"] = None
    index.write_text(json.dumps(records))
    assert sorted(sample.caption for sample in everything(public[1])) == ["", *(f"share {n}" for n in range(1, 6))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffred, round\r\n\r\nblue "),
        ("a.CSV", 'Prompt\n"red, round"\nblue\n'),
        ("a.tsv", "Prompt\tCategory\nred, round\tA\nblue\tB\n\t\n"),
        ("a.jsonl", '{"prompt": "red, round"}\n{"Prompt": "blue"}'),
    ],
)
def test_lists_of_prompts_as_people_keep_them(tmp_path, name, content):
    assert list(read_prompt_list(write(tmp_path, {name: content}) / name).values()) == ["red, round", "blue"]


def test_a_row_has_any_number_of_captions_and_a_limit_counts_each(tmp_path):
    rows = [{"file_name": f"{n}.png", "text": list("abcde")} for n in range(20)]
    rows += [{"file_name": "20.png"}, {"file_name": "21.png", "text": None}, {"file_name": "22.png", "text": []}]
    write(tmp_path, {f"{n}.png": "" for n in range(23)} | {"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    for limit, kept in ((None, 100), (10, 10)):
        items = everything(tmp_path, limit=limit)
        assert [item.reason for item in items if not isinstance(item, Sample)] == ["no caption"] * 3
        assert len(items) == kept + 3
