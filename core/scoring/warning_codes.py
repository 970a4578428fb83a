"""The warnings of a result. Programs test the codes, which are stable; the messages may be reworded."""

WARNING_MESSAGES = {
    "near_threshold": "the score is close to the threshold",
    "face_too_small": "the face is tiny",
    "face_blurred": "the face is blurred",
    "face_too_dark": "the face is too dark",
    "face_overexposed": "the face is overexposed",
    "background_overexposed": "the image is washed out around the face, which can hide a screen's or a print's edge",
    "tight_crop": "the face is cropped tightly, so its surroundings were missing",
    "multiple_faces": "there is more than one face",
    "static_video": "the face does not change between frames, as in a looped still image or a frozen camera",
    "frames_disagree": "most of the video looks live, but not the stretch at {seconds:.1f} s",
    "faces_disagree": "another face in the video gets the other verdict",
}


def find_warning_codes(messages: list[str]) -> list[str]:
    """Return the codes of warning messages, for a row that was written without `warning_codes`."""
    prefixes = {code: template.partition("{")[0] for code, template in WARNING_MESSAGES.items()}
    return [code for message in messages for code, prefix in prefixes.items() if message.startswith(prefix)]
