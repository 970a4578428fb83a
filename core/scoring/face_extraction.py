"""The single preprocessing path from a file to face crops: decode, rotate, remove borders, detect and crop."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, prod
from typing import IO

from PIL import Image

from spooflens.core.detection.detector import Detector, get_default_detector
from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import SQUARE_CROP, CropSpec
from spooflens.core.media.image_io import (
    HUGE_PIXELS,
    PIXEL_BUDGET,
    DecodedImage,
    count_pixels,
    read_image,
    read_regions,
)
from spooflens.core.media.image_quality import measure_motion
from spooflens.core.media.letterbox import BorderCrop, detect_border, detect_border_around
from spooflens.core.media.sources import MediaSource, open_source
from spooflens.core.media.video.face_tracking import DetectedFace, Track, build_tracks
from spooflens.core.media.video.frame_reader import is_video_file, read_frames
from spooflens.core.media.video.frame_sampling import AUTO_FRAME_COUNT, SAMPLE_INTERVAL, Frame
from spooflens.core.utils.errors import UnreadableFileError, UsageError
from spooflens.core.utils.limits import MAX_EXTRA_VIDEO_FACES
from spooflens.core.utils.parallel import map_with_prefetch

# Between two full detections the known faces are tracked, and a new face is missed.
SEARCH_EVERY_FRAMES, SEARCH_EVERY_SECONDS = 4, 0.75 * SAMPLE_INTERVAL
# A video frame is reduced for detection, as long as it and its faces retain these sizes.
MIN_REDUCED_SIDE, MIN_REDUCED_FACE_SIDE = 640, 120
DETECTION_SIDE = 1900
OVERSAMPLING = 2  # a crop from fewer pixels of a reduced copy would be blurred


@dataclass(frozen=True)
class ExtractedFaces:
    """The faces of one photo or video."""

    tracks: list[Track]
    """A photo's faces, largest first, or a video's in the order of `build_tracks`. Empty if there is no face."""
    decoded: DecodedImage
    """The photo, or the video frame with the largest face."""
    is_video: bool


def extract_faces(
    source: MediaSource,
    crop_specs: Sequence[CropSpec] = (SQUARE_CROP,),
    frame_count: int = AUTO_FRAME_COUNT,
    detector: Detector | None = None,
    box: Box | None = None,
    verify_box: bool = True,
) -> ExtractedFaces:
    """Detect and crop the faces in an image or video file.

    Args:
        source: The file.
        crop_specs: The crops to make of each face. A crop's pixels do not depend on the other specs.
        frame_count: The maximum number of video frames. With `AUTO_FRAME_COUNT`, it depends on the duration.
        detector: The face detector, or None for the default.
        box: The face to crop, in pixels of the upright image, instead of the detected ones.
        verify_box: Whether to return no faces if the detector finds none in `box`.

    Raises:
        UnreadableFileError: The file is unsupported, damaged or exceeds a limit.
        UsageError: `box` lies outside the image, or is given for a video.
    """
    with open_source(source) as file:
        if is_video_file(file):
            if box:
                raise UsageError("a box applies to one image, and this file is a video or an animation")
            return extract_faces_from_frames(read_frames(file, frame_count), crop_specs, detector)
        with PIXEL_BUDGET.acquire(count_pixels(file)):
            decoded = read_image(file, DETECTION_SIDE)
            return _extract_photo_faces(decoded, crop_specs, detector, box, file, verify_box)


def extract_faces_from_image(
    image: Image.Image,
    crop_specs: Sequence[CropSpec] = (SQUARE_CROP,),
    detector: Detector | None = None,
    box: Box | None = None,
) -> ExtractedFaces:
    """Like `extract_faces`, for an upright RGB image in memory, such as a webcam frame."""
    return _extract_photo_faces(DecodedImage(image, image.size), crop_specs, detector, box)


def extract_faces_from_frames(
    frames: Iterable[Frame], crop_specs: Sequence[CropSpec] = (SQUARE_CROP,), detector: Detector | None = None
) -> ExtractedFaces:
    """Like `extract_faces`, for decoded video frames in time order."""
    samples: list[list[DetectedFace]] = []
    preview: Image.Image | None = None
    extra_face_count = 0
    preview_face_area, tracker = -1, _FrameTracker(crop_specs, detector or get_default_detector())
    # The next frame is decoded meanwhile. One worker keeps the order.
    for frame, faces in map_with_prefetch(lambda frame: (frame, tracker.find_faces(frame)), frames, worker_count=1):
        samples.append(faces)
        extra_face_count += len(faces[1:])
        if extra_face_count > MAX_EXTRA_VIDEO_FACES:
            raise UnreadableFileError(
                f"the video's sampled frames have more than {MAX_EXTRA_VIDEO_FACES:,} faces beside the subject;"
                " shorten the video or crop it to the subject"
            )
        if (area := faces[0].box.area if faces else 0) > preview_face_area:
            preview, preview_face_area = frame.image, area
    if preview is None:
        raise UnreadableFileError("the video has no frames")
    return ExtractedFaces(build_tracks(samples), DecodedImage(preview, preview.size), is_video=True)


class _FrameTracker:
    """Finds the faces in consecutive frames, alternating between full detection and tracking."""

    def __init__(self, crop_specs: Sequence[CropSpec], detector: Detector) -> None:
        self._crop_specs, self._detector = crop_specs, detector
        self._faces: list[DetectedFace] = []
        self._previous_image: Image.Image | None = None
        self._rotation_degrees, self._tracked_frame_count, self._next_search_seconds = 0, 0, -inf

    def find_faces(self, frame: Frame) -> list[DetectedFace]:
        self._tracked_frame_count += 1
        border_crop = replace(detect_border(frame.image), rotation_degrees=self._rotation_degrees)
        if self._tracked_frame_count >= SEARCH_EVERY_FRAMES or frame.seconds >= self._next_search_seconds:
            min_face_side = min((min(face.box.width, face.box.height) for face in self._faces), default=0)
            reduction = min(max(border_crop.size) // MIN_REDUCED_SIDE, min_face_side // MIN_REDUCED_FACE_SIDE)
            border_crop, image, boxes = _detect_faces(
                frame.image, replace(border_crop, rotation_degrees=0), self._detector, reduction
            )
            self._rotation_degrees, self._tracked_frame_count, self._next_search_seconds = (
                border_crop.rotation_degrees,
                0,
                frame.seconds + SEARCH_EVERY_SECONDS,
            )
        else:
            image = border_crop.apply(frame.image)
            boxes = self._detector.track(image, [border_crop.to_cropped(face.box) for face in self._faces])
        crops = [{crop_spec: crop_spec.crop(image, box) for crop_spec in self._crop_specs} for box in boxes]
        self._faces = []
        for box, face_crops in zip(map(border_crop.to_original, boxes), crops, strict=True):
            motion = measure_motion(self._previous_image, frame.image, box)
            self._faces.append(DetectedFace(box, face_crops, frame.index, frame.seconds, border_crop, motion))
        self._previous_image = frame.image
        return self._faces


def derive_crop(crop: Crop, source_spec: CropSpec, crop_spec: CropSpec) -> Crop:
    """Approximate the crop of `crop_spec` from an existing square `crop`, which `source_spec` produced."""
    image = Image.fromarray(crop)
    if crop_spec.margin >= source_spec.margin and not crop_spec.uses_opencv_resize:
        return crop_spec.resize(image)
    side = round(source_spec.size / max(source_spec.margin, 1))
    centered_box = Box((source_spec.size - side) // 2, (source_spec.size - side) // 2, side, side)
    return crop_spec.crop(image, next(iter(get_default_detector().detect(image)), centered_box))


def _detect_faces(
    image: Image.Image, border_crop: BorderCrop, detector: Detector, reduction: int = 1
) -> tuple[BorderCrop, Image.Image, list[Box]]:
    """Return the border crop with its rotation, the upright image and its faces. A reduced copy is searched first."""
    trimmed = border_crop.apply(image)
    rotation_degrees, boxes = detector.detect_with_rotation(trimmed.reduce(reduction)) if reduction > 1 else (0, [])
    if not boxes:
        reduction, (rotation_degrees, boxes) = 1, detector.detect_with_rotation(trimmed)
    upright = trimmed.rotate(rotation_degrees, expand=True) if rotation_degrees else trimmed
    return (
        replace(border_crop, rotation_degrees=rotation_degrees),
        upright,
        [box.scale(reduction).clip(upright.size) for box in boxes],
    )


def _extract_photo_faces(
    decoded: DecodedImage,
    crop_specs: Sequence[CropSpec],
    detector: Detector | None,
    given_box: Box | None,
    file: IO[bytes] | None = None,
    verify_box: bool = True,
) -> ExtractedFaces:
    if given_box is None:
        border_crop, image, detected_boxes = _detect_faces(
            decoded.image, detect_border(decoded.image), detector or get_default_detector()
        )
    else:
        _check_box(given_box, decoded.original_size)
        scaled_box = given_box.scale(decoded.scale)
        rotation_degrees = (
            (detector or get_default_detector()).verify_box(decoded.image, scaled_box) if verify_box else 0
        )
        if rotation_degrees is None:
            return ExtractedFaces([], _reduce_for_preview(decoded), is_video=False)
        image = (
            border_crop := replace(detect_border_around(decoded.image, scaled_box), rotation_degrees=rotation_degrees)
        ).apply(decoded.image)
    border_crop = border_crop.rescale(decoded.image.size, decoded.original_size)
    cropped = DecodedImage(image, border_crop.size)
    boxes = (
        [border_crop.to_cropped(given_box)] if given_box else [box.scale(1 / cropped.scale) for box in detected_boxes]
    )

    @cache
    def read_again(min_side: int | None) -> DecodedImage:
        assert file
        sharper = read_image(file, min_side).image
        return DecodedImage(border_crop.rescale(decoded.original_size, sharper.size).apply(sharper), border_crop.size)

    def crop_faces(crop_spec: CropSpec) -> list[Crop]:
        """Crop from the reduced copy if its resolution suffices, or else decode the file again."""
        if not boxes or not file or decoded.scale == 1:
            return _crop_boxes(cropped, boxes, crop_spec)
        regions, is_huge = (
            [crop_spec.compute_region(box, cropped.original_size) for box in boxes],
            prod(decoded.original_size) > HUGE_PIXELS,
        )
        if crop_spec.uses_opencv_resize and not is_huge:
            return _crop_boxes(read_again(None), boxes, crop_spec)
        required_side, side = OVERSAMPLING * crop_spec.size, min(regions[-1].width, regions[-1].height)
        if side * decoded.scale >= required_side or (is_huge and border_crop.is_round):
            return _crop_boxes(cropped, boxes, crop_spec)
        if is_huge:
            region_images = read_regions(file, list(map(border_crop.to_original, regions)), required_side)
            return [
                crop_spec.resize(region_image.rotate(border_crop.rotation_degrees, expand=True))
                for region_image in region_images
            ]
        return _crop_boxes(read_again(max(decoded.original_size) * required_side // side), boxes, crop_spec)

    crops = {crop_spec: crop_faces(crop_spec) for crop_spec in crop_specs}
    tracks = [
        [
            DetectedFace(
                border_crop.to_original(box),
                {crop_spec: crops[crop_spec][index] for crop_spec in crop_specs},
                border_crop=border_crop,
            )
        ]
        for index, box in enumerate(boxes)
    ]
    return ExtractedFaces(tracks, _reduce_for_preview(decoded), is_video=False)


def _check_box(box: Box, image_size: tuple[int, int]) -> None:
    """Require that half of `box` lies inside the image, since detectors' boxes can extend past the edge."""
    if min(box.width, box.height) < 1 or 2 * box.compute_intersection_area(Box(0, 0, *image_size)) < box.area:
        raise UsageError(
            f"the box {list(box)} is empty or lies outside the image of {image_size[0]} × {image_size[1]} pixels;"
            " give x, y, width and height, in pixels of the upright image"
        )


def _crop_boxes(decoded: DecodedImage, boxes: list[Box], crop_spec: CropSpec) -> list[Crop]:
    return [crop_spec.crop(decoded.image, box.scale(decoded.scale)) for box in boxes]


def _reduce_for_preview(decoded: DecodedImage) -> DecodedImage:
    """Reduce the image, since a batch holds several `ExtractedFaces` in memory."""
    factor = max(decoded.image.size) // DETECTION_SIDE
    return DecodedImage(decoded.image.reduce(factor), decoded.original_size) if factor > 1 else decoded
