"""Input size limits. Input that exceeds one is rejected before it is decoded."""

MAX_PIXELS = 260_000_000
MAX_IMAGE_BYTES = 1 << 30
MAX_ANIMATION_PIXELS = 4 * 10**9
MAX_ANIMATION_FRAMES = 20_000
MAX_VIDEO_BYTES = 16 << 30
MAX_VIDEO_PIXELS = 8192 * 4352
MAX_VIDEO_SECONDS = 2 * 3600
MAX_DECODED_VIDEO_PIXELS = 100 * 10**9  # over the sampled frames and the frames that they are predicted from
MAX_SAMPLED_VIDEO_PIXELS = 2 * 10**9  # over the frames that are searched for faces: any 4K video, or 40 s of 8K
MAX_EXTRA_VIDEO_FACES = 1000  # over the sampled frames, not counting the largest face of each
