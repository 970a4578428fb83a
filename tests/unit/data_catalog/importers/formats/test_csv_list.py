import pytest

from spooflens.core.utils.errors import SpooflensError


@pytest.mark.parametrize(
    "metadata",
    [
        "file_name,label,split\nlive/ana/a.jpg,live,train\nspoof/print/b.jpg,spoof,test\n",
        "file_name,label,split\nlive/ana/a.jpg,0,train\nspoof/print/b.jpg,1,test_unseen\n",
        "file_name,split\nlive/ana/a.jpg,train\nspoof/print/b.jpg,test\n",
    ],
)
def test_metadata_is_merged_with_class_directories(metadata, create_files, read_entries):
    expected = {
        "live/ana/a.jpg": "live - ana train",
        "spoof/print/b.jpg": "spoof print - test",
        "live/unlisted.jpg": "live - - -",
    }
    assert read_entries(create_files(expected, {"metadata.csv": metadata})) == ("csv", expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.csv", "image_name,target\na.jpg,real\nb.jpg,fake"),
        ("train/metadata.csv", "file_name,is_spoof\na.jpg,0\nb.jpg,TRUE"),
        ("metadata.csv", "file_name,liveness\ntrain/a.jpg,real\ntrain/b.jpg,fake"),
    ],
)
def test_csv_accepts_column_aliases(name, text, create_files, read_entries):
    files = {"train/a.jpg": "live - - train", "train/b.jpg": "spoof - - train"}
    assert read_entries(create_files(files, {name: text})) == ("csv", files)


def test_hugging_face_metadata_uses_card_class_names(create_files, read_entries):
    card = "---\ndataset_info:\n  features:\n  - name: label\n    dtype: {class_label: {names: {'0': real, '1': fake}}}"
    texts = {
        "train/metadata.csv": "file_name,label\na.jpg,real\n",
        "test/metadata.jsonl": '{"file_name": "a.jpg", "label": 1, "tags": ["x"]}\n',
        "README.md": card + "\n---\n# Faces: a set: of ours\n",
    }
    files = {"train/a.jpg": "live - - train", "test/a.jpg": "spoof - - test"}
    assert read_entries(create_files(files, texts)) == ("csv", files)


def test_csv_paths_ignore_case_and_unicode_form(create_files, read_entries):
    root = create_files(["pics/\u00e4.jpg"], {"LIST.CSV": "PATH,LABEL\nPICS/A\u0308.JPG,LIVE\n"})
    assert read_entries(root, ["label"]) == ("csv", {"pics/\u00e4.jpg": "live"})


@pytest.mark.parametrize(
    "text",
    [
        "path,label,attack,subject,split\npics/a.jpg,live,,007,train\npics/b.jpg,spoof,print,008,test\n",
        "\ufeffMy list;;;;\r\nFile name;LABEL;Attack type;Subject;Split\r\n"
        "pics\\a.jpg; Real ;none;007;Training\r\n;;;;\r\npics\\b.jpg;Fake;Print;008;TEST\r\n",
        "path|label|attack|subject|split\r\npics/a.jpg|LIVE||007|train\n  \rpics/b.jpg|spoof|print|008|test\r\n",
        "split\tsubject\tlabel\tpath\ntrain\t007\tbona fide\tpics/a.jpg\ntest\t008\tprint\tpics/b.jpg\n",
    ],
)
def test_csv_accepts_spreadsheet_dialects(text, create_files, read_entries):
    root = create_files(["pics/a.jpg", "pics/b.jpg"], {"list [1].csv": text})
    expected = ("csv", {"pics/a.jpg": "live - 007 train", "pics/b.jpg": "spoof print 008 test"})
    assert read_entries(root / "list [1].csv") == read_entries(root) == expected


def test_numeric_csv_labels_require_live_label(create_files, read_entries):
    path = create_files(texts={"list.csv": "path,label\na.jpg,0\nb.jpg,1.0\n"}) / "list.csv"
    with pytest.raises(SpooflensError, match=r"row 1.*`live_label`"):
        read_entries(path)
    with pytest.raises(SpooflensError, match=r"no row .* has the label '2'"):
        read_entries(path, live_label="2")
    assert list(read_entries(path, ["label"], live_label="0")[1].values()) == ["live", "spoof"]
    assert list(read_entries(path, ["label"], live_label="1")[1].values()) == ["spoof", "live"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,live\nb.jpg,spoof\n", "needs a header"),
        ("path,label\na.jpg,live\na.jpg,spoof\n", "listed twice, with different labels"),
        ("path,label,video\na.jpg,live,1\nb.jpg,spoof,1\n", "give each its own id"),
        pytest.param("path,label\n" + ",\n" * 25_000 + "a,b.jpg,live\n", "as many cells|unequal", id="late surplus"),
        ("path,split\na.jpg,fold3\n", "write train, dev or test"),
        ("path,box_x\na.jpg,3\n", "must all be numbers"),
        ("path;box_x;box_y;box_width;box_height\na.jpg;3;3;1.200;900\n", "1.200 could be a fraction"),
        ("path,label,Label\na.jpg,live,spoof\n", "two columns named label"),
    ],
)
def test_invalid_csv_error_names_cause(text, cause, create_files, read_entries):
    with pytest.raises(SpooflensError, match=cause):
        read_entries(create_files(texts={"list.csv": text}) / "list.csv")
