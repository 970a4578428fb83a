import pytest

SIW_MV2 = """Makeup_Cosmetic Makeup_Impersonation Makeup_Obfuscation Mannequin Silicone Print Replay Partial_Eye
Partial_FunnyeyeGlasses Partial_PaperGlasses Partial_Mouth Mask_HalfMask Mask_PaperMask Mask_TransparentMask"""


def test_siw_mv2_directories_give_fourteen_attack_types(create_files, read_entries):
    root = create_files(["Live/Live_168.mov", *(f"Spoof/{kind}/Mask_Half_13.mov" for kind in SIW_MV2.split())])
    assert set(read_entries(root, ["label", "subject"])[1].values()) == {"live -", "spoof -"}
    attacks = set(read_entries(root, ["attack"])[1].values()) - {"-"}
    assert len(attacks) == 14
    assert {"print", "replay", "silicone", "mask-half-mask"} <= attacks


@pytest.mark.parametrize(
    "files",
    [
        {"training_real/a.jpg": "live - - train", "training_fake/a.jpg": "spoof - - train"},
        {
            "real_and_fake/TestReal/a.jpg": "live - - test",
            "real_and_fake/not-live images/a.jpg": "spoof - - -",
            "a.jpg": "- - - -",
        },
        {"True/a.jpg": "live - - -", "Fake/a.jpg": "spoof - - -"},
        {"trainrealfaces/a.jpg": "live - - train", "fakeimg1.jpg": "spoof - - -", "surreal/a.jpg": "- - surreal -"},
        {"real/a.jpg": "live - - -", "paper/a.jpg": "spoof paper - -", "printouts/a.jpg": "spoof print - -"},
        {"spoof/phone/a.jpg": "spoof phone - -", "spoof/cut-out/a.jpg": "spoof cutout - -", "tv/a.jpg": "- - tv -"},
        {"paper/a.jpg": "- - paper -", "makeup/a.jpg": "- - makeup -"},
        {"True/a.jpg": "- - True -", "False/a.jpg": "- - False -"},
        {"office real/ana/a.jpg": "live - ana -", "office print attacks/a.jpg": "spoof print - -"},
        {"real_01.jpg": "live - - -", "fake_01.jpg": "spoof - - -", "print_01.jpg": "spoof print - -"},
        {"id3_real_desk.jpg": "live - id3 -", "id3_spoof_desk.jpg": "spoof - id3 -", "Screen Shot 1.png": "- - - -"},
        {"real_madrid/a.jpg": "- - real_madrid -", "holiday/fake tan.jpg": "- - holiday -"},
        {"anti_spoofing/a.jpg": "- - anti_spoofing -", "live/images/fake_1.jpg": "live - - -"},
        {"live/color/a.jpg": "live - - -", "live/depth/a.jpg": "it is another sensor's copy of a color image"},
    ],
)
def test_plain_format_parses_free_form_names(files, create_files, read_entries):
    assert read_entries(create_files(files)) == ("plain", files)


def test_true_false_directories_use_live_label(create_files, read_entries):
    _, labels = read_entries(create_files(["False/a.jpg", "True/a.jpg"]), ["label"], live_label="false")
    assert list(labels.values()) == ["live", "spoof"]


FIELDS = ("domain", "label", "attack", "subject", "split", "video")


def test_plain_format_reads_keywords_at_any_depth(create_files, read_entries):
    files = {
        "live/a.jpg": "- live - - - -",
        "Bona Fide/ana/a.JPG": "- live - ana - -",
        "live/ana/clip/1.png": "- live - ana - live/ana/clip",
        "live/mask/a.jpg": "- live - - - -",
        "FAKE/Prints/李/a.mov": "- spoof print 李 - FAKE/Prints/李/a.mov",
        "screen/bo/a.jpg": "- spoof screen bo - -",
        "Train/attack/bo/replay/a.jpg": "- spoof replay bo train -",
        "real/val/a.jpg": "- live - - dev -",
        "kiosk/test/spoof/01/a.jpg": "kiosk spoof - 01 test -",
        "subject_07/live/a.jpg": "- live - subject_07 - -",
        "loose.jpg": "- - - - - -",
        "live/fake/a.jpg": "its directory names contain both live and spoof",
    }
    assert read_entries(create_files([*files, "live/._a.jpg", "live/Thumbs.db", "__MACOSX/live/a.jpg"]), FIELDS) == (
        "plain",
        files,
    )


def test_wrapper_directory_is_not_a_domain(create_files, read_entries):
    assert set(read_entries(create_files(["all/a/live/1.jpg", "all/b/live/1.jpg"]), ["domain"])[1].values()) == {
        "a",
        "b",
    }


def test_numeric_directories_require_live_label(create_files, read_entries):
    root = create_files(["0/a.jpg", "1/a.jpg"])
    assert list(read_entries(root, ["label"])[1].values()) == ["-", "-"]
    assert list(read_entries(root, ["label"], live_label="0")[1].values()) == ["live", "spoof"]
