CREATE SEQUENCE store.edit_ids;

-- One row for each field that an edit gave a file. A file is known by its content, so that an edit follows it to another
-- name and through a new import, and never passes to another picture under the same name.
CREATE TABLE store.edits (
    edit INTEGER NOT NULL,
    made TIMESTAMP NOT NULL,
    dataset_id VARCHAR NOT NULL,
    content_hash VARCHAR,
    array_row INTEGER,
    path VARCHAR, -- only where the content does not tell: the file has copies, or could not be read
    field VARCHAR NOT NULL CHECK (field IN ('label', 'attack', 'subject', 'domain', 'split', 'excluded')),
    value VARCHAR
);

CREATE VIEW store.sample_edits AS
SELECT s.id AS sample, e.* FROM store.edits e JOIN store.samples s
    ON s.dataset_id = e.dataset_id AND s.content_hash = e.content_hash AND s.array_row IS NOT DISTINCT FROM e.array_row
WHERE e.path IS NULL
UNION ALL
SELECT s.id, e.* FROM store.edits e JOIN store.samples s
    ON s.dataset_id = e.dataset_id AND s.path = e.path
    AND s.content_hash IS NOT DISTINCT FROM e.content_hash AND s.array_row IS NOT DISTINCT FROM e.array_row;

-- The latest edit of a field counts. Its value is wrapped in a list, since an edit may empty a field.
CREATE VIEW store.mended_samples AS
SELECT d.name AS dataset, s.* REPLACE (
        coalesce(e.label, [s.label])[1] AS label,
        CASE
            WHEN e.sample IS NULL THEN s.attack
            WHEN coalesce(e.label, [s.label])[1] = 'spoof' THEN coalesce(e.attack, [s.attack])[1]
        END AS attack,
        coalesce(e.subject, [s.subject])[1] AS subject,
        coalesce(e.split, [s.split])[1] AS split,
        coalesce(e.domain, s.domain) AS domain
    ), d.simulated, coalesce(e.edited, false) AS edited, coalesce(e.excluded, false) AS excluded
FROM store.samples s JOIN store.datasets d ON d.id = s.dataset_id LEFT JOIN (
    SELECT dataset_id, sample, bool_or(field <> 'split') AS edited,
        arg_max([value], edit) FILTER (field = 'label') AS label,
        arg_max([value], edit) FILTER (field = 'attack') AS attack,
        arg_max([value], edit) FILTER (field = 'subject') AS subject,
        arg_max([value], edit) FILTER (field = 'split') AS split,
        arg_max_null(value, edit) FILTER (field = 'domain') AS domain,
        arg_max(value = 'true', edit) FILTER (field = 'excluded') AS excluded
    FROM store.sample_edits GROUP BY ALL
) e ON e.dataset_id = s.dataset_id AND e.sample = s.id;

CREATE OR REPLACE VIEW samples AS SELECT * EXCLUDE excluded FROM store.mended_samples WHERE NOT excluded;

CREATE VIEW edits AS
SELECT DISTINCT edit, made, d.name AS dataset, s.path, s.array_row, field, value
FROM store.sample_edits JOIN store.samples s ON s.id = sample JOIN store.datasets d ON d.id = s.dataset_id;
