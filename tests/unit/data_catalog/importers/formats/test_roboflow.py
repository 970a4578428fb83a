import json

import pytest

COCO = {
    "categories": [{"id": 0, "name": "faces"}, {"id": 1, "name": "fake"}, {"id": 2, "name": "real"}],
    "images": [{"id": 0, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 0, "category_id": 2, "bbox": [1, 2, 30.2, 40]}],
}


@pytest.mark.parametrize(
    ("name", "text", "has_box"),
    [
        ("_annotations.coco.json", json.dumps(COCO), True),
        ("_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,fake,0,0,2,2\na.jpg,real,1,2,31,42\n", True),
        ("_classes.csv", "filename, fake, real\na.jpg, 0, 1\n", False),
        ("_classes.csv", "real;Filename;fake\r\n1.0;a.jpg;0.0\r\n", False),
    ],
)
def test_roboflow_annotations_give_label_split_and_box(name, text, has_box, create_files, read_entries):
    box = "Box(x=1, y=2, width=30, height=40)" if has_box else "-"
    root = create_files(["valid/a.jpg"], {f"valid/{name}": text})
    assert read_entries(root, ["label", "split", "box"]) == ("roboflow", {"valid/a.jpg": f"live dev {box}"})
