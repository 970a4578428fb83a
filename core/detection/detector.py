"""The face detector interface."""

from abc import ABC, abstractmethod
from functools import cache
from pkgutil import resolve_name

from PIL import Image

from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import CropSpec

DEFAULT_DETECTOR = "spooflens.core.detection.mtcnn:Mtcnn"
ROTATIONS = (90, 270, 180)
# Other detectors' boxes range from the inner face to the whole head with a margin.
MIN_BOX_IOU, MIN_BOX_COVERAGE = 0.15, 0.6
CONTEXT_MARGIN, CONTEXT_SIDE = 2, 192  # of the region around a box that is searched: in box sizes, and in pixels


class Detector(ABC):
    """Base class of face detectors. A subclass sets `name` and implements `detect`.

    One instance is shared between threads. Images are RGB, with their EXIF orientation applied.
    """

    name: str
    """Part of the file names of stored crops, so change it whenever the boxes change."""

    @abstractmethod
    def detect(self, image: Image.Image) -> list[Box]:
        """Detect the upright faces in an image.

        Args:
            image: The RGB image.

        Returns:
            The face boxes in pixels of `image`, largest first.
        """

    def detect_with_rotation(self, image: Image.Image) -> tuple[int, list[Box]]:
        """Detect faces in an image that may be rotated by a multiple of 90 degrees.

        Args:
            image: The RGB image.

        Returns:
            The counterclockwise rotation in degrees that sets the faces upright, and their boxes in the rotated image.
        """
        detections = (
            (rotation_degrees, self.detect(image.rotate(rotation_degrees, expand=True)))
            for rotation_degrees in (0, *ROTATIONS)
        )
        return next((detection for detection in detections if detection[1]), (0, []))

    def verify_box(self, image: Image.Image, box: Box) -> int | None:
        """Check that a box from another detector holds a face.

        Args:
            image: The image that `box` refers to.
            box: The supposed face.

        Returns:
            The counterclockwise rotation in degrees that sets the face upright, or None if there is no face.
        """
        region = CropSpec(CONTEXT_MARGIN, "wide").compute_region(box, image.size)
        scale = CONTEXT_SIDE / max(region.width, region.height)
        context_size = max(round(region.width * scale), 1), max(round(region.height * scale), 1)
        context = image.resize(context_size, Image.Resampling.BILINEAR, region.corners)
        box_in_context = box._replace(x=box.x - region.x, y=box.y - region.y).scale(scale)
        # The context finds faces that are too small for a search of the whole image.
        for searched_image, searched_box in ((context, box_in_context), (image, box)):
            rotation_degrees, faces = self.detect_with_rotation(searched_image)
            if any(_is_same_face(face, searched_box.rotate(rotation_degrees, searched_image.size)) for face in faces):
                return rotation_degrees
        return None

    def track(self, image: Image.Image, previous_boxes: list[Box]) -> list[Box]:
        """Detect the faces in a video frame, given those of a recent frame. An override may miss a new face.

        Args:
            image: The frame.
            previous_boxes: The faces in the recent frame.

        Returns:
            The face boxes, largest first.
        """
        return self.detect(image)


def _is_same_face(first: Box, second: Box) -> bool:
    is_nested = first.compute_intersection_area(second) >= MIN_BOX_COVERAGE * min(first.area, second.area)
    return is_nested and first.compute_iou(second) >= MIN_BOX_IOU


@cache
def get_default_detector() -> Detector:
    """Return the process-wide instance of `DEFAULT_DETECTOR`."""
    return resolve_name(DEFAULT_DETECTOR)()


def detect_faces(image: Image.Image) -> list[Box]:
    """Return the face boxes that the default detector finds in `image`, largest first."""
    return get_default_detector().detect(image)
