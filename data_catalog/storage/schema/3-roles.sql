-- Which of a dataset's own lists has the file: `source`, `target` or `both`.
ALTER TABLE store.samples ADD COLUMN role VARCHAR;

-- Format 1 kept FLIP's lists in `split`.
UPDATE store.samples
SET role = CASE
        WHEN split = 'train' THEN 'source'
        WHEN domain = 'wmca' OR contains(path, '_frame1.') THEN 'target'
        ELSE 'both'
    END,
    split = nullif(regexp_extract(replace(path, '\', '/'), '/(train|test)/(real|fake)/[^/]*$', 1), '')
WHERE dataset_id IN (SELECT id FROM store.datasets WHERE layout = 'flip');
