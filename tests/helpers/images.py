"""Encoding and comparison of in-memory images."""

import io

import numpy as np


def compute_mean_difference(image, reference):
    return np.abs(np.asarray(image, dtype=float) - np.asarray(reference, dtype=float)).mean()


def encode_image(image, file_format="JPEG"):
    image.save(file := io.BytesIO(), file_format)
    return file.getvalue()
