"""Small videos and animations for tests."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image


def make_numbered_frames(count):
    """Return frames whose brightness encodes their index, with noise so that they compress poorly."""
    noise = np.random.default_rng(0).integers(0, 13, (count, 96, 128), np.uint8)
    return [Image.fromarray(noise[number] + 6 * number).convert("RGB") for number in range(count)]


def read_frame_numbers(frames):
    return [round(np.mean(frame.image) / 6) - 1 for frame in frames]


def encode_video(
    images, container="mp4", codec="libx264", timestamps=None, options=None, pixel_format="yuv420p", **settings
):
    with av.open(file := io.BytesIO(), "w", container, options=options) as output:
        stream = output.add_stream(codec, rate=25, width=images[0].width, height=images[0].height, pix_fmt=pixel_format)
        for name, value in {"gop_size": 5, "bit_rate": 500_000, **settings}.items():
            setattr(stream.codec_context, name, value)
        for timestamp, image in zip(timestamps or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_image(image) if isinstance(image, Image.Image) else image
            frame.pts, frame.time_base = timestamp, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def encode_animation(images, file_format, **options):
    images[0].save(file := io.BytesIO(), file_format, save_all=True, append_images=images[1:], **options)
    return file.getvalue()


def write_video(path, images, codec, rotation=0):
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, rate=10, width=images[0].width, height=images[0].height, pix_fmt="yuv420p")
        stream.codec_context.gop_size, stream.codec_context.bit_rate = 5, 2_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_image(image)))
        video.mux(stream.encode())
    return path
