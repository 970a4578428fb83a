-- A video's score is stored, since the rule that makes it from its frames' scores is a setting of the run.
-- A row holds the score from the video's frames up to `position`. A stream has one for each step that showed it.
CREATE TABLE store.video_scores (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    p_live DOUBLE,
    p_live_unadapted DOUBLE
);

ALTER TABLE store.runs ADD COLUMN unit VARCHAR; -- what its rates count
ALTER TABLE store.runs ADD COLUMN video_score VARCHAR; -- null if it scored no video

-- The runs so far took the mean.
INSERT INTO store.video_scores
SELECT run, position, favg(p_live) OVER so_far, favg(p_live_unadapted) OVER so_far
FROM store.predictions LEFT JOIN store.stream_faces USING (run, position)
WHERE video IS NOT NULL AND coalesce(p_live, p_live_unadapted) IS NOT NULL
WINDOW so_far AS (PARTITION BY run, dataset, video ORDER BY position)
QUALIFY position = max(position) OVER (PARTITION BY run, dataset, video, step);

UPDATE store.runs SET video_score = 'mean' WHERE id IN (SELECT run FROM store.video_scores);

UPDATE store.runs SET unit = (
    SELECT string_agg(DISTINCT counted, ' or ' ORDER BY counted) FROM (
        SELECT run, CASE
            WHEN video IS NOT NULL THEN 'video'
            WHEN frame IS NOT NULL OR dataset IS NULL THEN 'frame'
            WHEN sample IS NOT NULL THEN 'picture'
            ELSE 'sample'
        END AS counted
        FROM store.predictions WHERE p_live IS NOT NULL
    ) WHERE run = id
);

CREATE OR REPLACE VIEW runs AS
SELECT
    id, kind, status, model, datasets,
    settings ->> 'method' AS method,
    (settings ->> 'seed')::BIGINT AS seed,
    (metrics ->> 'samples')::INTEGER AS samples,
    (metrics ->> 'hter')::DOUBLE AS hter,
    (metrics ->> 'auc')::DOUBLE AS auc,
    started, ended, error, model_hash, dataset_ids, settings, metrics, versions, unit, video_score
FROM store.runs;

-- One row per photo or video. A video's position, sample and path are those of its lowest-scoring frame.
CREATE VIEW file_predictions AS
SELECT *, CASE WHEN p_live >= threshold THEN 'live' WHEN p_live < threshold THEN 'spoof' END AS verdict,
    verdict = label AS correct
FROM (
    SELECT run, position, sample, dataset, path, label, attack, subject, domain, video, p_live, p_live_unadapted,
        threshold
    FROM store.predictions LEFT JOIN store.stream_faces USING (run, position) WHERE video IS NULL
    UNION ALL
    SELECT run, arg_min(position, (frames.p_live, position)), arg_min(sample, (frames.p_live, position)), dataset,
        arg_min(path, (frames.p_live, position)), any_value(label), any_value(attack), any_value(subject),
        any_value(domain), video, arg_max(pooled.p_live, position), arg_max(pooled.p_live_unadapted, position),
        max(threshold)
    FROM store.predictions AS frames LEFT JOIN store.video_scores AS pooled USING (run, position)
    WHERE video IS NOT NULL GROUP BY run, dataset, video
);
