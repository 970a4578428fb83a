"""Example queries for the SQL console."""

EXAMPLES = {
    "Best runs": """\
SELECT id, kind, model, datasets, samples, unit, hter, auc
FROM runs WHERE hter IS NOT NULL
ORDER BY hter LIMIT 20""",
    "Datasets": """\
SELECT dataset,
  count(*) FILTER (label = 'live') AS live,
  count(*) FILTER (label = 'spoof') AS spoof,
  count(*) FILTER (status != 'ok') AS without_a_face,
  count(DISTINCT subject) AS subjects
FROM samples GROUP BY dataset ORDER BY dataset""",
    "Attacks that pass": """\
SELECT run, attack, count(*) AS attacks, avg((verdict = 'live')::INT) AS accepted
FROM file_predictions WHERE label = 'spoof' AND verdict IS NOT NULL
GROUP BY ALL ORDER BY run DESC, accepted DESC""",
    "Faces that every run gets wrong": """\
SELECT dataset, path, frame, label, count(*) AS runs, avg(p_live) AS mean_p_live
FROM predictions WHERE path IS NOT NULL
GROUP BY ALL HAVING NOT bool_or(correct)
ORDER BY runs DESC, path LIMIT 100""",
    "What adaptation changed": """\
SELECT run,
  count(*) FILTER (correct AND (p_live_unadapted >= threshold) != (label = 'live')) AS mended,
  count(*) FILTER (NOT correct AND (p_live_unadapted >= threshold) = (label = 'live')) AS broken,
  avg((pseudo_label = label)::INT) FILTER (admitted) AS bank_purity
FROM stream_faces GROUP BY run ORDER BY run DESC""",
    "The memory bank, step by step": """\
SELECT step, updated, live_bank_size, spoof_bank_size, liveness_loss
FROM stream_steps WHERE run = (SELECT max(run) FROM stream_steps)
ORDER BY step""",
}
