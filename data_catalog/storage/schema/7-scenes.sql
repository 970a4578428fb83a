-- The crop's perceptual hash, in hexadecimal. Earlier samples get theirs when they are next used.
ALTER TABLE store.samples ADD COLUMN looks VARCHAR;

-- Near-duplicates and the frames of a clip share a scene, and count as one sample in an interval.
ALTER TABLE store.predictions ADD COLUMN scene BIGINT;

-- One row per photo or video. A video's position, sample and path are those of its lowest-scoring frame.
CREATE OR REPLACE VIEW file_predictions AS
SELECT * EXCLUDE (scene, frame),
    CASE WHEN p_live >= threshold THEN 'live' WHEN p_live < threshold THEN 'spoof' END AS verdict,
    verdict = label AS correct, scene, frame
FROM (
    SELECT run, position, sample, dataset, path, label, attack, subject, domain, video, p_live, p_live_unadapted,
        threshold, scene, frame
    FROM store.predictions LEFT JOIN store.stream_faces USING (run, position) WHERE video IS NULL
    UNION ALL
    SELECT run, arg_min(position, (frames.p_live, position)), arg_min(sample, (frames.p_live, position)), dataset,
        arg_min(path, (frames.p_live, position)), any_value(label), any_value(attack), any_value(subject),
        any_value(domain), video, arg_max(pooled.p_live, position), arg_max(pooled.p_live_unadapted, position),
        max(threshold), any_value(scene), NULL
    FROM store.predictions AS frames LEFT JOIN store.video_scores AS pooled USING (run, position)
    WHERE video IS NOT NULL GROUP BY run, dataset, video
);
