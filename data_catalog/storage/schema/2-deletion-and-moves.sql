-- Where the workspace lay when it was last opened, and whether its file has yet to be written anew after a deletion.
-- Format 1 kept no note of a rewrite that was cut off, so one is due.
CREATE TABLE store.upkeep AS SELECT '' AS root, true AS holds_deleted_rows;

-- For a face that was saved from a lasso selection, the dataset that imported it.
ALTER TABLE store.samples ADD COLUMN copied_from VARCHAR;

UPDATE store.samples SET copied_from = origins.origin
FROM (
    SELECT copies.id, min(imported.id) AS origin
    FROM store.samples copies
    JOIN store.datasets selection ON selection.id = copies.dataset_id AND selection.source LIKE 'a selection from %'
    JOIN store.samples originals ON originals.path = copies.path AND originals.domain = copies.domain
    JOIN store.datasets imported ON imported.id = originals.dataset_id AND imported.source NOT LIKE 'a selection from %'
    GROUP BY copies.id
) origins
WHERE samples.id = origins.id;

-- What deletions under format 1 left behind.
UPDATE store.runs SET error = 'the cause was deleted with the dataset'
WHERE error IS NOT NULL AND NOT list_has_all((SELECT coalesce(list(id), []) FROM store.datasets), dataset_ids);

UPDATE store.predictions SET domain = left(sha256((SELECT uuid()::VARCHAR) || domain), 12)
WHERE sample IS NOT NULL AND path IS NULL AND domain <> dataset;
